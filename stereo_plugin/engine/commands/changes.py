"""Finding what rose and what fell since the reference was measured."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...protocol.events import Progress, Report, Result
from ...protocol.jobs.changes import Changes
from ...protocol.messages import Message, UserError
from ..core.grid import Grid, Window
from ..core.points import NO_CLASS, class_name
from ..evaluation import changes as detection
from ..evaluation.alignment import centre_and_noise
from ..evaluation.comparison import Comparison
from ..evaluation.offsets import offset_warning
from ..evaluation.sample import Sample
from ..evaluation.surface import Surface
from ..evaluation.tables import shift_line
from ..evaluation.tiles import PointTiles
from ..formats.change_layer import LAYER, Change, outlines, write_changes
from ..formats.cog import CogWriter
from ..formats.crs import horizontal
from ..formats.heights import HeightRaster, open_heights
from ..formats.layer_files import check_layer_file
from ..formats.outputs import Outputs
from ..formats.polygons import Polygons

_LARGEST_PATCH = 32  # DSM cells
_NOISE_MULTIPLE = 4
_BANDS = ("kind", "height", "clear", "class", "quality")


@dataclass(frozen=True)
class _Lattice:
    """Squares of DSM cells, each large enough to hold a laser point or two."""

    tiles: PointTiles
    patch: int

    @property
    def grid(self) -> Grid:
        grid = self.tiles.grid.subgrid(self.tiles.window).downscaled(self.patch)
        return replace(grid, crs=horizontal(grid.crs))

    @property
    def cell_metres(self) -> float:
        return self.patch * self.tiles.cell_metres

    def from_dsm(self, cells: Window) -> Window:
        own = cells.relative_to(self.tiles.window)
        return Window(*(value // self.patch for value in (own.col, own.row, own.width, own.height)))


def run(job: Changes, report: Report) -> Result:
    comparison = Comparison.open(job, report)
    check_layer_file(job.output, LAYER)
    inputs = [job.dsm, job.area, job.exclude, *job.references, *comparison.reference.files]
    with Outputs(inputs) as outputs, TemporaryDirectory() as folder:
        draft = outputs.claim(job.output)
        with comparison.points() as tiles:
            lattice = _lattice(comparison, tiles)
            surface, least = _prepared(job, comparison, tiles)
            old, found = Path(folder, "old.tif"), Path(folder, "found.tif")
            _write_old_surface(old, lattice)
            compared_m2 = _write_differences(
                found, comparison, lattice, open_heights(old), surface, least
            )

        report(Progress(Message("Outlining the changes"), 0, 1))
        crs, differences = lattice.grid.crs, open_heights(found)
        metres = comparison.metres_per_unit
        changes = [
            (outline, change)
            for kind, outline in outlines(found, crs, job.min_area / metres**2)
            if (change := _described(kind, outline, differences, metres))
            and change.confidence >= job.min_confidence
        ]
        changes.sort(key=lambda each: -abs(each[1].volume_m3))
        write_changes(draft, changes, crs)

    values = {
        "output": job.output,
        **{
            kind: _totals([each for _, each in changes if each.change == kind])
            for kind in ("rose", "fell")
        },
        "area_m2": comparison.area_m2,
        "unknown_m2": max(comparison.area_m2 - compared_m2, 0),
        "min_height": least,
        "cell_size": lattice.cell_metres,
        "shift": comparison.in_metres(surface.shift),
        "notes": comparison.notes,
        "warnings": comparison.warnings,
    }
    return Result(values, _summary(values))


def _lattice(comparison: Comparison, tiles: PointTiles) -> _Lattice:
    patch = tiles.patch_holding(detection.POINTS_PER_CELL)
    if patch > _LARGEST_PATCH:
        raise UserError(
            "sparse_reference",
            "The points of {reference} lie too far apart to show changes. Choose LiDAR or a DSM.",
            reference=comparison.reference.name,
        )
    finest = min(detection.least_patch(tiles.cell_metres), _LARGEST_PATCH)
    return _Lattice(tiles, max(patch, finest))


def _prepared(job: Changes, comparison: Comparison, tiles: PointTiles) -> tuple[Surface, float]:
    """The aligned DSM, and the least change that stands out from its noise."""
    surface = comparison.surface()
    if warning := offset_warning(tiles, surface):
        comparison.note(warning, warning=True)
    if job.align:
        comparison.report(Progress(Message("Aligning"), 0, 1))
        surface = comparison.aligned(tiles, surface) or surface
    shift = surface.shift or (0, 0)
    sample = Sample.draw(tiles, surface, margin=int(max(map(abs, shift[:2]))) + 2)
    noise = centre_and_noise(sample.errors(*shift[:2]))[1]
    if not np.isfinite(noise):
        raise comparison.nothing_measured()
    least = max(job.min_height, round(_NOISE_MULTIPLE * noise, 1))
    if least > job.min_height:
        message = Message(
            "The DSM and the reference differ by {noise:.2f} m even where nothing changed, so "
            "only changes of {least:g} m or more are reported.",
            noise=noise,
            least=least,
        )
        comparison.note(message, warning=True)
    return surface, least


def _write_old_surface(path: Path, lattice: _Lattice) -> None:
    with CogWriter(path, lattice.grid, ("height", "class"), driver="GTiff") as writer:
        for tile in lattice.tiles:
            writer.write(
                lattice.from_dsm(tile.window), detection.highest_points(tile, lattice.patch)
            )


def _write_differences(
    path: Path,
    comparison: Comparison,
    lattice: _Lattice,
    old: HeightRaster,
    surface: Surface,
    least: float,
) -> float:
    """Returns the square metres in which both surfaces are known."""
    halo, every, compared = detection.halo(lattice.cell_metres), list(lattice.tiles), 0
    quality = _quality(comparison.dsm, surface, lattice.tiles)
    with CogWriter(path, lattice.grid, _BANDS, driver="GTiff") as writer:
        for done, tile in enumerate(every):
            comparison.report(Progress(Message("Comparing"), done, len(every)))
            window = lattice.from_dsm(tile.window)
            around, cells = window.padded(halo), tile.window.padded(halo * lattice.patch)
            before, classes = (detection.between_points(old.read(around, band)) for band in (1, 2))
            before[~comparison.area.mask(lattice.grid.subgrid(around))] = np.nan
            after, trust = (
                detection.patch_medians(each.shifted_heights(cells), lattice.patch)
                for each in (surface, quality)
            )
            found = detection.compare(before, after, lattice.cell_metres, least)
            bands = np.stack([found.kinds, found.heights, found.is_clear, classes, trust])
            inner = window.relative_to(around).slices
            writer.write(window, np.where(found.kinds > 0, bands, np.nan)[(..., *inner)])
            compared += int(np.count_nonzero(~np.isnan(found.heights[inner])))
    return compared * lattice.cell_metres**2


def _quality(dsm: HeightRaster, surface: Surface, tiles: PointTiles) -> Surface:
    """The matcher's confidence over its median, which differs by model; 1 where there is none."""
    shift = surface.shift and surface.shift._replace(z=0)
    path = Path(dsm.source).with_name(Path(dsm.source).stem + "_quality.tif")
    if path.is_file() and (raster := open_heights(path)).grid.transform == dsm.grid.transform:
        quality = replace(surface, read=raster.read, shift=shift)
        values = Sample.draw(tiles, quality, margin=0).heights
        if (values > 0).any():
            usual = np.median(values[values > 0])
            return replace(quality, read=lambda window: raster.read(window) / usual)
    return replace(surface, read=lambda window: np.ones(window.shape, np.float32), shift=shift)


