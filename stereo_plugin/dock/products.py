"""Check boxes for what is to be made from a DSM, the jobs that make it, and their layers."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsLineSymbol, QgsVectorLayer

from ..algorithms.styles import style_ramp
from ..protocol.events import Result
from ..protocol.jobs.orthophoto import Orthophoto
from ..protocol.jobs.terrain import Terrain
from ..protocol.options import Job
from ..translation import tr
from .fields import FlagField
from .form import Form
from .results import Role, add_layer, add_point_cloud, add_surface, layer_group, new_group, raster
from .session import Session
from .survey_check import SurveyCheck


class Products(Form):
    def __init__(self, session: Session, survey: SurveyCheck) -> None:
        super().__init__(session, Terrain, {"heights", "contours"})
        self._survey = survey
        for name, label in (("terrain", tr("Terrain")), ("ortho", tr("Orthophoto"))):
            self.add_extra(name, label, FlagField(label))

    def missing(self) -> str:
        if not any(self.state().values()):
            return tr("Tick the products to make.")
        return self._survey.missing() if self["ortho"].value() else ""

    def jobs(self, dsm: str, points: str | None = None) -> list[Job]:
        """Heights and contours bring the terrain along."""
        jobs: list[Job] = []
        stem = Path(dsm).stem
        terrain = self._session.new_path(f"{stem}_terrain", ".tif")
        if (extras := self.outputs(terrain)) or self["terrain"].value():
            jobs.append(
                Terrain.from_values({"dsm": dsm, "output": str(terrain), "points": points} | extras)
            )
        if self["ortho"].value():
            output = str(self._session.new_path(f"{stem}_ortho", ".tif"))
            # Water that is kept out of the DSM belongs in the picture.
            jobs.append(
                self._survey.job(Orthophoto, dsm=dsm, output=output, resolution=None, exclude=None)
            )
        return jobs


def add_product(job: Job, result: Result) -> None:
    if isinstance(job, Orthophoto):
        add_layer(raster(job.output), new_group(Path(job.output).stem), Role.PICTURE)
    elif isinstance(job, Terrain):
        group = layer_group(add_surface(job.output, result.values["height_range"]))
        if job.heights:
            heights = raster(job.heights)
            style_ramp(heights, "viridis")
            add_layer(heights, group, Role.PICTURE, shown=False)
        if job.contours:
            lines = QgsVectorLayer(job.contours, Path(job.contours).stem)
            lines.renderer().setSymbol(
                QgsLineSymbol.createSimple({"color": "#8a5a2b", "width": "0.2"})
            )
            add_layer(lines, group)
        if result.values["points"]:
            add_point_cloud(result.values["points"], group)
