"""Every job that the engine can run."""

from ..options import Job
from .check import Check
from .match import Match
from .reconstruct import Reconstruct

_ALL: list[type[Job]] = [
    Match,
    Check,
    Reconstruct,
]
JOBS = {job.command: job for job in _ALL}
