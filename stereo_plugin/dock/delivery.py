"""Sorts the files and folders that were dropped: images, cameras, height models and control."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from qgis.core import Qgis, QgsDataProvider, QgsProviderRegistry

from ..protocol.suffixes import IMAGE_SUFFIXES
from .session import RESULTS_FOLDER

_CLOUD_SUFFIXES = (".las", ".laz")
_CAMERA_SUFFIXES = (".csv", ".txt", ".opk", ".json", ".xml", ".gpkg")
_INTERIOR_SUFFIXES = (".yaml", ".yml")
_HEIGHT_SUFFIXES = (".tif", ".tiff", ".img", ".vrt")
_HEIGHT_TYPES = (Qgis.DataType.Float32, Qgis.DataType.Float64, Qgis.DataType.Int16)
_SEARCHED_BYTES = 1 << 20


@dataclass
class Delivery:
    images: list[Path] = field(default_factory=list)  # files, and folders of nothing but images
    other_images: list[Path] = field(default_factory=list)  # as frames beside their orthophotos
    cameras: list[Path] = field(default_factory=list)
    interiors: list[Path] = field(default_factory=list)
    control: list[Path] = field(default_factory=list)
    heights: list[Path] = field(default_factory=list)
    clouds: list[Path] = field(default_factory=list)


def sort_delivery(paths: Iterable[Path]) -> Delivery:
    """What is not recognised counts as an image, so that the check says what is wrong with it."""
    delivery, files = Delivery(), []
    for path in paths:
        if path.is_dir():
            _add_folder(delivery, path)
        else:
            files.append(path)
    delivery.control += filter(_is_control, files)
    tables = [file for file in _ending_in(_CAMERA_SUFFIXES, files) if not _is_control(file)]
    delivery.cameras = tables or delivery.cameras
    delivery.interiors += _ending_in(_INTERIOR_SUFFIXES, files)
    delivery.clouds += point_clouds(files)
    known = {*_CAMERA_SUFFIXES, *_INTERIOR_SUFFIXES, *_CLOUD_SUFFIXES, ".prj"}
    rasters = [file for file in files if file.suffix.lower() not in known]
    heights = _height_models(rasters)
    if len(heights) == len(rasters) > 1 and not delivery.images:
        heights = []
    delivery.heights += heights
    delivery.images += [raster for raster in rasters if raster not in heights]
    return delivery


def point_clouds(files: Iterable[Path]) -> list[Path]:
    """Without the indexed copy that QGIS leaves beside each cloud it has shown."""
    clouds = _ending_in(_CLOUD_SUFFIXES, files)
    copies = {cloud.with_suffix(".copc.laz") for cloud in clouds}
    return [cloud for cloud in clouds if cloud not in copies]


def _add_folder(delivery: Delivery, top: Path) -> None:
    """Its images may lie one level down."""
    entries = _entries(top)
    folders = [each for each in entries if each.is_dir() and each.name != RESULTS_FOLDER]
    files = {top: entries} | {folder: _entries(folder) for folder in folders}
    rasters = {folder: _ending_in(IMAGE_SUFFIXES, own) for folder, own in files.items()}
    heights = [each for own in rasters.values() for each in _height_models(own)]
    photographs = {folder: [r for r in own if r not in heights] for folder, own in rasters.items()}
    sets = {folder: own for folder, own in photographs.items() if len(own) > 1}
    if not sets:  # orthophotos may hold floats too
        sets, heights = {top: rasters[top]}, []
    chosen = [top] if top in sets else _alike_to_largest(sets)
    for folder, images in sets.items():
        picks = [folder] if images == rasters[folder] else images
        (delivery.images if folder in chosen else delivery.other_images).extend(picks)

    beside = [file for own in files.values() for file in own]
    images = [image for folder in chosen for image in sets[folder]]
    delivery.heights += heights
    delivery.control += filter(_is_control, beside)
    delivery.cameras += _camera_files([file for file in beside if not _is_control(file)], images)
    delivery.clouds += point_clouds(beside)
    if not any(map(_is_orthophoto, images)):
        delivery.interiors += _ending_in(_INTERIOR_SUFFIXES, beside)


def _alike_to_largest(sets: dict[Path, list[Path]]) -> list[Path]:
    """A camera spreads one flight over several folders. Orthophotos go before their frames."""
    kinds = {each: (_is_orthophoto(own[0]), own[0].suffix.lower()) for each, own in sets.items()}
    largest = max(sets, key=lambda folder: (len(sets[folder]), kinds[folder]))
    return [folder for folder in sets if kinds[folder] == kinds[largest]]


def _camera_files(files: list[Path], images: list[Path]) -> list[Path]:
    """The tables that name several of the images, as no sidecar or read-me does."""
    names = {re.sub(r"[\W_]*ortho\w*$", "", image.stem.lower()).encode() for image in images}
    tables = []
    for table in _ending_in(_CAMERA_SUFFIXES, files):
        if table.name.partition(".")[0].lower().encode() in names:
            continue
        with suppress(OSError), table.open("rb") as file:
            words = set(re.split(rb"""[\s,;"'<>/\\.]+""", file.read(_SEARCHED_BYTES).lower()))
            if len(words & {name.partition(b".")[0] for name in names}) > 1:
                tables.append(table)
    return tables


def _height_models(rasters: list[Path]) -> list[Path]:
    """Of files that differ only in their numbers, one is opened: there may be thousands."""
    series: dict[str, list[Path]] = {}
    for raster in _ending_in(_HEIGHT_SUFFIXES, rasters):
        series.setdefault(re.sub(r"\d+", "", raster.name), []).append(raster)
    return [raster for own in series.values() if _holds_heights(own[0]) for raster in own]


def _holds_heights(raster: Path) -> bool:
    options = QgsDataProvider.ProviderOptions()
    provider = QgsProviderRegistry.instance().createProvider("gdal", str(raster), options)
    return provider.isValid() and provider.sourceDataType(1) in _HEIGHT_TYPES


def _is_control(file: Path) -> bool:
    return "gcp" in file.stem.lower() and file.suffix.lower() == ".txt"


def _is_orthophoto(image: Path) -> bool:
    return "ortho" in f"{image.parent.name}/{image.name}".lower()


def _ending_in(suffixes: Collection[str], files: Iterable[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))
