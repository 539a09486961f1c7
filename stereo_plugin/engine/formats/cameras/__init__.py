"""Orientation files of every kind, read into one camera record per image."""

from .reading import read_cameras

__all__ = ["read_cameras"]
