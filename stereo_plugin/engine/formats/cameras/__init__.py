"""Orientation files of every kind, read into one camera record per image."""

from .options import CameraOptions
from .provenance import left_out_of
from .reading import read_cameras
from .writing import write_cameras

__all__ = ["CameraOptions", "left_out_of", "read_cameras", "write_cameras"]
