"""Which cells of a DSM are ground. Heights and cells are in metres.

Ground is told from a roof by what bounds it, and not by its size or slope. The large smooth
segments that end in no walls are ground, with all their ridges and banks. Other segments and rough
cells join them where they lie near the surface through what is ground so far.
"""

import numpy as np
from scipy import ndimage

from .pyramid import drawn_to, trend
from .ramps import find_ramps
from .segments import find_roofs, smooth_segments

_TOLERANCE_M = 0.3
_TOLERANCE_PER_CELL = 0.15  # ground is rougher in larger cells
_SURE_AREA_M2 = 5000
_ROUNDS = 3
_GROUND_SHARE = 0.4  # of a segment that must lie low, for all of it to be ground
_ROUGHNESS_PER_SLOPE = 0.4
_UNSEEN_SLOPE = 0.15  # by which ground may leave the surface through its surroundings
_LOWEST_ROOF_M = 2.0
_DEEPEST_DITCH_M = 2.0  # a lone cell further below the ground is a false match
_BUMP_M = 9.0  # cars and bushes are shorter than this, and banks longer
_FOREST_GAP_M = 50.0


def tolerance_m(cell_m: float) -> float:
    """How far ground may lie from a smooth surface."""
    return max(_TOLERANCE_M, _TOLERANCE_PER_CELL * cell_m**1.5)


def find_ground(heights: np.ndarray, cell_m: float) -> np.ndarray:
    if min(heights.shape) < 2 or np.isnan(heights).all():
        return np.isfinite(heights)
    labels = smooth_segments(heights, cell_m, tolerance_m(cell_m))
    if (ramps := find_ramps(heights, _seeds(heights, labels, cell_m), cell_m)).any():
        labels = smooth_segments(np.where(ramps, np.nan, heights), cell_m, tolerance_m(cell_m))
    roofs = find_roofs(heights, labels, cell_m)
    labels[roofs] = 0
    candidates = np.where(roofs, np.nan, heights)
    ground = _seeds(heights, labels, cell_m)
    for _ in range(_ROUNDS):
        surface = trend(np.where(ground, heights, np.nan), cell_m)
        ground |= _joining(candidates - surface, surface, ground, labels, cell_m)
        bumps = _bumps(drawn_to(surface, np.where(ground, heights, np.nan), 1), cell_m)
        if (ground & ~bumps).any():
            ground &= ~bumps
    return ground


def _seeds(heights: np.ndarray, labels: np.ndarray, cell_m: float) -> np.ndarray:
    if not labels.any():
        window = max(round(_FOREST_GAP_M / cell_m), 3)
        return heights == ndimage.minimum_filter(np.fmin(heights, np.inf), window)
    areas = np.bincount(labels.ravel()) * cell_m**2
    areas[0] = 0
    return (areas >= min(_SURE_AREA_M2, areas.max() / 2))[labels]


def _joining(
    above: np.ndarray, surface: np.ndarray, ground: np.ndarray, labels: np.ndarray, cell_m: float
) -> np.ndarray:
    """The cells that may be ground too, by their height `above` the `surface` through `ground`."""
    distance = ndimage.distance_transform_edt(~ground) * cell_m
    tolerance, slope = _tolerances(surface, cell_m)
    is_pit = (labels == 0) & (above < -_DEEPEST_DITCH_M - distance / 2 - cell_m)
    above = np.fmin(np.where(is_pit, np.nan, above), np.inf)
    # Nothing is ground that stands steeply above other cells.
    floor = above
    for radius in (1, 2, 4, 8, 16):
        lowest = ndimage.minimum_filter(above, 2 * radius + 1)
        floor = np.minimum(floor, lowest + (_UNSEEN_SLOPE + slope) * radius * cell_m)
    is_low = above < floor + tolerance
    leeway = np.minimum(_UNSEEN_SLOPE * distance, _LOWEST_ROOF_M) + slope * distance
    votes = np.bincount(labels.ravel(), (is_low & (above < tolerance + leeway)).ravel())
    is_ground = votes > _GROUND_SHARE * np.bincount(labels.ravel())
    is_ground[0] = False
    return is_ground[labels] | (is_low & (above < tolerance))


def _bumps(surface: np.ndarray, cell_m: float) -> np.ndarray:
    """Cells that stand out in every direction. A ridge does not, along its crest."""
    reach = round(_BUMP_M / cell_m / 2)
    if reach < 2:
        return np.zeros(surface.shape, bool)
    padded = np.pad(surface, 3 * reach, "reflect", reflect_type="odd")
    level = ndimage.gaussian_filter(padded, reach)[(slice(3 * reach, -3 * reach),) * 2]
    above, steps = surface - level, np.arange(-reach, reach + 1)
    crest = np.zeros_like(above)
    for angle in np.linspace(0, np.pi, 8, endpoint=False):
        line = np.zeros((len(steps),) * 2, bool)
        rows, cols = reach + np.outer((np.sin(angle), np.cos(angle)), steps).round().astype(int)
        line[rows, cols] = True
        crest = np.maximum(crest, ndimage.grey_opening(above, footprint=line))
    return above > crest + _tolerances(level, cell_m)[0]


def _tolerances(surface: np.ndarray, cell_m: float) -> tuple[np.ndarray, np.ndarray]:
    """How far ground may lie from `surface`, and by how much their slopes may differ."""
    slope = _ROUGHNESS_PER_SLOPE * ndimage.uniform_filter(
        np.hypot(*np.gradient(surface, cell_m)), 9
    )
    return tolerance_m(cell_m) + slope * cell_m, slope
