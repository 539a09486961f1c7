"""Orientation files of every kind, read into one camera record per image."""

from .options import CameraOptions
from .reading import read_cameras
from .writing import write_cameras

__all__ = ["CameraOptions", "read_cameras", "write_cameras"]
