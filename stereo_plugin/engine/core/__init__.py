"""Grids, points, cameras and statistics: the plain values that every layer shares."""
