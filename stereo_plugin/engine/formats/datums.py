"""Heights from one unit and vertical datum to another, never by approximation."""

import os
import warnings
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Transformer, datadir
from pyproj.exceptions import ProjError
from pyproj.transformer import AreaOfInterest, TransformerGroup

from ...protocol.messages import UserError
from ..core.grid import Grid
from .crs import (
    ELLIPSOIDAL,
    crs_name,
    geographic,
    metres_per_height_unit,
    same_horizontal,
    transform_xy,
    vertical_datum,
)

_CELLS_PER_SAMPLE = 8  # a geoid is smooth, and PROJ is slow

# QGIS names its folders of grids here, since the engine may run on another PROJ.
for _folder in filter(None, os.environ.get("STEREO_DSM_GRIDS", "").split(os.pathsep)):
    datadir.append_data_dir(_folder)


def datums_differ(source: str, target: str) -> bool:
    """Whether both vertical datums are known, and not the same."""
    datums = {vertical_datum(source), vertical_datum(target)}
    if datums == {ELLIPSOIDAL}:
        return not same_horizontal(geographic(source), geographic(target))
    return len(datums) == 2 and None not in datums


def datum_offsets(source: str, grid: Grid) -> np.ndarray:
    """For each cell, the height in the grid's CRS of a point that has height 0 in `source`."""
    from scipy import ndimage  # slow to import, and seldom needed

    cols, rows = (
        np.linspace(0, side - 1, min(side, side // _CELLS_PER_SAMPLE + 2))
        for side in (grid.width, grid.height)
    )
    x, y = transform_xy(grid.crs, source, *grid.pixel_to_world(cols, rows[:, None]))
    offsets = convert_heights(source, grid.crs, x, y, 0).astype(np.float32)
    return ndimage.zoom(offsets, np.divide(grid.shape, offsets.shape), order=1, mode="nearest")


def convert_heights(
    source: str, target: str, x: ArrayLike, y: ArrayLike, z: ArrayLike
) -> np.ndarray:
    """Heights at (x, y) of `source`, in the unit and datum of `target`.

    If either datum is unknown, only the unit changes.
    """
    z = np.asarray(z, np.float64)
    if not datums_differ(source, target):
        return z * (metres_per_height_unit(source) / metres_per_height_unit(target))
    x, y, z = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(y, np.float64), z)
    known = np.isfinite(z) & np.isfinite(x)
    converted = np.full(z.shape, np.nan)
    if not known.any():
        return converted
    if transformer := _exact_transformer(source, target):
        converted[known] = transformer.transform(x[known], y[known], z[known])[2]
    if not np.isfinite(converted[known]).all():
        raise _refusal(source, target, x[known][0], y[known][0])
    return converted


@lru_cache(maxsize=16)
def _exact_transformer(source: str, target: str) -> Transformer | None:
    # Left to itself, PROJ passes heights through unchanged when it lacks the grid.
    try:
        return Transformer.from_crs(source, target, always_xy=True, allow_ballpark=False)
    except ProjError:
        return None


def _refusal(source: str, target: str, x: float, y: float) -> UserError:
    longitude, latitude = map(float, transform_xy(source, geographic(source), x, y))
    place = AreaOfInterest(longitude, latitude, longitude + 0.001, latitude + 0.001)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the missing grid that is being looked for
        ways = TransformerGroup(source, target, area_of_interest=place, allow_ballpark=False)
    names = {"source": crs_name(source), "target": crs_name(target)}
    if not ways.unavailable_operations:
        return UserError(
            "missing_grid",
            "No exact conversion of heights from {source} to {target} is known for this place. "
            "Check both, or keep the heights on one datum.",
            **names,
        )
    grids = ways.unavailable_operations[0].grids
    return UserError(
        "missing_grid",
        "Converting heights from {source} to {target} needs the grid {grid}. "
        "Get it from the PROJ-data package and put it in {folder}.",
        grid=", ".join(grid.short_name for grid in grids if not grid.available),
        folder=datadir.get_user_data_dir(),
        **names,
    )
