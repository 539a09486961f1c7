"""The surfaces that an evaluation scores, one for each row of its table."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...protocol.messages import Message, UserError
from ..core.grid import Grid, Window
from ..formats.crs import metres_per_height_unit
from ..formats.heights import HeightRaster, open_heights
from ..formats.locators import Locator
from ..formats.polygons import Polygons
from ..formats.records import DEM_LOCATOR
from .comparison import Comparison
from .surface import ScoredSurface


def leave_out_calibration(comparison: Comparison, dsms: list[HeightRaster]) -> bool:
    """A DSM fitted to some blocks of the LiDAR would flatter itself on them."""
    fits = [(fit, dsm.grid.crs) for dsm in dsms if (fit := (dsm.record or {}).get("calibration"))]
    for fit, crs in fits:
        comparison.area = comparison.area.difference(Polygons(fit["blocks"], crs))
    if any(fit.get("ground_from_reference") for fit, _ in fits):
        message = Message(
            "The orthophotos' DEM was taken from the LiDAR's ground points, in the held-out "
            "blocks too. Heights there are not wholly independent of the reference."
        )
        comparison.note(message)
    return bool(fits)


def open_surfaces(
    comparison: Comparison, compared: list[HeightRaster], labels: Sequence[str]
) -> list[ScoredSurface]:
    sources = [dsm.source for dsm in (comparison.dsm, *compared)]
    if len(labels) > len(sources):
        raise UserError("bad_option", "There are more names than DSMs. Give one for each DSM.")
    defaults = [Path(source).name for source in sources]
    if len(set(defaults)) < len(defaults):
        defaults = [str(Path(*Path(source).parts[-2:])) for source in sources]
    first, *names = (label or default for label, default in zip_longest(labels, defaults))
    grid = comparison.dsm.grid
    surfaces = [comparison.surface(first)]
    for name, dsm in zip(names, compared, strict=True):
        surfaces.append(ScoredSurface(name, "compared", partial(_resampled, dsm, grid, "near")))
    if projection_surface := _projection_surface(comparison):
        surfaces.append(projection_surface)
    return surfaces


def _projection_surface(comparison: Comparison) -> ScoredSurface | None:
    """What the orthophotos were projected on, which is what was known before matching."""
    record, grid = comparison.dsm.record or {}, comparison.dsm.grid
    if name := record.get("ortho_dem"):
        source = Locator(**record[DEM_LOCATOR]).find(name, [comparison.dsm.source]) or name
        try:
            read = partial(_resampled, open_heights(source), grid, "bilinear")
            read(Window(grid.width // 2, grid.height // 2, 1, 1))
        except UserError as error:
            message = Message("The orthophotos' DEM is not scored. {cause}", cause=error.message)
            comparison.note(message, warning=True)
            return None
        return ScoredSurface(Path(source).name, "ortho_dem", read)
    if record.get("ortho_height") is not None:
        level = record["ortho_height"] * record["height_unit_m"]
        return ScoredSurface(
            f"z = {level:g} m", "ortho_dem", lambda window: np.full(window.shape, level)
        )
    return None


def _resampled(raster: HeightRaster, grid: Grid, method: str, window: Window) -> np.ndarray:
    part = grid.subgrid(window)
    heights = raster.heights_on(part, method) * np.float64(metres_per_height_unit(grid.crs))
    if raster.filled and method == "near":
        heights[raster.filled.warp(part, method) > 0] = np.nan
    return heights
