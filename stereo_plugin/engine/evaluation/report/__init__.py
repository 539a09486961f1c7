"""The HTML report: one file that needs nothing else, for a client to read or print."""

from .sections import ReportSettings, write_report

__all__ = ["ReportSettings", "write_report"]
