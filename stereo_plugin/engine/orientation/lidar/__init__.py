"""Finds the camera centres of orthophotos from a reference surface."""