def _described(
    kind: int, outline: Polygons, differences: HeightRaster, metres: float
) -> Change | None:
    """`metres` are those of one map unit."""
    window = differences.grid.window_of(outline.bounds)
    inside = outline.mask(differences.grid.subgrid(window))
    heights, is_clear, classes, quality = (
        differences.read(window, band)[inside] for band in range(2, len(_BANDS) + 1)
    )
    known = ~np.isnan(heights)
    if not known.any():  # a pinhole that touches a change at a corner
        return None
    heights, area = heights[known].astype(float), outline.area * metres**2
    old_class = int(np.bincount(classes[known].astype(int)).argmax())
    cell_metres = differences.grid.cell_size * metres
    return Change(
        change="rose" if kind == detection.ROSE else "fell",
        area_m2=round(area, 2),
        height_m=round(float(np.median(heights)), 2),
        max_height_m=round(float(heights[np.abs(heights).argmax()]), 2),
        volume_m3=round(float(heights.mean()) * area, 1),
        confidence=round(detection.confidence(is_clear > 0, quality, cell_metres), 2),
        old_class=None if old_class == NO_CLASS else old_class,
        old_class_name=str(class_name(old_class)),
    )


def _totals(changes: list[Change]) -> dict[str, float]:
    return {
        "count": len(changes),
        "area_m2": round(sum(each.area_m2 for each in changes), 2),
        "volume_m3": round(sum(each.volume_m3 for each in changes), 1),
    }


def _summary(values: dict[str, Any]) -> list[Message]:
    lines = [
        Message("Rose: {count} polygons, {area_m2:.0f} m², {volume_m3:+.0f} m³.", **values["rose"]),
        Message("Fell: {count} polygons, {area_m2:.0f} m², {volume_m3:+.0f} m³.", **values["fell"]),
        Message(
            "Unknown, because one side has no measurement: {unknown:.0f} of {area:.0f} m².",
            unknown=values["unknown_m2"],
            area=values["area_m2"],
        ),
    ]
    return [*lines, shift_line(values["shift"])] if values["shift"] else lines
