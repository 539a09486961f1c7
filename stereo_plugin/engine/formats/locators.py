"""Finding an input raster again, from a record that names none of its folders.

A locator holds one byte of a hash for each folder of the path. That is enough to choose among the
subfolders of a folder, and too little to tell a name. A checksum then confirms the raster.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from ...protocol.messages import UserError
from .library import RasterFile
from .source_names import source_name

_WINDOWS_PER_SIDE, _WINDOW_CELLS = 8, 128  # what the checksum reads of a large raster
# A file within a GDAL dataset name, as in GPKG:a.gpkg:dem, NETCDF:"a.nc":z, /vsizip/a.zip/dem.tif.
_CONTAINERS = (
    re.compile(r'(\w{2,}:"?)([^"=@?]+\.\w+)("?:[\w /.-]+)'),
    re.compile(r"(/vsi(?:zip|tar|7z)/)([^=@?]+?\.(?:zip|tar|tgz|tar\.gz|7z))(/.+)", re.IGNORECASE),
    re.compile(r"(/vsigzip/)([^=@?]+)()"),
)


class Locator(NamedTuple):
    drive: str  # the Windows drive letter, if any
    folders: str  # two hexadecimal digits for each folder, from the root down
    file: str
    container: Sequence[str]  # the text before and after the file in a GDAL dataset name
    checksum: str | None  # None if the raster was not at hand

    @classmethod
    def of(cls, source: str, checksum: str | None) -> "Locator":
        matches = (pattern.fullmatch(source) for pattern in _CONTAINERS)
        before, file, after = next((each.groups() for each in matches if each), ("", source, ""))
        # Windows' rules read the paths of both systems.
        path = PureWindowsPath(file if PureWindowsPath(file).drive else os.path.abspath(file))  # noqa: PTH100
        drive = path.drive if path.drive.endswith(":") else ""
        folders = "".join(map(_digest, path.parts[1:-1]))
        return cls(drive, folders, source_name(file), (before, after), checksum)

    def find(self, near: Iterable[str]) -> str | None:
        """The raster's present source, searched from the folders that hold the files of `near`.

        The whole path is tried first, then ever shorter ends of it, so a project may have moved.
        """
        starts = [folder for file in near for folder in Path(os.path.abspath(file)).parents]  # noqa: PTH100
        starts += [Path(f"{self.drive}/")]
        ends = (self.folders[cut:] for cut in range(0, len(self.folders) + 1, 2))
        for end, start in product(ends, dict.fromkeys(starts)):
            for folder in _descend(start, end):
                source = str(folder / self.file).join(self.container)
                if (found := raster_checksum(source)) and self.checksum in (found, None):
                    return source
        return None


def raster_checksum(source: str) -> str | None:
    """Of the grid and a lattice of windows, so that overviews or compression do not change it.

    None if the raster cannot be read.
    """
    with suppress(UserError, OSError), RasterFile.at(source).opened() as dataset:
        size = dataset.RasterXSize, dataset.RasterYSize
        digest = hashlib.sha256(np.array([*size, *dataset.GetGeoTransform()], "<f4").tobytes())
        shape = [min(side, _WINDOW_CELLS) for side in size]
        corners = [
            np.linspace(0, side - cells, _WINDOWS_PER_SIDE, dtype=int).tolist()
            for side, cells in zip(size, shape, strict=True)
        ]
        for corner in sorted(set(product(*corners))):
            digest.update(dataset.GetRasterBand(1).ReadRaster(*corner, *shape))
        return digest.hexdigest()[:16]
    return None


def _descend(folder: Path, digests: str) -> Iterator[Path]:
    if not digests:
        yield folder
        return
    with suppress(OSError):  # a file, or a folder that may not be listed
        for child in sorted(folder.iterdir()):
            if _digest(child.name) == digests[:2]:
                yield from _descend(child, digests[2:])


def _digest(name: str) -> str:
    return hashlib.sha256(name.casefold().encode(errors="replace")).hexdigest()[:2]
