"""Areas on the map: read from any layer, combined, reprojected and rasterised."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from ...protocol.messages import UserError
from ..core.grid import Bounds, Grid
from .crs import crs_name, metres_per_unit, same_horizontal, transform_bounds, transform_xy
from .layer_files import add_feature
from .library import gdal, in_memory, layer_in_memory, ogr
from .vectors import layer_crs, open_layer

_SEGMENTS = 64  # across a shape, so that its edges bend with a change of projection
_NEAR_METRES = 100_000  # no image shows ground further from its camera or its middle


@dataclass(frozen=True)
class Polygons:
    wkt: str
    crs: str = ""

    @classmethod
    def from_rings(cls, rings: Iterable[ArrayLike], crs: str = "") -> Polygons:
        """The union of outlines, each an array of (x, y) rows."""
        return _merged((_polygon([ring]) for ring in rings), crs)

    @classmethod
    def from_bounds(cls, bounds: Bounds, crs: str = "") -> Polygons:
        return cls.from_rings([np.column_stack(bounds.corners())], crs)

    @property
    def area(self) -> float:
        """In square map units."""
        return self._geometry().GetArea()

    @property
    def is_empty(self) -> bool:
        return self._geometry().IsEmpty()

    @property
    def bounds(self) -> Bounds:
        left, right, bottom, top = self._geometry().GetEnvelope()
        return Bounds(left, bottom, right, top)

    def rings(self) -> list[np.ndarray]:
        """Each part's outer ring, as (x, y) rows."""
        return [_rings(part)[0] for part in _parts(self._geometry())]

    def union(self, other: Polygons) -> Polygons:
        return _merged([self._geometry(), other.to_crs(self.crs)._geometry()], self.crs)

    def intersection(self, other: Polygons) -> Polygons:
        common = self._geometry().Intersection(other.to_crs(self.crs)._geometry())
        return _merged([common], self.crs)

    def difference(self, other: Polygons) -> Polygons:
        return _merged([self._geometry().Difference(other.to_crs(self.crs)._geometry())], self.crs)

    def shifted(self, east: float, north: float) -> Polygons:
        parts = (_rings(part) for part in _parts(self._geometry()))
        step = np.array([east, north])
        return _merged((_polygon(ring + step for ring in part) for part in parts), self.crs)

    def to_crs(self, crs: str) -> Polygons:
        if not (crs and self.crs) or same_horizontal(crs, self.crs) or self.is_empty:
            return Polygons(self.wkt, crs or self.crs)
        geometry, (left, bottom, right, top) = self._geometry(), self.bounds
        geometry.Segmentize(max(right - left, top - bottom) / _SEGMENTS)
        parts = [
            [np.column_stack(transform_xy(self.crs, crs, *ring.T)) for ring in _rings(part)]
            for part in _parts(geometry)
        ]
        if any(np.isnan(ring).any() for part in parts for ring in part):
            raise UserError(
                "bad_crs",
                "Polygons in {source} have no place in {target}. Check the CRS of their layer.",
                source=crs_name(self.crs),
                target=crs_name(crs),
            )
        return _merged(map(_polygon, parts), crs)

    def mask(self, grid: Grid) -> np.ndarray:
        """Which cells have their centre inside."""
        raster = in_memory(grid, gdal.GDT_Byte)
        with layer_in_memory() as layer, gdal.quiet_errors():  # neither has a CRS, on purpose
            add_feature(layer, (), self.to_crs(grid.crs)._geometry())
            gdal.RasterizeLayer(raster, [1], layer, burn_values=[1])
        return raster.ReadAsArray().astype(bool)

    def _geometry(self) -> ogr.Geometry:
        return ogr.CreateGeometryFromWkt(self.wkt)


def surroundings(near: Bounds, crs: str, wanted_crs: str) -> Polygons:
    """What to cut an area to before it is brought to `crs`, which may turn an ocean inside out."""
    padded = near.padded(_NEAR_METRES / metres_per_unit(crs))
    return Polygons.from_bounds(transform_bounds(crs, wanted_crs, padded), wanted_crs)


def read_polygons(source: str | PathLike[str], crs: str, near: Bounds) -> Polygons:
    """A layer's polygons round `near`, as one area in `crs`. A layer without a CRS is in it."""
    with open_layer(source) as layer:
        own = layer_crs(layer)
        if all(polygons_of(feature, own).is_empty for feature in layer):
            raise no_polygons(source)
        frame = surroundings(near, crs, own)
        layer.SetSpatialFilter(frame._geometry())
        shapes = (feature.GetGeometryRef() for feature in layer)
        area = _merged((shape.Clone() for shape in shapes if shape), own)
    return area.intersection(frame).to_crs(crs)


def polygons_of(feature: ogr.Feature, crs: str) -> Polygons:
    shape = feature.GetGeometryRef()
    return _merged([shape] if shape else [], crs)


def no_polygons(source: str | PathLike[str]) -> UserError:
    return UserError(
        "no_polygons", "{file} holds no polygons. Choose a polygon layer.", file=source
    )


def _merged(shapes: Iterable[ogr.Geometry], crs: str) -> Polygons:
    """The union of the shapes' areas; outlines that cross themselves are mended."""
    collected = ogr.Geometry(ogr.wkbMultiPolygon)
    with gdal.quiet_errors():
        for shape in shapes:
            flat = shape.GetLinearGeometry()
            flat.FlattenTo2D()
            flat.CloseRings()
            for drawn in _parts(flat):
                for part in _parts(drawn.MakeValid()):
                    collected.AddGeometry(part)
    union = collected.UnionCascaded() if collected.GetGeometryCount() > 1 else collected
    return Polygons(union.ExportToWkt(), crs)


def _parts(shape: ogr.Geometry) -> Iterator[ogr.Geometry]:
    if shape.GetGeometryType() != ogr.wkbPolygon:
        for index in range(shape.GetGeometryCount()):
            yield from _parts(shape.GetGeometryRef(index))
    elif not shape.IsEmpty():
        yield shape.Clone()


def _rings(polygon: ogr.Geometry) -> list[np.ndarray]:
    rings = map(polygon.GetGeometryRef, range(polygon.GetGeometryCount()))
    return [np.array(ring.GetPoints())[:, :2] for ring in rings]


def _polygon(rings: Iterable[ArrayLike]) -> ogr.Geometry:
    polygon = ogr.Geometry(ogr.wkbPolygon)
    for points in rings:
        ring = ogr.Geometry(ogr.wkbLinearRing)
        for x, y in np.asarray(points, np.float64).tolist():
            ring.AddPoint_2D(x, y)
        polygon.AddGeometry(ring)
    return polygon
