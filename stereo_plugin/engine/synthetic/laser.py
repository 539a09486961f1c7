"""Simulated airborne LiDAR, classified like a national survey's."""

from typing import NamedTuple

import numpy as np

from ..core.grid import Bounds, Grid
from .shapes import grid_triangles
from .town import LasClass, Town, from_above

_RANGING_ERROR = 0.03  # metres
_LOW_NOISE, _HIGH_NOISE = 7, 18


class Scan(NamedTuple):
    xyz: np.ndarray
    classes: np.ndarray
    return_numbers: np.ndarray
    return_counts: np.ndarray


def scan(town: Town, bounds: Bounds, density: float, rng: np.random.Generator) -> Scan:
    """Vertical pulses at random places. Half of those that hit a tree also reach the ground."""
    grid = Grid.covering(bounds, 0.07)
    count = round(density * grid.width * grid.height * grid.cell_size**2)
    rows, columns = np.divmod(np.sort(rng.choice(grid.width * grid.height, count)), grid.width)
    top, faces = (layer[rows, columns] for layer in from_above(town.mesh.during(0), grid))
    ground = from_above(grid_triangles(town.terrain), grid)[0][rows, columns]
    classes = town.mesh.kinds[faces]

    strays = rng.choice(count, count // 2000, replace=False)
    errors = rng.uniform(5, 60, len(strays)) * rng.choice([-1, 1], len(strays))
    top[strays] += errors
    classes[strays] = np.where(errors < 0, _LOW_NOISE, _HIGH_NOISE)

    through = (classes == LasClass.TREE) & (rng.random(count) < 0.5)
    pulses = np.append(np.arange(count), np.flatnonzero(through))
    z = np.append(top, ground[through]) + rng.normal(0, _RANGING_ERROR, len(pulses))
    return Scan(
        np.column_stack([*grid.pixel_to_world(columns[pulses], rows[pulses]), z]),
        np.append(classes, np.full(through.sum(), LasClass.GROUND)).astype(np.uint8),
        1 + (np.arange(len(pulses)) >= count).astype(np.uint8),
        1 + through[pulses].astype(np.uint8),
    )
