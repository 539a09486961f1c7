"""Orthophotos without cameras: matching them as they lie, and finding the cameras from LiDAR."""
