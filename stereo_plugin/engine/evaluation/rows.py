"""The surfaces that an evaluation scores, one for each row of its table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from ...protocol.messages import Message, UserError
from ..core.grid import Grid, Window
from ..formats.crs import metres_per_height_unit, vertical_datum
from ..formats.heights import HeightRaster, open_heights
from ..formats.polygons import Polygons
from ..formats.records import Record, above_dtm, find_ortho_dem
from ..formats.seen_ground import seen_ground
from ..formats.source_names import source_name
from .comparison import Comparison
from .history import history_of
from .surface import ScoredSurface


def leave_out_calibration(comparison: Comparison, dsms: list[HeightRaster]) -> bool:
    """Takes the blocks that the DSMs were fitted to out of the area.

    Returns whether a DSM was fitted, and the area is now free of all such blocks.
    """
    fits = [(fit, dsm) for dsm in dsms if (fit := dsm.record.get("calibration"))]
    for fit, dsm in fits:
        if "blocks" in fit:
            comparison.area = comparison.area.difference(Polygons(fit["blocks"], dsm.grid.crs))
        else:
            message = Message(
                "The score of {name} is not independent: its cameras were fitted to LiDAR, and the "
                "record of which blocks were used is lost. Calibrate again, or score it against "
                "another reference.",
                name=source_name(dsm.source),
            )
            comparison.note(message, warning=True)
    if any(fit.get("ground_from_reference") for fit, _ in fits):
        message = Message(
            "The orthophotos' DEM was taken from the LiDAR's ground points, in the held-out "
            "blocks too. Heights there are not wholly independent of the reference."
        )
        comparison.note(message)
    return bool(fits) and all("blocks" in fit for fit, _ in fits)


def leave_out_seen_ground(comparison: Comparison, dsms: list[HeightRaster]) -> None:
    """Takes the ground on which the DSMs' models learned from a reference out of the area."""
    for dsm in dsms:
        if seen := seen_ground(dsm.record):
            ground = Polygons.union_of(seen, comparison.area.crs)
            comparison.area = comparison.area.difference(ground)
            message = Message(
                "The model that made {name} learned from a reference. The ground that it saw is "
                "left out.",
                name=source_name(dsm.source),
            )
            comparison.note(message)


def open_surfaces(
    comparison: Comparison, compared: list[HeightRaster], labels: Sequence[str]
) -> list[ScoredSurface]:
    sources = [dsm.source for dsm in (comparison.dsm, *compared)]
    if len(labels) > len(sources):
        raise UserError("bad_option", "There are more names than DSMs. Give one for each DSM.")
    defaults = [source_name(source) for source in sources]
    if len(set(defaults)) < len(defaults):
        defaults = [f"{name} ({number})" for number, name in enumerate(defaults, 1)]
    first, *names = (label or default for label, default in zip_longest(labels, defaults))
    surfaces = [comparison.surface(first)]
    if comparison.dsm.record.get("terrain"):
        read = partial(
            _resampled, replace(comparison.dsm, filled=None), comparison.dsm.grid, "near"
        )
        surfaces.append(
            replace(surfaces[0], name=f"{first} + interpolated", role="compared", read=read)
        )
    for name, dsm in zip(names, compared, strict=True):
        comparison.check_flags(dsm)
        read = partial(_resampled, dsm, comparison.dsm.grid, "near")
        deviations = comparison.deviations_of(dsm)
        surfaces.append(
            ScoredSurface(name, "compared", read, dsm.record, dsm.source, None, deviations)
        )
    record = surfaces[0].record
    if record.get("ortho_dem") and not above_dtm(record):
        surfaces += _ortho_dem(comparison, record)
    elif record.get("ortho_height") is not None:
        level = record["ortho_height"] * record["height_unit_m"]
        plane = ScoredSurface(
            f"z = {level:g} m", "ortho_dem", lambda window: np.full(window.shape, level), {}, None
        )
        surfaces.append(plane)
    return surfaces


def _ortho_dem(comparison: Comparison, record: Record) -> list[ScoredSurface]:
    """The DEM that the orthophotos were projected on, or nothing and a warning.

    The warnings quote no error, because that would hold a path.
    """
    name, grid = record["ortho_dem"], comparison.dsm.grid
    source, is_sure = find_ortho_dem(record, [comparison.dsm.source, comparison.reference.files[0]])
    if not source:
        message = Message(
            "The orthophotos' DEM is not scored: {name} has moved or changed. Put a copy of the "
            "original beside the DSM.",
            name=name,
        )
        comparison.note(message, warning=True)
        return []
    with suppress(UserError):
        dem = open_heights(source)
        # Without a datum of its own, it cannot follow the DSM to a new one.
        if vertical_datum(dem.grid.crs) or not history_of(record)["datum_changes"]:
            read = partial(_resampled, dem, grid, "bilinear")
            read(Window(grid.width // 2, grid.height // 2, 1, 1))
            if not is_sure:
                comparison.note(
                    Message("{name} has moved, and was recognised by its name alone.", name=name)
                )
            return [ScoredSurface(name, "ortho_dem", read, {}, source)]
    message = Message(
        "The orthophotos' DEM is not scored: the heights of {name} cannot be brought to the DSM's "
        "CRS and datum.",
        name=name,
    )
    comparison.note(message, warning=True)
    return []


def _resampled(raster: HeightRaster, grid: Grid, method: str, window: Window) -> np.ndarray:
    part = grid.subgrid(window)
    heights = raster.heights_on(part, method) * np.float64(metres_per_height_unit(grid.crs))
    if raster.filled and method == "near":
        heights[raster.filled.warp(part, method) > 0] = np.nan
    return heights
