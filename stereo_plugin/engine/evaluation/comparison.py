"""What evaluate and changes share: a DSM, the area to work in, and the reference within it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from tempfile import TemporaryFile

import numpy as np

from ...protocol.events import Note, Progress, Report
from ...protocol.messages import Message, UserError
from ..core.grid import Bounds, Window
from ..core.points import Points
from ..formats.crs import crs_name, ground_metres, is_projected
from ..formats.heights import HeightRaster, open_heights
from ..formats.polygons import Polygons, read_polygons
from ..formats.quality import open_deviations, quality_path
from ..formats.records import above_dtm
from ..formats.references import Reference, ReferenceOptions, open_reference
from ..formats.references.reader import MOST_NAMED
from ..formats.source_names import source_name
from .area import AreaIndex
from .coregistration import coregister
from .dem_check import dem_warning
from .history import history_of
from .offsets import offset_warning, refuse_elevations
from .surface import ScoredSurface, Shift
from .tiles import PointTiles

# Millimetre coordinates often lie exactly on a cell's edge. This step, in map units, puts them
# in the cell to the south-east however they were rounded on their way.
_NUDGE = 1e-7


@dataclass(frozen=True)
class ComparisonInputs:
    dsm: str
    references: tuple[str, ...]
    area: str | None
    exclude: str | None


@dataclass
class Comparison:
    inputs: ComparisonInputs
    dsm: HeightRaster
    area: Polygons
    area_source: str  # option, overlap or extent
    reference: Reference
    report: Report
    notes: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    @classmethod
    def open(
        cls, inputs: ComparisonInputs, options: ReferenceOptions, report: Report
    ) -> "Comparison":
        dsm = open_dsm(inputs.dsm)
        area, area_source = _area_of(inputs, dsm)
        reference = open_reference(inputs.references, options, dsm.grid.crs)
        reference.interpolate_coarse_rasters(dsm.grid)
        comparison = cls(inputs, dsm, area, area_source, reference, report)
        if dsm.metres_per_height_unit != 1:
            message = Message(
                "The DSM's heights are read in units of {size:.7g} m. All figures are in metres.",
                size=dsm.metres_per_height_unit,
            )
            comparison.note(message)
        if dsm.record.get("terrain") and not options.classes:
            reference.selection.keep_ground()
            comparison.note(Message("A terrain is held against the reference's ground class."))
        comparison.check_flags(dsm)
        return comparison

    @property
    def files(self) -> list[str | None]:
        dsm, references, area, exclude = astuple(self.inputs)
        return [dsm, str(quality_path(dsm)), area, exclude, *references, *self.reference.files]

    @property
    def metres_per_unit(self) -> float:
        return ground_metres(self.dsm.grid.crs, self.dsm.grid.bounds)

    @property
    def area_m2(self) -> float:
        return self.area.area * self.metres_per_unit**2

    def note(self, message: Message, warning: bool = False) -> None:
        (self.warnings if warning else self.notes).append(message)
        self.report(Note(message, warning))

    def check_flags(self, dsm: HeightRaster) -> None:
        history = history_of(dsm.record)
        if (history["filled"] or history["edited"]) and not dsm.filled:
            message = Message(
                "{name} has lost the band that flags its filled cells, so they count as measured. "
                "Use the export as it was written, or the DSM that it was made from.",
                name=source_name(dsm.source),
            )
            self.note(message, warning=True)

    def surface(self, name: str | None = None) -> ScoredSurface:
        def read(window: Window) -> np.ndarray:
            return self.dsm.read_measured(window) * np.float64(self.dsm.metres_per_height_unit)

        source = self.dsm.source
        name, deviations = name or source_name(source), self.deviations_of(self.dsm)
        return ScoredSurface(name, "dsm", read, self.dsm.record, source, None, deviations)

    def deviations_of(self, dsm: HeightRaster) -> Callable[[Window], np.ndarray] | None:
        """A reader of its standard deviations, in metres on the common grid, if it has them."""
        if not (raster := open_deviations(dsm)):
            return None
        grid, metres = self.dsm.grid, raster.metres_per_height_unit
        return lambda window: raster.warp(grid.subgrid(window), "near") * metres

    @contextmanager
    def points(self) -> Iterator[PointTiles]:
        """The reference's points in the area, sorted into tiles of the DSM's grid."""
        grid = self.dsm.grid
        if self.area.is_empty:
            raise UserError(
                "empty_area",
                "Nothing is left of the area of {file}. Choose a larger area, or exclude less.",
                file=self.dsm.source,
            )
        with TemporaryFile() as scratch:
            tiles = PointTiles(grid, self.metres_per_unit, scratch)
            chunks = self.reference.chunks(self.area.bounds.padded(_NUDGE), self.report)
            tiles.fill(chunks, self._chooser())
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

    def named_points(self, most: int) -> list[Points]:
        """The reference's points in the area, if they have names and are no more than `most`."""
        if any(reader.header.point_count > MOST_NAMED for reader, _ in self.reference.parts):
            return []
        parts = []
        for chunk in map(self._chooser(), self.reference.chunks(self.area.bounds.padded(_NUDGE))):
            parts.append(chunk)
            if chunk.names is None or sum(map(len, parts)) > most:
                return []
        return parts

    def _chooser(self) -> Callable[[Points], Points]:
        area = AreaIndex(self.area)

        def in_area(points: Points) -> Points:
            points = replace(points, x=points.x + _NUDGE, y=points.y - _NUDGE)
            return points.where(area.contains(points.x, points.y))

        return in_area

    def nothing_measured(self) -> UserError:
        return UserError(
            "reference_misses",
            "{file} has no measured height at any point of {reference}. Check the DSM and area.",
            file=self.dsm.source,
            reference=self.reference.name,
        )

    def checked(
        self, tiles: PointTiles, surfaces: list[ScoredSurface], align: bool
    ) -> list[ScoredSurface]:
        """Warns of systematic errors. With `align`, each DSM is followed by a shifted copy."""
        rows = []
        for done, surface in enumerate(surfaces):
            rows.append(surface)
            if surface.role == "ortho_dem":
                if warning := dem_warning(tiles, surfaces[0], surface):
                    self.note(warning, warning=True)
                continue
            if dtm := above_dtm(surface.record):
                refuse_elevations(tiles, surface, dtm)
            if warning := offset_warning(tiles, surface):
                self.note(warning, warning=True)
            if align:
                self.report(Progress(Message("Aligning"), done, len(surfaces)))
                shift, warning = coregister(tiles, surface)
                rows += [replace(surface, shift=shift)] if shift else []
                if warning:
                    self.note(warning, warning=True)
        return rows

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


def _area_of(inputs: ComparisonInputs, dsm: HeightRaster) -> tuple[Polygons, str]:
    grid = dsm.grid
    if inputs.area:
        area, source = read_polygons(inputs.area, grid.crs, grid.bounds), "option"
    elif overlap := dsm.record.get("overlap"):
        area, source = Polygons(overlap, grid.crs), "overlap"
    else:
        corners = Bounds(-0.5, -0.5, grid.width - 0.5, grid.height - 0.5).corners()
        area = Polygons.from_rings([np.column_stack(grid.pixel_to_world(*corners))], grid.crs)
        source = "extent"
    if inputs.exclude:
        area = area.difference(read_polygons(inputs.exclude, grid.crs, grid.bounds))
    return area, source
