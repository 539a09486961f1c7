"""Every job that the engine can run."""

from ..options import Job
from .cameras import ListCameras
from .changes import Changes
from .check import Check
from .evaluate import Evaluate
from .match import Match
from .reconstruct import Reconstruct

_ALL: list[type[Job]] = [
    Match,
    Check,
    Reconstruct,
    Evaluate,
    Changes,
    ListCameras,
]
JOBS = {job.command: job for job in _ALL}
