"""The `reconstruct` job: plan tiles, measure them here or on a cluster, and fuse them."""

from .workflow import run

__all__ = ["run"]
