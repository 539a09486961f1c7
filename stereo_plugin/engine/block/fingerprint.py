"""A digest of everything that a block's results depend on."""

import ctypes
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from ..formats.library import RasterFile, gdal
from .block import Block
from .ortho_dem import HeightArray


def fingerprint(block: Block, *settings: Any) -> str:
    dem, options = block.ortho_dem, block.options
    facts = [
        settings,
        [options.ortho_height, options.earth_curvature],
        [block.imagery.value, block.crs, repr(block.cameras)],
        [raster_stamps(image.file) for image in block.images],
        _digest(dem.heights.tobytes())
        if isinstance(dem, HeightArray)
        else dem and raster_stamps(dem.file),
    ]
    return _digest(json.dumps(facts, default=repr).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def raster_stamps(raster: RasterFile) -> list[Any]:
    """Of the raster's file, its sidecars, and the files that a VRT refers to."""
    with raster.opened() as dataset:
        # QGIS rewrites .aux.xml with statistics, so that one is known by what it says.
        names = [name for name in dataset.GetFileList() or [] if not name.endswith(".aux.xml")]
        band = dataset.GetRasterBand(1)
        values = band.GetNoDataValue(), band.GetScale(), band.GetOffset()
        place = dataset.GetGeoTransform(), dataset.GetProjection(), dataset.GetMetadata("RPC")
    return [raster.source, values, place, [file_stamp(name) for name in sorted(names)]]


def file_stamp(name: str) -> Any:
    if not Path(name).is_file():
        remote = gdal.VSIStatL(name)
        return remote and (remote.size, remote.mtime)
    found = Path(name).stat()
    return found.st_size, found.st_mtime_ns, _change_time(Path(name))


def _change_time(path: Path) -> int:
    """The time that no program can set back. On Windows, `st_ctime` is that of creation."""
    if sys.platform == "win32" and path.is_file():
        import msvcrt

        basic_info = (ctypes.c_int64 * 5)()  # times of creation, access, write, change; attributes
        with path.open("rb") as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            query = ctypes.windll.kernel32.GetFileInformationByHandleEx
            query(handle, 0, basic_info, ctypes.sizeof(basic_info))
        return basic_info[3]
    return path.stat().st_ctime_ns
