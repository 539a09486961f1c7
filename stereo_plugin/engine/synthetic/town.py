"""A town as data: terrain, paint on the ground, and things that stand on it.

Coordinates are metres east, north and up from the town's centre.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from ..core.grid import Grid
from .shapes import TRIANGLES_PER_SOLID, Plot, Solid, grid_triangles, solid_triangles
from .weather import Cloud, Waves
from .zbuffer import rasterise


class LasClass(IntEnum):
    """Numbered like LAS classes."""

    OTHER = 1
    GROUND = 2
    TREE = 5
    BUILDING = 6


@dataclass(eq=False)
class Feature:
    kind: LasClass
    plot: Plot
    solids: list[Solid] = field(default_factory=list)
    leaves: np.ndarray = field(default_factory=lambda: np.empty((0, 3, 3)))
    foliage: int = 0  # the leaves' material
    parity: int = -1  # a moving car is only in the even (0) or the odd (1) exposures


@dataclass(frozen=True)
class Mesh:
    """Triangles [N, 3, 3] with the material, `LasClass` and parity of each."""

    triangles: np.ndarray
    materials: np.ndarray
    kinds: np.ndarray
    parities: np.ndarray

    @cached_property
    def normals(self) -> np.ndarray:
        first, second, third = self.triangles.transpose(1, 0, 2)
        normals = np.cross(second - first, third - first)
        return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)

    def during(self, exposure: int) -> np.ndarray:
        """The triangles, with those of absent cars shrunk to nothing."""
        return self.triangles * (self.parities != 1 - exposure % 2)[:, None, None]


@dataclass(frozen=True)
class Town:
    terrain: np.ndarray  # a grid of points [rows, columns, 3], in material 0
    markings: list[tuple[Plot, int]]  # materials painted on the terrain, the last on top
    features: list[Feature]
    materials: np.ndarray  # see `material_table`
    textures: np.ndarray
    heading: float  # of the streets, in radians
    pixel: float  # the ground pixel that its detail is made for
    waves: Waves | None = None
    cloud: Cloud | None = None

    @cached_property
    def mesh(self) -> Mesh:
        ground = grid_triangles(self.terrain)
        solids, materials = solid_triangles([s for f in self.features for s in f.solids])
        labels = np.array([(f.foliage, f.kind, f.parity) for f in self.features], np.int32)
        labels = labels.reshape(-1, 3)
        of_solids = labels.repeat([TRIANGLES_PER_SOLID * len(f.solids) for f in self.features], 0)
        of_solids[:, 0] = materials
        of_leaves = labels.repeat([len(f.leaves) for f in self.features], 0)
        of_ground = np.tile(np.array([0, LasClass.GROUND, -1], np.int32), (len(ground), 1))
        triangles = np.concatenate([ground, solids, *(f.leaves for f in self.features)])
        return Mesh(triangles, *np.concatenate([of_ground, of_solids, of_leaves]).T.copy())


def from_above(triangles: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The height and the triangle that are on top at each cell's centre."""
    columns, rows = grid.world_to_pixel(triangles[..., 0], triangles[..., 1])
    return rasterise(np.stack([columns, rows, triangles[..., 2]], -1), grid.shape)
