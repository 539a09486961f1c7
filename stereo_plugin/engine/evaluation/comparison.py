"""What evaluate and changes share: a DSM, the area to work in, and the reference within it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from ...protocol.events import Note, Report
from ...protocol.jobs.evaluate import ComparisonJob
from ...protocol.messages import Message, UserError
from ..core.grid import Bounds, Window
from ..core.points import Points
from ..formats.crs import crs_name, ground_metres, is_projected
from ..formats.heights import HeightRaster, open_heights
from ..formats.polygons import Polygons, read_polygons
from ..formats.references import Reference, ReferenceOptions, open_reference
from .alignment import align
from .area import Area
from .surface import Shift, Surface
from .tiles import PointTiles

# Millimetre coordinates often lie exactly on a cell's edge. This step, in map units, puts them
# in the cell to the south-east however they were rounded on their way.
_NUDGE = 1e-7


@dataclass
class Comparison:
    dsm: HeightRaster
    area: Polygons
    area_source: str  # option, overlap or extent
    reference: Reference
    report: Report
    notes: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    @classmethod
    def open(cls, job: ComparisonJob, report: Report) -> "Comparison":
        dsm = open_dsm(job.dsm)
        area, area_source = _area_of(job, dsm)
        reference = open_reference(job.references, job.unpack(ReferenceOptions), dsm.grid.crs)
        reference.interpolate_coarse_rasters(dsm.grid)
        comparison = cls(dsm, area, area_source, reference, report)
        if dsm.metres_per_height_unit != 1:
            message = Message(
                "The DSM's heights are read in units of {size:.7g} m. All figures are in metres.",
                size=dsm.metres_per_height_unit,
            )
            comparison.note(message)
        return comparison

    @property
    def metres_per_unit(self) -> float:
        return ground_metres(self.dsm.grid.crs, self.dsm.grid.bounds)

    @property
    def area_m2(self) -> float:
        return self.area.area * self.metres_per_unit**2

    def note(self, message: Message, warning: bool = False) -> None:
        (self.warnings if warning else self.notes).append(message)
        self.report(Note(message, warning))

    def surface(self, name: str | None = None) -> Surface:
        def read(window: Window) -> np.ndarray:
            return self.dsm.read_measured(window) * np.float64(self.dsm.metres_per_height_unit)

        return Surface(name or Path(self.dsm.source).name, "dsm", read)

    @contextmanager
    def points(self) -> Iterator[PointTiles]:
        """Reads the reference, once."""
        grid = self.dsm.grid
        if self.area.is_empty:
            raise UserError(
                "empty_area",
                "Nothing is left of the area of {file}. Choose a larger area, or exclude less.",
                file=self.dsm.source,
            )
        area = Area.from_wkt(self.area.wkt)

        def in_area(points: Points) -> Points:
            points = replace(points, x=points.x + _NUDGE, y=points.y - _NUDGE)
            return points.where(area.contains(points.x, points.y))

        with TemporaryFile() as scratch:
            tiles = PointTiles(grid, self.metres_per_unit, scratch)
            tiles.fill(self.reference.chunks(self.area.bounds.padded(_NUDGE), self.report), in_area)
            if not tiles.count:
                raise UserError(
                    "reference_misses",
                    "No point of {reference} lies in the area of {file}. Check the tiles, the "
                    "area and what is excluded.",
                    reference=self.reference.name,
                    file=self.dsm.source,
                )
            for message in self.reference.notes:
                self.note(message)
            for message in self.reference.warnings:
                self.note(message, warning=True)
            yield tiles

    def nothing_measured(self) -> UserError:
        return UserError(
            "reference_misses",
            "{file} has no measured height at any point of {reference}. Check the DSM and area.",
            file=self.dsm.source,
            reference=self.reference.name,
        )

    def aligned(self, tiles: PointTiles, surface: Surface) -> Surface | None:
        alignment = align(tiles, surface)
        if alignment is None:
            message = Message("{name} meets too few points to be aligned.", name=surface.name)
            self.note(message, warning=True)
            return None
        if not alignment.is_horizontal_fitted:
            message = Message(
                "{name} is aligned in height only: the ground is too even to fix a horizontal "
                "shift, or the shift is too large to find.",
                name=surface.name,
            )
            self.note(message, warning=True)
        return replace(surface, shift=alignment.shift)

    def in_metres(self, shift: Shift | None) -> list[float] | None:
        """East, north and up."""
        if shift is None:
            return None
        _, a, b, _, c, d = np.multiply(self.dsm.grid.transform, self.metres_per_unit)
        moves = a * shift.col + b * shift.row, c * shift.col + d * shift.row, shift.z
        return [round(float(move), 4) + 0.0 for move in moves]


def open_dsm(source: str) -> HeightRaster:
    dsm = open_heights(source)
    if not is_projected(dsm.grid.crs):
        raise UserError(
            "not_projected",
            "The CRS of {file} is {crs}, but a DSM needs a projected one. Assign its CRS, or "
            "export it to one such as UTM.",
            file=source,
            crs=crs_name(dsm.grid.crs),
        )
    return dsm


def _area_of(job: ComparisonJob, dsm: HeightRaster) -> tuple[Polygons, str]:
    grid = dsm.grid
    if job.area:
        area, source = read_polygons(job.area, grid.crs, grid.bounds), "option"
    elif overlap := (dsm.record or {}).get("overlap"):
        area, source = Polygons(overlap, grid.crs), "overlap"
    else:
        corners = Bounds(-0.5, -0.5, grid.width - 0.5, grid.height - 0.5).corners()
        area = Polygons.from_rings([np.column_stack(grid.pixel_to_world(*corners))], grid.crs)
        source = "extent"
    if job.exclude:
        area = area.difference(read_polygons(job.exclude, grid.crs, grid.bounds))
    return area, source
