"""Reference heights as they are delivered, streamed as points in one CRS."""

from .options import ReferenceOptions
from .reference import Reference, open_reference

__all__ = ["Reference", "ReferenceOptions", "open_reference"]
