"""Every job that the engine can run."""

from ..options import Job
from .match import Match

_ALL: list[type[Job]] = [
    Match,
]
JOBS = {job.command: job for job in _ALL}
