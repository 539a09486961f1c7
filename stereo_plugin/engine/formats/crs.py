"""Coordinate reference systems, held as text. x is always east and y north; "" is no CRS."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Proj, Transformer
from pyproj.crs import CompoundCRS
from pyproj.database import query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import ProjError

from ...protocol.messages import UserError
from ..core.grid import Bounds

ELLIPSOIDAL = "ellipsoidal"
METRES_PER = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
_UNIT_NAMES = {"m": "metre", "ft": "foot", "us-ft": "US survey foot"}
_SAME_UNIT = 1e-9  # metres; the two feet differ by 6e-7
_BOUNDS_NODES = 21  # along each side, since straight edges bend between projections
_STEP = 10  # map units
_MOST_STRETCH = 0.01  # survey grids stay far below it; Web Mercator is 50% too long in Germany


@lru_cache(maxsize=64)
def definition(crs: str) -> CRS:
    try:
        return CRS.from_user_input(crs.strip())
    except ProjError as error:
        raise UserError(
            "bad_crs",
            "'{crs}' is not a known CRS. Give a code such as EPSG:25832, or WKT.",
            crs=crs[:80],
        ) from error


def parse_crs(text: str) -> str:
    """The WKT of a code, a PROJ string or any WKT."""
    return definition(text).to_wkt()


def parse_map_crs(text: str) -> str:
    """As `parse_crs`, but refuses a vertical or geocentric CRS."""
    if not has_map_coordinates(text):
        raise UserError(
            "bad_crs",
            "{crs} has no map coordinates. Choose a projected or geographic CRS.",
            crs=crs_name(text),
        )
    return parse_crs(text)


@lru_cache(maxsize=64)
def crs_code(crs: str) -> str | None:
    """The registered code of its horizontal part."""
    authority = definition(horizontal(crs)).to_authority()
    return ":".join(authority) if authority else None


def crs_name(crs: str) -> str:
    if not crs:
        return "none"
    found = definition(crs)
    if found.name in ("unknown", "unnamed") and found.coordinate_operation:
        return found.coordinate_operation.method_name
    return found.name


@lru_cache(maxsize=64)
def horizontal(crs: str) -> str:
    if not crs:
        return ""
    found = definition(crs)
    return (found.sub_crs_list[0] if found.is_compound else found).to_2d().to_wkt()


def is_projected(crs: str) -> bool:
    return bool(crs) and definition(crs).is_projected


def is_geocentric(crs: str) -> bool:
    return bool(crs) and definition(crs).is_geocentric


def has_map_coordinates(crs: str) -> bool:
    return definition(crs).is_projected or definition(crs).is_geographic


def is_in_region(crs: str, x: float, y: float, margin_degrees: float) -> bool:
    """Whether a point lies near the area that its CRS is made for."""
    if not is_projected(crs):
        return abs(x) <= 360 and abs(y) <= 90
    longitude, latitude = transform_xy(crs, geographic(crs), x, y)
    # WKT 1 carries no area, so it comes from the registry.
    area = definition(horizontal(crs)).area_of_use or definition(crs_code(crs) or crs).area_of_use
    if area is None:
        return bool(np.isfinite(longitude))
    width = (area.east - area.west) % 360 or 360
    return bool(
        (longitude - area.west + margin_degrees) % 360 <= width + 2 * margin_degrees
        and area.south - margin_degrees <= latitude <= area.north + margin_degrees
    )


@lru_cache(maxsize=64)
def same_horizontal(first: str, second: str) -> bool:
    """Whether map coordinates mean the same in both, however they are spelled."""
    if not (first and second):
        return first == second
    one, other = definition(horizontal(first)), definition(horizontal(second))
    if one.equals(other, ignore_axis_order=True):
        return True
    try:
        return Transformer.from_crs(one, other, always_xy=True).definition.startswith("proj=noop")
    except ProjError:
        return False


def vertical(crs: str) -> CRS | None:
    """The vertical part of a compound CRS, or a vertical CRS itself."""
    parts = (definition(crs).sub_crs_list or [definition(crs)]) if crs else []
    return next((part for part in parts if part.is_vertical), None)


def vertical_datum(crs: str) -> str | None:
    """The name of the surface that heights start from; None if unknown."""
    if part := vertical(crs):
        name = (part.source_crs if part.is_bound else part).datum.name  # type: ignore[union-attr]
        return None if name.lower().startswith("unknown") and not part.is_bound else name
    return ELLIPSOIDAL if crs and len(definition(crs).axis_info) == 3 else None


def with_heights(crs: str, height_crs: str | None) -> str:
    """The map coordinates of `crs` with the heights of `height_crs`, which may be "ellipsoidal"."""
    if not height_crs:
        return crs
    plane = definition(horizontal(crs))
    if height_crs.lower() == ELLIPSOIDAL:
        return plane.to_3d().to_wkt()
    if part := vertical(height_crs):
        return CompoundCRS(f"{plane.name} + {part.name}", [plane, part]).to_wkt()
    if vertical_datum(height_crs) == ELLIPSOIDAL:
        return plane.to_3d().to_wkt()
    raise UserError(
        "bad_crs",
        "{crs} says nothing about heights. Give a vertical CRS such as EPSG:3855, or "
        "'ellipsoidal'.",
        crs=crs_name(height_crs),
    )


def metres_per_unit(crs: str) -> float:
    """Of map coordinates; 1 where they are degrees or there is no CRS."""
    return definition(crs).axis_info[0].unit_conversion_factor if is_projected(crs) else 1.0


def map_to_ground(crs: str, x: float, y: float) -> np.ndarray:
    """The symmetric 2 x 2 matrix that turns a step on the map at (x, y) into one on the ground."""
    if not is_projected(crs):
        return np.eye(2)
    steps = _STEP * np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
    lon, lat = _projection(crs)(x + steps[0], y + steps[1], inverse=True)
    geodesics: Any = definition(crs).get_geod()
    metres = geodesics.inv(lon[[0] * 3], lat[[0] * 3], lon[1:], lat[1:])[2]
    across, up, diagonal = (metres / (_STEP * metres_per_unit(crs))) ** 2
    shear = (diagonal - across - up) / 2
    if not across * up - shear**2 > 0:  # the place is off the map
        return np.eye(2)
    squares, axes = np.linalg.eigh([[across, shear], [shear, up]])
    return axes * np.sqrt(squares) @ axes.T


def is_stretched(matrix: np.ndarray) -> bool:
    return bool(np.abs(matrix - np.eye(2)).max() > _MOST_STRETCH)


def ground_metres(crs: str, bounds: Bounds) -> float:
    """As `metres_per_unit`, but true on the ground there if the projection is far from it."""
    matrix = map_to_ground(crs, *np.mean(bounds.corners(), axis=1))
    return metres_per_unit(crs) * (
        float(np.linalg.det(matrix)) ** 0.5 if is_stretched(matrix) else 1
    )


@lru_cache(maxsize=64)
def _projection(crs: str) -> Proj:
    return Proj(definition(horizontal(crs)))


def metres_per_height_unit(crs: str) -> float:
    """Of its vertical axis, or of its map coordinates if it has none."""
    axes = definition(crs).axis_info if crs else []
    heights = [axis for axis in axes if axis.direction == "up"]
    return heights[0].unit_conversion_factor if heights else metres_per_unit(crs)


def unit_name(metres: float) -> str:
    """A key of `METRES_PER`, or "" for any other unit."""
    return next((name for name, size in METRES_PER.items() if abs(size - metres) < _SAME_UNIT), "")


def height_unit_name(crs: str) -> str:
    return unit_name(metres_per_height_unit(crs))


def with_height_unit(crs: str, metres: float) -> str:
    """`crs` with its vertical CRS, if it has one, counted in another unit."""
    part = vertical(crs)
    if not part or abs(metres_per_height_unit(crs) - metres) < _SAME_UNIT:
        return crs
    # GeoTIFF keeps a vertical CRS only by its code, so a registered one is best.
    for entry in query_crs_info("EPSG", PJType.VERTICAL_CRS):
        code = f"EPSG:{entry.code}"
        is_sibling = entry.name.partition(" (")[0] == part.name.partition(" (")[0]
        if is_sibling and abs(metres_per_height_unit(code) - metres) < _SAME_UNIT:
            return with_heights(crs, code)
    whole = part.to_json_dict()
    plain = whole.get("source_crs", whole)
    name = _UNIT_NAMES.get(unit_name(metres), "unknown")
    unit = {"type": "LinearUnit", "name": name, "conversion_factor": metres}
    plain["coordinate_system"]["axis"][0]["unit"] = unit
    plain["name"] = f"{plain['name'].partition(' (')[0]} ({name})"
    plain.pop("id", None)
    return with_heights(crs, CRS.from_json_dict(whole).to_wkt())


def geographic(crs: str) -> str:
    """Longitude and latitude on the same body and datum."""
    return definition(horizontal(crs)).geodetic_crs.to_wkt()  # type: ignore[union-attr]


def utm_at(longitude: float, latitude: float) -> str:
    zone = int((longitude + 180) // 6) % 60 + 1
    return parse_crs(f"EPSG:{(32600 if latitude >= 0 else 32700) + zone}")


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Transformer:
    try:
        return Transformer.from_crs(horizontal(source), horizontal(target), always_xy=True)
    except ProjError as error:
        raise UserError(
            "bad_crs",
            "Coordinates in {source} cannot be converted to {target}. Check the CRS of both.",
            source=crs_name(source),
            target=crs_name(target),
        ) from error


def transform_xy(
    source: str, target: str, x: ArrayLike, y: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """NaN where a point has no place in `target`. Without both CRSs nothing moves."""
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if not (source and target) or same_horizontal(source, target):
        return x, y
    x, y = np.broadcast_arrays(x, y)
    x, y = _transformer(source, target).transform(x, y)
    is_placed = np.isfinite(x) & np.isfinite(y)
    return np.where(is_placed, x, np.nan), np.where(is_placed, y, np.nan)


def transform_bounds(source: str, target: str, bounds: Bounds) -> Bounds:
    """Empty if no part of the rectangle has a place in `target`."""
    left, bottom, right, top = bounds
    lattice = np.meshgrid(
        np.linspace(left, right, _BOUNDS_NODES), np.linspace(bottom, top, _BOUNDS_NODES)
    )
    x, y = transform_xy(source, target, *lattice)
    return Bounds(0, 0, 0, 0) if np.isnan(x).all() else Bounds.around(x, y)


def height_scale(crs: str) -> float:
    """Map units per height unit."""
    return metres_per_height_unit(crs) / metres_per_unit(crs)
