"""Every job that the engine can run."""

from ..options import Job
from .cameras import ListCameras
from .changes import Changes
from .check import Check
from .doctor import Doctor
from .evaluate import Evaluate
from .export import Export
from .learn import Learn
from .match import Match
from .orient import Orient
from .orthophoto import Orthophoto
from .parallax import Parallax
from .reconstruct import Reconstruct
from .sample import MakeSample
from .terrain import Terrain

_ALL: list[type[Job]] = [
    Match,
    Check,
    Orient,
    Reconstruct,
    Parallax,
    Learn,
    Evaluate,
    Changes,
    Export,
    Terrain,
    Orthophoto,
    ListCameras,
    MakeSample,
    Doctor,
]
JOBS = {job.command: job for job in _ALL}
