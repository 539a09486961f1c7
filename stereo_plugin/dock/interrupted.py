"""Long runs that have not finished. They are noted in the profile, which outlives a crash."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from qgis.core import QgsSettings

from ..protocol.jobs import JOBS
from ..protocol.messages import UserError
from ..protocol.options import Job

_SETTING = "stereodsm/interrupted"
_VERSION = 1


@dataclass(frozen=True)
class PendingJobs:
    """The jobs that remain of one of the dock's actions."""

    action: str
    jobs: tuple[Job, ...]

    @property
    def output(self) -> str:
        """The last job's output file."""
        last = self.jobs[-1]
        return getattr(last, "output", "") or getattr(last, "report", "")


def unfinished() -> list[PendingJobs]:
    stored = json.loads(QgsSettings().value(_SETTING, "") or "{}")
    if stored.get("version") != _VERSION:
        return []
    try:
        runs = [
            PendingJobs(
                action, tuple(JOBS[command].from_values(values) for command, values in jobs)
            )
            for action, jobs in stored["plans"]
        ]
    except (KeyError, TypeError, UserError):  # the jobs of another release
        return []
    return [run for run in runs if not Path(run.output).exists()]  # resuming would replace it


def remember(pending: PendingJobs) -> None:
    _store([*_others(pending), pending])


def forget(pending: PendingJobs) -> None:
    _store(_others(pending))


def _others(pending: PendingJobs) -> list[PendingJobs]:
    return [other for other in unfinished() if other.output != pending.output]


def _store(runs: list[PendingJobs]) -> None:
    rows = [[run.action, [[job.command, asdict(job)] for job in run.jobs]] for run in runs]
    settings = QgsSettings()
    settings.setValue(_SETTING, json.dumps({"version": _VERSION, "plans": rows}))
    settings.sync()
