"""The HTML report: one file that needs nothing else, for a client to read or print."""

from .sections import write_report

__all__ = ["write_report"]
