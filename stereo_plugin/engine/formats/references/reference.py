"""Any number of reference files as one stream of points."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....protocol.events import Progress, Report, ignore
from ....protocol.messages import Message, UserError
from ...core.grid import Bounds, Grid
from ...core.points import Points
from ..crs import crs_name, transform_bounds, transform_xy
from ..source_names import named_briefly, source_name
from .listing import open_readers
from .options import ReferenceOptions
from .raster import RasterReader
from .reader import Reader
from .selection import Selection
from .system import ReferenceSystem

CHUNK = 1_000_000


@dataclass
class Reference:
    crs: str
    selection: Selection
    parts: list[tuple[Reader, ReferenceSystem]]
    notes: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [reader.source.path for reader, _ in self.parts]

    @property
    def name(self) -> Message:
        return _named([reader for reader, _ in self.parts])

    def interpolate_coarse_rasters(self, grid: Grid) -> None:
        coarse = [
            reader
            for reader, system in self.parts
            if isinstance(reader, RasterReader) and reader.interpolate_if_coarser(grid, system.crs)
        ]
        if coarse:
            self.notes.append(
                Message(
                    "{files}: coarser than the DSM, so interpolated at each DSM cell's centre.",
                    files=_named(coarse),
                )
            )

    def chunks(self, bounds: Bounds, report: Report = ignore) -> Iterator[Points]:
        """The chosen points within `bounds`, heights in metres. To find none is an error."""
        stage = Message("Reading the reference")
        total = sum(reader.header.point_count for reader, _ in self.parts)
        done = inside = 0
        for reader, system in self.parts:
            own = transform_bounds(self.crs, system.crs, bounds)
            # A little more, because straight edges bend between projections.
            own = own.padded(0.01 * (own.right - own.left))
            read = 0
            for columns in reader.chunks(own, CHUNK):
                read += len(columns["z"])
                report(Progress(stage, done + min(read, reader.header.point_count), total))
                points = system.convert(self.selection.apply(columns), self.crs)
                points = points.where(_within(points, bounds))
                inside += len(points)
                if len(points):
                    yield system.on_datum(points, self.crs)
            done += reader.header.point_count
        if not inside:
            raise self._nothing_in(bounds)

    def _nothing_in(self, bounds: Bounds) -> UserError:
        if self.warnings:
            return UserError("wrong_crs", "{cause}", cause=self.warnings[0])
        files = self.name
        placed = [
            transform_xy(system.crs, self.crs, *reader.header.any_point)
            for reader, system in self.parts
            if reader.header.any_point
        ]
        if not placed:
            return UserError(
                "no_reference", "{files} holds no points. Check the file.", files=files
            )
        left, bottom, right, top = bounds
        if any(left <= x <= right and bottom <= y <= top for x, y in placed):
            return UserError(
                "no_reference",
                "{files} has no heights in the area, or none in the chosen classes, returns and "
                "filter. Check the file and those choices.",
                files=files,
            )
        return UserError(
            "reference_misses",
            "{files} has no usable point in the area: it lies near {x:.0f}, {y:.0f} and the area "
            "near {area_x:.0f}, {area_y:.0f} in {crs}. Check the tiles, their CRS and the filter.",
            files=files,
            x=float(placed[0][0]),
            y=float(placed[0][1]),
            area_x=(left + right) / 2,
            area_y=(bottom + top) / 2,
            crs=crs_name(self.crs),
        )


def open_reference(sources: Iterable[str], options: ReferenceOptions, crs: str) -> Reference:
    """Reads the headers only. Points will come in `crs`, on its height datum if it has one."""
    selection = Selection(options)
    readers, repeats = open_readers(sources)
    reference = Reference(
        crs, selection, [(each, ReferenceSystem.of(each, options, crs)) for each in readers]
    )
    by_system = defaultdict(list)
    for reader, system in reference.parts:
        by_system[system].append(reader)
    for system, alike in by_system.items():
        reference.notes += system.notes(_named(alike), crs)
        if cause := next(filter(None, map(system.contradiction, alike)), None):
            reference.warnings.append(
                Message(
                    "{cause} Assign the right CRS to its layer, or give --reference-crs.",
                    cause=cause,
                )
            )
    if repeats:
        reference.notes.append(
            Message(
                "Left out as copies of other files: {count}, such as {file}.",
                count=len(repeats),
                file=source_name(repeats[0]),
            )
        )
    return reference


def _within(points: Points, bounds: Bounds) -> np.ndarray:
    left, bottom, right, top = bounds
    return (points.x >= left) & (points.x <= right) & (points.y >= bottom) & (points.y <= top)


def _named(readers: Sequence[Reader]) -> Message:
    return named_briefly([reader.source.path for reader in readers])
