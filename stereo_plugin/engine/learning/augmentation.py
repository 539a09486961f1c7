"""Random augmentation of one image: optics, haze, noise, shadows, water, y-parallax and nodata."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

_BLURRED, _UNEVENLY_LIT, _COMPRESSED = 0.4, 0.5, 0.2  # shares of the images at full strength
_WAVE_CONTRASTS = 0.008, 0.08  # standard deviations of grey


def degraded(image: np.ndarray, rng: np.random.Generator, strength: float = 1) -> np.ndarray:
    """A grey image in 0..1 with other exposure, blur, noise and compression. No pixel moves."""
    if rng.random() < _BLURRED * strength:
        image = ndimage.gaussian_filter(image, rng.uniform(0.2, 0.4 + 0.7 * strength, 2))
    image = np.maximum(image, 0) ** np.float32(np.exp(rng.normal(0, 0.2 * strength)))
    if rng.random() < _UNEVENLY_LIT * strength:
        image = image * np.exp(0.25 * smooth_field(image.shape, rng, int(rng.integers(2, 9))))
    haze = np.float32(rng.uniform(0, 0.2 * strength))
    image = image * np.float32(np.exp(rng.normal(0, 0.2 * strength))) * (1 - haze) + haze / 2
    noise = 0.002 + 0.012 * strength * rng.random() ** 2
    image = image + np.float32(noise) * rng.standard_normal(image.shape, np.float32)
    levels = np.clip(image * 255 + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < _COMPRESSED * strength:
        file = io.BytesIO()
        Image.fromarray(levels).save(file, "JPEG", quality=int(rng.integers(55, 96)))
        levels = np.asarray(Image.open(file))
    return levels / np.float32(255)


def shadowed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A grey image in 0..1 with ragged shadows cast on it."""
    outline = smooth_field(image.shape, rng, int(rng.integers(3, 8)))
    outline = outline + 0.25 * smooth_field(image.shape, rng, 24)
    shade = np.clip((outline - rng.uniform(-0.5, 0.8)) * rng.uniform(5, 30), 0, 1)
    return image * (1 - shade * np.float32(rng.uniform(0.3, 0.8)))


def flooded(
    images: np.ndarray, disparity: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Both views [2,H,W] with a lake whose waves differ between them, and the lake's masks."""
    shape = images.shape[1:]
    lake = smooth_field(shape, rng, 4) + 0.15 * smooth_field(shape, rng, 16) > rng.uniform(0, 1)
    partners = (np.arange(shape[1]) + np.nan_to_num(disparity[1])).round().clip(0, shape[1] - 1)
    lakes = np.stack([lake, np.take_along_axis(lake, partners.astype(int), 1)])
    noise = rng.standard_normal(images.shape, np.float32)
    waves = ndimage.gaussian_filter(noise, (0, *rng.uniform(0.5, 3, 2)))
    waves *= np.exp(rng.uniform(*np.log(_WAVE_CONTRASTS))) / waves.std()
    return np.where(lakes, images.mean() * rng.uniform(0.3, 1.2) + waves, images), lakes


def with_y_parallax(image: np.ndarray, rng: np.random.Generator, most: float) -> np.ndarray:
    """The image moved up or down by a smooth field of at most `most` <= 1 pixels."""
    shift = most * np.clip(rng.uniform(-1, 1) + 0.3 * smooth_field(image.shape, rng, 2), -1, 1)
    padded = np.pad(image, ((1, 1), (0, 0)), "edge")
    above, below = padded[:-2], padded[2:]
    return image + shift * (below - above) / 2 + shift**2 * ((below + above) / 2 - image)


def smooth_field(shape: tuple[int, ...], rng: np.random.Generator, knots: int) -> np.ndarray:
    """Standard normal values at `knots` x `knots` points, interpolated to `shape`."""
    values = Image.fromarray(rng.standard_normal((knots, knots), np.float32))
    return np.asarray(values.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def nodata_corner(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A mask of what lies beyond a slanted border, as at the edge of an orthophoto."""
    angle = rng.uniform(0, 2 * np.pi)
    rows, columns = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]  # type: ignore[misc]
    return rows * np.sin(angle) + columns * np.cos(angle) > rng.uniform(0.5, 1)
