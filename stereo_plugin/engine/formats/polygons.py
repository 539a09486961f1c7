"""Areas on the map: read from any layer, combined, reprojected and rasterised."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.affinity import translate

from ...protocol.messages import UserError
from ..core.grid import Bounds, Grid
from .crs import crs_name, metres_per_unit, same_horizontal, transform_bounds, transform_xy
from .layer_files import add_feature
from .library import gdal, in_memory, layer_in_memory, ogr
from .vectors import layer_crs, open_layer

_SEGMENTS = 64  # across a shape, so that its edges bend with a change of projection
_NEAR_METRES = 100_000  # no image shows ground further from its camera or its middle
_MOST_UNCLIPPED = 10_000  # vertices; GDAL visits each of them for every row that it rasterises


@dataclass(frozen=True)
class Polygons:
    wkt: str
    crs: str = ""

    @classmethod
    def from_rings(cls, rings: Iterable[ArrayLike], crs: str = "") -> Polygons:
        """The union of outlines, each an array of (x, y) rows."""
        outlines = (np.asarray(ring, np.float64) for ring in rings)
        return _merged([shapely.Polygon(ring) for ring in outlines if len(ring) > 2], crs)

    @classmethod
    def from_bounds(cls, bounds: Bounds, crs: str = "") -> Polygons:
        return cls.from_rings([np.column_stack(bounds.corners())], crs)

    @classmethod
    def union_of(cls, areas: Iterable[Polygons], crs: str) -> Polygons:
        return _merged([area.to_crs(crs).shape for area in areas], crs)

    @property
    def shape(self) -> shapely.Polygon | shapely.MultiPolygon:
        return shapely.from_wkb(_as_wkb(self.wkt))

    @property
    def area(self) -> float:
        """In square map units."""
        return self.shape.area

    @property
    def is_empty(self) -> bool:
        return self.shape.is_empty

    @property
    def bounds(self) -> Bounds:
        return Bounds(*np.nan_to_num(self.shape.bounds).tolist())

    def rings(self) -> list[np.ndarray]:
        """Each part's outer ring, as (x, y) rows."""
        return [shapely.get_coordinates(part.exterior) for part in _polygons_in(self.shape)]

    def parts(self) -> list[Polygons]:
        parts = _polygons_in(self.shape)
        return [self] if len(parts) == 1 else [_merged([part], self.crs) for part in parts]

    def union(self, other: Polygons) -> Polygons:
        return Polygons.union_of([self, other], self.crs)

    def intersection(self, other: Polygons) -> Polygons:
        return _merged([self.shape.intersection(other.to_crs(self.crs).shape)], self.crs)

    def difference(self, other: Polygons) -> Polygons:
        return _merged([self.shape.difference(other.to_crs(self.crs).shape)], self.crs)

    def shifted(self, east: float, north: float) -> Polygons:
        return _merged([translate(self.shape, east, north)], self.crs)

    def to_crs(self, crs: str) -> Polygons:
        if not (crs and self.crs) or same_horizontal(crs, self.crs) or self.is_empty:
            return Polygons(self.wkt, crs or self.crs)

        def reprojected(points: np.ndarray) -> np.ndarray:
            moved = np.column_stack(transform_xy(self.crs, crs, *points.T))
            if np.isnan(moved).any():
                raise UserError(
                    "bad_crs",
                    "Polygons in {source} have no place in {target}. Check the CRS of their layer.",
                    source=crs_name(self.crs),
                    target=crs_name(crs),
                )
            return moved

        left, bottom, right, top = self.bounds
        dense = self.shape.segmentize(max(right - left, top - bottom) / _SEGMENTS)
        return _merged([shapely.transform(dense, reprojected)], crs)

    def mask(self, grid: Grid) -> np.ndarray:
        """Which cells have their centre inside."""
        raster, shape = in_memory(grid, gdal.GDT_Byte), self.to_crs(grid.crs).shape
        if shapely.get_num_coordinates(shape) > _MOST_UNCLIPPED:
            near = shape.intersection(shapely.box(*grid.bounds))
            shape = shapely.MultiPolygon(list(_polygons_in(near)))
        with layer_in_memory() as layer, gdal.quiet_errors():  # neither has a CRS, on purpose
            add_feature(layer, (), ogr.CreateGeometryFromWkb(shape.wkb))
            gdal.RasterizeLayer(raster, [1], layer, burn_values=[1])
        return raster.ReadAsArray().astype(bool)


def surroundings(near: Bounds, crs: str, wanted_crs: str) -> Polygons:
    """A wide box round `near`, in `wanted_crs`. Worldwide polygons reproject only if cut to it."""
    padded = near.padded(_NEAR_METRES / metres_per_unit(crs))
    return Polygons.from_bounds(transform_bounds(crs, wanted_crs, padded), wanted_crs)


def read_polygons(source: str | PathLike[str], crs: str, near: Bounds) -> Polygons:
    """A layer's polygons round `near`, as one area in `crs`. A layer without a CRS is in it."""
    with open_layer(source) as layer:
        own = layer_crs(layer)
        require_polygons(layer, source)
        around = surroundings(near, crs, own)
        layer.SetSpatialFilter(ogr.CreateGeometryFromWkt(around.wkt))
        area = _merged([_shape_of(feature) for feature in layer], own)
    return area.intersection(around).to_crs(crs)


def polygons_of(feature: ogr.Feature, crs: str) -> Polygons:
    return _merged([_shape_of(feature)], crs)


def require_polygons(layer: ogr.Layer, source: str | PathLike[str]) -> None:
    if not any(len(_mended([_shape_of(feature)])) for feature in layer):
        raise UserError(
            "no_polygons", "{file} holds no polygons. Choose a polygon layer.", file=source
        )


@lru_cache(maxsize=8)
def _as_wkb(wkt: str) -> bytes:
    """Text is slow to parse for every tile, and threads cannot share a shape."""
    return shapely.from_wkt(wkt).wkb


def _shape_of(feature: ogr.Feature) -> shapely.Geometry | None:
    """The feature's areas, flat and with arcs made into lines; None if shapely cannot read it."""
    if not (stored := feature.GetGeometryRef()):
        return None
    flat = stored.GetLinearGeometry()
    flat.FlattenTo2D()
    flat.CloseRings()
    return shapely.from_wkb(bytes(ogr.ForceToMultiPolygon(flat).ExportToWkb()), on_invalid="ignore")


def _merged(shapes: list[shapely.Geometry | None], crs: str) -> Polygons:
    """The union of the shapes' areas."""
    parts = _mended(shapes)
    union = shapely.union_all(parts) if len(parts) > 1 else shapely.MultiPolygon(list(parts))
    # GDAL writes 15 significant digits, which drops the noise of floating-point arithmetic.
    return Polygons(ogr.CreateGeometryFromWkb(union.wkb).ExportToWkt(), crs)


def _mended(shapes: list[shapely.Geometry | None]) -> np.ndarray:
    """Their polygons, with no outline that crosses itself."""
    return _polygons_in(shapely.make_valid(_polygons_in(np.array(shapes, object))))


def _polygons_in(shapes: ArrayLike) -> np.ndarray:
    parts = shapely.get_parts(shapely.get_parts(shapes))  # a collection may hold multipolygons
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    return parts[is_polygon & ~shapely.is_empty(parts)]
