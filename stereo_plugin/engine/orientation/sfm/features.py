"""SIFT features, found by pycolmap in the pixels that GDAL reads."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....protocol.events import Progress, Report
from ....protocol.messages import Message, UserError
from ...core.threads import USEFUL_CORES, in_threads
from ...formats.images import Image
from ...formats.library import gdal, gdal_array
from .cells import cell_of, rank_within
from .colmap import pycolmap

_MOST_FEATURES = 4000
_CELLS_PER_SIDE = 8
_PEAK_THRESHOLD = 0.004  # of the stretched grey levels; low enough for bare fields
_STRETCH_PERCENTILES = (0.5, 99.5)
_BATCH = 4 * USEFUL_CORES


@dataclass(frozen=True, eq=False)
class Features:
    pixels: np.ndarray  # (n, 2), working pixels
    angles: np.ndarray  # (n,), radians
    descriptors: np.ndarray  # (n, 128) uint8, each 512 long


NO_FEATURES = Features(np.zeros((0, 2)), np.zeros(0), np.zeros((0, 128), np.uint8))


def extract_features(
    images: Sequence[Image], sizes: Sequence[tuple[int, int]], report: Report
) -> tuple[list[Features], dict[int, Message]]:
    """Each image's features at its working size, and why some images could not be read."""
    features: list[Features] = []
    unreadable = {}

    def read(index: int) -> np.ndarray | None:
        try:
            return _working_grey(images[index], sizes[index])
        except UserError as error:
            unreadable[index] = error.message
            return None

    for start in range(0, len(images), _BATCH):
        report(Progress(Message("Finding features"), start, len(images)))
        features += _sift(list(in_threads(read, range(len(images))[start : start + _BATCH])))
    return features, unreadable


def _working_grey(image: Image, size: tuple[int, int]) -> np.ndarray:
    """Uint8 (row, col), stretched to the full range."""
    downscale = max(image.width // size[0], 1)
    while image.width % downscale or image.height % downscale:  # a remainder would be cut off
        downscale -= 1
    grey = image.read_grey(downscale=downscale)
    sample = grey[::4, ::4][np.isfinite(grey[::4, ::4])]
    dark, bright = np.percentile(sample, _STRETCH_PERCENTILES) if sample.size else (0, 0)
    grey = np.nan_to_num((grey - np.float32(dark)) * np.float32(255 / (bright - dark or 1)))
    resampled = gdal_array.OpenArray(grey).ReadAsArray(
        buf_xsize=size[0], buf_ysize=size[1], resample_alg=gdal.GRIORA_Cubic
    )
    return resampled.round().clip(0, 255).astype(np.uint8)


def _sift(greys: list[np.ndarray | None]) -> list[Features]:
    """By way of files, because pycolmap uses several cores only for those."""
    options = pycolmap.FeatureExtractionOptions(num_threads=USEFUL_CORES)
    options.sift.first_octave = 0
    options.sift.peak_threshold = _PEAK_THRESHOLD
    options.sift.max_num_orientations = 1
    options.sift.max_num_features = _MOST_FEATURES
    features = [NO_FEATURES] * len(greys)
    with tempfile.TemporaryDirectory(prefix="stereo-dsm-") as scratch:
        folder, database_path = Path(scratch, "images"), Path(scratch, "features.db")
        folder.mkdir()
        for index, grey in enumerate(greys):
            if grey is not None:
                header = f"P5 {grey.shape[1]} {grey.shape[0]} 255\n".encode()
                (folder / f"{index}.pgm").write_bytes(header + grey.tobytes())
        pycolmap.extract_features(
            database_path, folder, extraction_options=options, device=pycolmap.Device.cpu
        )
        with pycolmap.Database.open(database_path) as database:
            for entry in database.read_all_images():
                keypoints = database.read_keypoints(entry.image_id)
                if len(keypoints):
                    descriptors = np.array(database.read_descriptors(entry.image_id).data)
                    features[int(Path(entry.name).stem)] = _spread(keypoints, descriptors)
    return features


def _spread(keypoints: np.ndarray, descriptors: np.ndarray) -> Features:
    """The largest features of each part of the image, so that trees do not take them all."""
    pixels = keypoints[:, :2].astype(np.float64) - 0.5  # COLMAP's first centre is (0.5, 0.5)
    cosine, sine = keypoints[:, 2], keypoints[:, 4]  # each times the feature's scale
    cells = cell_of(pixels, pixels.max(axis=0) + 1, _CELLS_PER_SIDE)
    ranks = rank_within(cells, -np.hypot(cosine, sine))
    kept = np.argsort(ranks, kind="stable")[:_MOST_FEATURES]
    return Features(pixels[kept], np.arctan2(sine, cosine)[kept], descriptors[kept])
