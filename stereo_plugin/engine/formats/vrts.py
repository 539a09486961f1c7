"""Which files of a folder are its images, when it holds VRTs and what they refer to."""

import re
from pathlib import Path

import shapely

from .library import RasterFile, gdal

_TARGET = re.compile(r'<DstRect xOff="(.+?)" yOff="(.+?)" xSize="(.+?)" ySize="(.+?)"')
_MOSAIC_OVERLAP = 1.2  # the sources' area over their union's; tiles of one image share only a rim


def one_file_per_image(files: list[Path]) -> list[Path]:
    """A VRT stands for the files that it reads, unless it is a mosaic of overlapping ones."""
    present, hidden = {file.resolve() for file in files}, set()
    for vrt in (file for file in files if file.suffix.lower() == ".vrt"):
        with RasterFile.at(vrt).opened() as dataset:
            sources = {Path(name).resolve() for name in dataset.GetFileList()} - {vrt.resolve()}
            hidden |= {vrt.resolve()} if sources & present and _is_mosaic(dataset) else sources
    return [file for file in files if file.resolve() not in hidden]


def _is_mosaic(dataset: gdal.Dataset) -> bool:
    sources = dataset.GetRasterBand(1).GetMetadata("vrt_sources") or {}
    targets = (map(float, each) for each in _TARGET.findall("".join(sources.values())))
    boxes = [shapely.box(x, y, x + width, y + height) for x, y, width, height in targets]
    return sum(box.area for box in boxes) > _MOSAIC_OVERLAP * shapely.union_all(boxes).area
