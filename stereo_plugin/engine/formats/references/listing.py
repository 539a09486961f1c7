"""From what the analyst names to one reader per distinct file."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np

from ....protocol.messages import UserError
from ....protocol.references import ReferenceSource
from ..library import gdal, reading
from ..source_names import source_name
from .las import LasReader
from .layer import LayerReader
from .raster import RasterReader
from .reader import Reader
from .text import TextReader

_CLOUDS = (".las", ".laz")
_TEXT = (".xyz", ".csv", ".txt", ".tsv", ".pts", ".dat")
# A folder of clouds often holds rasters and notes too, so only its first kind counts.
_KINDS_IN_FOLDER = (_CLOUDS, (".xyz",), (".tif", ".tiff", ".asc"))


def open_readers(sources: Iterable[str]) -> tuple[list[Reader], list[str]]:
    """The readers, and the files left out because they repeat another."""
    files = [file for text in sources for file in _files_of(ReferenceSource.parse(text))]
    # Originals first: the COPC copy that QGIS leaves beside a tile may be stale or cut short.
    files.sort(key=lambda file: file.path.lower().endswith(".copc.laz"))
    chosen: dict[tuple, ReferenceSource] = {}
    repeats = []
    for file in files:
        first = chosen.setdefault(_identity(file), file)
        if replace(first, path="", name="") != replace(file, path="", name=""):
            raise UserError(
                "reference_twice",
                "{file} is given twice, with different filters, offsets or CRSs. Give it once.",
                file=file.path,
            )
        if first is not file:
            repeats.append(file.path)

    readers: list[Reader] = []
    clouds_by_count: dict[int, list[LasReader]] = defaultdict(list)
    for reader in map(_reader, chosen.values()):
        if isinstance(reader, LasReader) and reader.header.point_count:
            alike = clouds_by_count[reader.header.point_count]
            if any(_is_copy(reader, other) for other in alike):
                repeats.append(reader.source.path)
                continue
            alike.append(reader)
        readers.append(reader)
    return readers, repeats


def _files_of(source: ReferenceSource) -> list[ReferenceSource]:
    path = Path(source.path)
    if path.is_dir() and path.suffix.lower() != ".gdb":
        files = _tiles_in_folder(path)
    elif path.suffix.lower() == ".vpc":
        files = _tiles_in_virtual_cloud(path)
    else:
        return [source]
    if not files:
        raise UserError(
            "no_reference",
            "{file} holds no tiles. Choose the folder or list that has the LAS, LAZ, XYZ or "
            "GeoTIFF files directly in it.",
            file=path,
        )
    return [replace(source, path=str(file)) for file in files]


def _tiles_in_folder(folder: Path) -> list[Path]:
    # The overview of a virtual point cloud is a thinned copy of its tiles.
    files = [
        file
        for file in sorted(folder.iterdir())
        if not file.name.startswith(".") and not file.name.endswith("-overview.copc.laz")
    ]
    kinds = ([file for file in files if file.suffix.lower() in kind] for kind in _KINDS_IN_FOLDER)
    return next(filter(None, kinds), [])


def _tiles_in_virtual_cloud(path: Path) -> list[Path]:
    try:
        listed = [tile["assets"] for tile in json.loads(path.read_bytes())["features"]]
        links = [(assets.get("data") or next(iter(assets.values())))["href"] for assets in listed]
        local = [url2pathname(urlparse(h).path) if h.startswith("file:") else h for h in links]
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        raise UserError(
            "unreadable",
            "{file} is not a virtual point cloud, or is cut short. Build it again.",
            file=path,
        ) from error
    if remote := [link for link in local if "://" in link]:
        raise UserError(
            "remote_reference",
            "{file} lists {link}, which is not a local file. Download the tiles first.",
            file=path,
            link=remote[0],
        )
    return [path.parent / link for link in local]


def _identity(source: ReferenceSource) -> tuple:
    """The same for tile.las, tile.laz and tile.copc.laz of one folder."""
    path = Path(source.path)
    if path.suffix.lower() in _CLOUDS:
        return path.parent.resolve(), path.stem.removesuffix(".copc")
    return path.resolve(), source.layer, source.subset


def _is_copy(reader: LasReader, other: LasReader) -> bool:
    # Headers alone do not settle it: tiles cut from one cloud may all carry its bounds.
    return reader.claims_same_points(other) and np.allclose(
        reader.centroid, other.centroid, rtol=0, atol=0.01
    )


def _reader(source: ReferenceSource) -> Reader:
    suffix = Path(source.path).suffix.lower()
    if suffix in (*_CLOUDS, *_TEXT) and not Path(source.path).is_file():
        raise UserError("missing_file", "{file} does not exist. Check the path.", file=source.path)
    if suffix in _CLOUDS:
        return LasReader(source)
    if suffix not in _TEXT:
        with reading(source.path):
            dataset = gdal.OpenEx(source.path, gdal.OF_VERBOSE_ERROR)
        if source.layer or not dataset.RasterCount:
            return LayerReader(source)
    if source.subset:
        raise UserError(
            "bad_filter",
            "A filter cannot be applied to {file}. Save the filtered layer, and use that.",
            file=source.path,
        )
    return TextReader(source) if suffix in _TEXT else RasterReader(source)


def reference_title(source: ReferenceSource) -> str:
    """What a result calls the reference. A folder goes by its first tile, not by its own name."""
    if source.name or not Path(source.path).is_dir():
        return source.name or source_name(source.path)
    first, *others = _files_of(source)
    return source_name(first.path) + ", …" * bool(others)
