"""Check boxes for what is to be made from a DSM, the jobs that make it, and their layers."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsLineSymbol, QgsProject, QgsVectorLayer

from ..algorithms.loaded_layers import layers_showing
from ..algorithms.styles import style_picture, style_ramp
from ..protocol.events import Result
from ..protocol.jobs.export import Export
from ..protocol.jobs.orthophoto import Orthophoto
from ..protocol.jobs.terrain import Terrain
from ..protocol.options import Job
from ..translation import tr
from .fields import FlagField
from .form import Form
from .results import Role, add_layer, add_point_cloud, add_surface, layer_group, new_group, raster
from .session import Session
from .survey_check import SurveyCheck

_SUFFIXES = {"contours": ".gpkg"}


class Products(Form):
    def __init__(self, session: Session, survey: SurveyCheck) -> None:
        super().__init__(session, Terrain, ())
        self._survey = survey
        labels = {
            "filled": tr("Filled DSM"),
            "terrain": tr("Terrain"),
            "heights": tr("Heights above ground"),
            "contours": tr("Contours"),
            "ortho": tr("Orthophoto"),
        }
        for name, label in labels.items():
            self.add_extra(name, label, FlagField(label))

    def missing(self) -> str:
        if not any(self.state().values()):
            return tr("Tick the products to make.")
        return self._survey.missing() if self["ortho"].value() else ""

    def jobs(self, dsm: str, points: str | None = None) -> list[Job]:
        """Heights and contours bring the terrain along."""
        paths = {
            name: str(
                self._session.new_path(f"{Path(dsm).stem}_{name}", _SUFFIXES.get(name, ".tif"))
            )
            for name in self.fields
        }
        ticked = {name: path for name, path in paths.items() if self[name].value()}
        jobs: list[Job] = []
        if "filled" in ticked:
            jobs.append(Export(dsm=dsm, output=paths["filled"], fill=True))
        if ticked.keys() & {"terrain", "heights", "contours"}:
            heights, contours = ticked.get("heights"), ticked.get("contours")
            jobs.append(
                Terrain(
                    dsm=dsm,
                    output=paths["terrain"],
                    heights=heights,
                    contours=contours,
                    points=points,
                )
            )
        if "ortho" in ticked:
            # Water that is kept out of the DSM belongs in the picture.
            own = {"dsm": dsm, "output": paths["ortho"], "resolution": None, "exclude": None}
            jobs.append(self._survey.job(Orthophoto, **own))
        return jobs


def add_product(job: Job, result: Result) -> None:
    if isinstance(job, Orthophoto):
        picture = raster(job.output)
        style_picture(picture)
        add_layer(picture, new_group(Path(job.output).stem), Role.PICTURE)
    elif isinstance(job, Export):
        if not layers_showing([job.output], QgsProject.instance()):
            add_surface(job.output, result.values["height_range"])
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
