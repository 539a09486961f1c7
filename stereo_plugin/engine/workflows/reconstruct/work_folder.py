"""Finished tiles on disk, kept until the run ends, so that an interrupted run can go on."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ....protocol.events import Note, Report
from ....protocol.messages import Message, UserError
from ...formats.library import RasterFile, gdal
from ...matching.model_file import model_path
from ..survey.planning import Plan

VERSION = 1

_MANIFEST = "stereo_dsm_run.json"
_LOCK = "stereo_dsm_run.lock"
_PART = ".stereo-part"


def fingerprint(plan: Plan, **settings: Any) -> str:
    """A digest of everything that a tile depends on."""
    job, survey = plan.job, plan.survey
    rasters = [image.file for image in plan.images]
    rasters += [photo.dem.raster.file for photo in survey.photos[:1] if photo.dem]
    model = model_path(job.model)
    facts = [
        VERSION,
        settings,
        [job.ortho_height, job.earth_curvature, job.downscale, survey.kind.value, survey.crs],
        repr(survey.cameras),
        [photo.centre is None or photo.centre.tolist() for photo in survey.photos],
        [(pair.indices, pair.region.wkt) for pair in plan.pairs],
        [_stamps(raster) for raster in rasters],
        model and hashlib.sha256(model.read_bytes()).hexdigest(),
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


@contextmanager
def work_folder(folder: Path, digest: str, report: Report) -> Iterator[Path]:
    """Holds only tiles that belong to `digest`. It is removed on a clean exit."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout as error:
        raise UserError(
            "output_busy",
            "Another run is working in {folder}. Wait for it, or choose another scratch folder.",
            folder=folder,
        ) from error
    with lock:
        manifest, expected = folder / _MANIFEST, json.dumps({"version": VERSION, "inputs": digest})
        if not manifest.is_file() or manifest.read_bytes() != expected.encode():
            if manifest.is_file():
                report(Note(Message("The inputs have changed, so the run starts again.")))
            discard(folder)
            manifest.write_text(expected)
        yield folder
        discard(folder)
    with suppress(OSError):  # it may hold files that are not ours
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()


def discard(folder: Path) -> None:
    (folder / _MANIFEST).unlink(missing_ok=True)
    for file in folder.glob(f"*{_PART}*"):
        file.unlink()


def part_path(folder: Path, name: str) -> Path:
    return folder / f"{name}{_PART}.npz"


def is_finished(path: Path) -> bool:
    return zipfile.is_zipfile(path)


def save(path: Path, **arrays: Any) -> None:
    """Whole or not at all, even if two workers have the same task."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def restore(path: Path, *names: str) -> list[np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return [arrays[name] for name in names]
    except (zipfile.BadZipFile, FileNotFoundError, ValueError, KeyError, EOFError) as error:
        path.unlink(missing_ok=True)
        raise UserError(
            "tile_lost",
            "The tile {file} is damaged or gone. Give the same command again to redo it.",
            file=path,
        ) from error


def _stamps(raster: RasterFile) -> list[Any]:
    """Of the raster's file, its sidecars, and the files that a VRT refers to."""
    with raster.opened() as dataset:
        names = sorted(dataset.GetFileList() or [raster.source])
    stamps = []
    for name in names:
        if name.endswith(".aux.xml"):
            # QGIS rewrites it with statistics; what else it may hold is in the geometry.
            continue
        if Path(name).is_file():
            found = Path(name).stat()
            stamps.append([name, found.st_size, found.st_mtime_ns, found.st_ctime_ns])
        else:
            remote = gdal.VSIStatL(name)
            stamps.append([name, remote and [remote.size, remote.mtime]])
    with raster.opened() as dataset:
        geometry = dataset.GetGeoTransform(), dataset.GetProjection(), dataset.GetMetadata("RPC")
        band = dataset.GetRasterBand(1)
        return [stamps, geometry, band.GetNoDataValue(), band.GetScale(), band.GetOffset()]
