"""A digest of everything that a block's results depend on."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from ..formats.library import RasterFile, gdal
from .block import Block
from .ortho_dem import HeightArray


def fingerprint(block: Block, *settings: Any) -> str:
    dem, options = block.ortho_dem, block.options
    facts = [
        settings,
        [options.ortho_height, options.earth_curvature, options.downscale],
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
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns
