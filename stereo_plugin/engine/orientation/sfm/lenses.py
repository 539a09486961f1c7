"""Which images share a lens, and the size at which they are searched for tie points.

Every stage works in these *working pixels*, so resized copies calibrate one lens together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.cameras import Interior
from ...formats.images import Image
from .colmap import pycolmap

_LONGEST_SIDE = 1600
_MOST_ENLARGEMENT = 2  # lets SIFT find the finest detail of a small image


@dataclass(frozen=True)
class WorkingLens:
    size: tuple[int, int]  # width and height in working pixels
    stated: Interior  # in working pixels


def group_lenses(
    images: Sequence[Image], interiors: Sequence[Interior], cameras: Sequence[str]
) -> tuple[list[WorkingLens], np.ndarray]:
    """The lenses, and the index of each image's. `cameras` tells camera bodies apart."""
    groups: dict[tuple[str, float, float], list[int]] = {}
    for index, (image, interior) in enumerate(zip(images, interiors, strict=True)):
        shape, angle = image.width / image.height, interior.focal_px / image.width
        groups.setdefault((cameras[index], round(shape, 2), round(angle, 3)), []).append(index)
    lenses: list[WorkingLens] = []
    lens_of = np.zeros(len(images), int)
    for members in groups.values():
        largest = max(members, key=lambda index: images[index].width)
        width, height = images[largest].width, images[largest].height
        scale = min(_LONGEST_SIDE / max(width, height), _MOST_ENLARGEMENT)
        size = round(width * scale), round(height * scale)
        lens_of[members] = len(lenses)
        lenses.append(WorkingLens(size, resized(interiors[largest], (width, height), size)))
    return lenses, lens_of


def resized(interior: Interior, size: tuple[int, int], new_size: tuple[int, int]) -> Interior:
    across, down = np.divide(new_size, size).tolist()
    cx, cy = resized_pixels(np.array([interior.cx_px, interior.cy_px]), size, new_size).tolist()
    focal, aspect = interior.focal_px * across, interior.aspect * down / across
    return replace(interior, focal_px=focal, cx_px=cx, cy_px=cy, aspect=aspect)


def resized_pixels(
    pixels: np.ndarray, size: tuple[int, int], new_size: tuple[int, int]
) -> np.ndarray:
    return (pixels + 0.5) * np.divide(new_size, size) - 0.5


def undistorted(interior: Interior, pixels: np.ndarray) -> np.ndarray:
    """Pixels (n, 2) as right and down from the optical axis, in focal lengths; NaN if none fits."""
    focal = [interior.focal_px, interior.focal_px * interior.aspect]
    parameters = [*focal, interior.cx_px, interior.cy_px, *interior.distortion, 0, 0, 0]
    camera = pycolmap.Camera(model="FULL_OPENCV", params=parameters)
    return np.asarray(camera.cam_from_img(pixels.reshape(-1, 2)))


def pinhole(lens: WorkingLens) -> pycolmap.Camera:
    """A camera for `pinhole_pixels`, with one coefficient for what distortion is left."""
    width, height = lens.size
    parameters = [lens.stated.focal_px, width / 2, height / 2, 0]
    camera = pycolmap.Camera(model="SIMPLE_RADIAL", width=width, height=height, params=parameters)
    camera.has_prior_focal_length = True
    return camera


def pinhole_pixels(lens: WorkingLens, pixels: np.ndarray) -> np.ndarray:
    """Working pixels without the stated distortion, around the middle of the image."""
    ideal = np.nan_to_num(undistorted(lens.stated, pixels))
    return ideal * lens.stated.focal_px + np.divide(lens.size, 2)
