"""Reference heights as they are delivered, streamed as points in one CRS."""

from .reference import Reference, open_reference

__all__ = ["Reference", "open_reference"]
