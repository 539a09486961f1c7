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
class Plan:
    """The jobs that remain of one of the dock's actions."""

    action: str
    jobs: tuple[Job, ...]

    @property
    def goal(self) -> str:
        """The file that it is all for."""
        last = self.jobs[-1]
        return getattr(last, "output", "") or getattr(last, "report", "")


def unfinished() -> list[Plan]:
    stored = json.loads(QgsSettings().value(_SETTING, "") or "{}")
    if stored.get("version") != _VERSION:
        return []
    try:
        plans = [
            Plan(action, tuple(JOBS[command].from_values(values) for command, values in jobs))
            for action, jobs in stored["plans"]
        ]
    except (KeyError, TypeError, UserError):  # the jobs of another release
        return []
    return [plan for plan in plans if not Path(plan.goal).exists()]  # resuming would replace it


def remember(plan: Plan) -> None:
    _store([*_others(plan), plan])


def forget(plan: Plan) -> None:
    _store(_others(plan))


def _others(plan: Plan) -> list[Plan]:
    return [other for other in unfinished() if other.goal != plan.goal]


def _store(plans: list[Plan]) -> None:
    rows = [[plan.action, [[job.command, asdict(job)] for job in plan.jobs]] for plan in plans]
    settings = QgsSettings()
    settings.setValue(_SETTING, json.dumps({"version": _VERSION, "plans": rows}))
    settings.sync()
