"""Checks and corrects the cameras of a block: tie points, LiDAR control, diagnosis."""
