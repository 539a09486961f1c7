"""The CRS of a LAS file. laspy drops heights and user-defined projections held in GeoTIFF keys."""

import struct
from contextlib import suppress
from uuid import uuid4

from laspy import LasHeader
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from ....protocol.messages import UserError
from ..crs import ELLIPSOIDAL, METRES_PER, parse_crs, vertical, vertical_datum, with_heights
from ..library import gdal, osr, wkt_of
from ..source_names import without_grid_folders

_VERTICAL_CRS, _VERTICAL_DATUM, _VERTICAL_UNIT = 4096, 4098, 4099
_UNITS = {9001: METRES_PER["m"], 9002: METRES_PER["ft"], 9003: METRES_PER["us-ft"]}
# GeoTIFF 1.0 named a height system by its ellipsoid or datum, and many writers still do.
_ELLIPSOIDS = range(5001, 5034)
_CRS_OF_DATUM = {5101: 5701, 5102: 5702, 5103: 5703, 5105: 5705, 5109: 5709}
_ASCII, _SHORT, _LONG, _DOUBLE = 2, 3, 4, 12
_GEO_TAGS = {34735: (_SHORT, 2), 34736: (_DOUBLE, 8), 34737: (_ASCII, 1)}


def las_crs(header: LasHeader) -> tuple[str, float | None]:
    """The CRS, "" if there is none; and metres per height unit where a key states that."""
    records = [*header.vlrs, *(header.evlrs or [])]
    texts = [each.string for each in records if isinstance(each, WktCoordinateSystemVlr)]
    crs = next(filter(None, map(_parsed, texts)), "")
    if vertical_datum(crs) or vertical(crs):
        return crs, None
    directories = [each for each in records if isinstance(each, GeoKeyDirectoryVlr)]
    if not directories:
        return crs, None
    keys = {key.id: key.value_offset for key in directories[0].geo_keys}
    crs = crs or _horizontal_crs(directories[0], records)
    heights = _height_crs(keys.get(_VERTICAL_CRS, 0)) or _height_crs(keys.get(_VERTICAL_DATUM, 0))
    unit = _UNITS.get(keys.get(_VERTICAL_UNIT, 0))
    return with_heights(crs, heights) if crs else "", unit


def set_las_crs(header: LasHeader, crs: str) -> None:
    """LAS 1.4 prescribes WKT 1, but laspy would write WKT 2, which many readers refuse."""
    options = ["FORMAT=WKT1_GDAL", "ALLOW_ELLIPSOIDAL_HEIGHT_AS_VERTICAL_CRS=YES"]
    text = without_grid_folders(parse_crs(crs))
    with suppress(RuntimeError), gdal.quiet_errors():  # a few projections exist only in WKT 2
        text = osr.SpatialReference(text).ExportToWkt(options)
    header.vlrs.append(WktCoordinateSystemVlr(text))
    header.global_encoding.wkt = True


def _parsed(text: str) -> str:
    try:
        return parse_crs(text.strip("\0")) if text.strip("\0 ") else ""
    except UserError:
        return ""  # the analyst is then asked for the CRS


def _height_crs(code: int) -> str | None:
    if code in _ELLIPSOIDS:
        return ELLIPSOIDAL
    crs = _parsed(f"EPSG:{_CRS_OF_DATUM.get(code, code)}")
    return crs if vertical_datum(crs) else None


def _horizontal_crs(directory: GeoKeyDirectoryVlr, records: list) -> str:
    """GDAL knows every projection in GeoTIFF keys, so it is shown them in a one-pixel TIFF."""
    payloads = {
        each.record_id: each.record_data_bytes()
        for each in records
        if each.user_id == "LASF_Projection" and each.record_id in _GEO_TAGS
    }
    keys = [bytes(key) for key in directory.geo_keys if 0 < key.id < _VERTICAL_CRS]
    payloads[34735] = struct.pack("<4H", 1, 1, 0, len(keys)) + b"".join(keys)
    name = f"/vsimem/{uuid4().hex}.tif"
    gdal.FileFromMemBuffer(name, _one_pixel_tiff(payloads))
    try:
        with gdal.quiet_errors():
            return wkt_of(gdal.Open(name).GetSpatialRef())
    except RuntimeError:
        return ""
    finally:
        gdal.Unlink(name)


def _one_pixel_tiff(payloads: dict[int, bytes]) -> bytes:
    # Width, height, bits, black is zero, the pixel's place and its size.
    entries = [(256, 1), (257, 1), (258, 8), (262, 1), (273, 0), (279, 1)]
    table = [struct.pack("<HHII", tag, _LONG, 1, value) for tag, value in entries]
    data = b""
    for tag, payload in sorted(payloads.items()):
        kind, size = _GEO_TAGS[tag]
        padded = payload + bytes(8 - len(payload) % 8)
        count = (len(padded) if kind == _ASCII else len(payload)) // size
        table.append(struct.pack("<HHII", tag, kind, count, 8 + len(data)))
        data += padded
    start = struct.pack("<2sHI", b"II", 42, 8 + len(data))
    return start + data + struct.pack("<H", len(table)) + b"".join(table) + bytes(4)
