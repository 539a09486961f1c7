"""Rectified pairs of a real photograph draped over a relief, with exact disparities."""

import numpy as np
from scipy import ndimage

from .materials import log_uniform
from .pairs import StereoPair, visible_pixels
from .render import SUPERSAMPLING, binned
from .zbuffer import rasterise

_SPANS = 4.0, 70.0  # of the disparities in one pair, in pixels
_STEEPEST_TERRAIN = 0.2  # root mean square, in pixels of disparity per pixel
_NODE_PIXELS = 2  # between the nodes of the mesh
_BORDER = 48  # pixels of ground round the view; more than any point moves
_OTHER_DATE = 0.4  # share of the pairs whose views differ in light and colour


def draped_pair(
    seed: int, shape: tuple[int, int], photograph: np.ndarray, heights: np.ndarray | None = None
) -> StereoPair:
    """A random part of `photograph` [H,W,3], in 0..1, seen from two sides.

    `heights` [H,W] are its surface, in its own pixels. Without them it lies on fractal terrain.
    """
    rng = np.random.default_rng([3, seed])
    size = np.add(shape, 2 * _BORDER)
    # The ground is turned, scaled and moved at random, and mirrored at the photograph's edges.
    angle, scale = rng.uniform(0, 2 * np.pi), log_uniform(rng, 0.8, 2)
    turn = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre = rng.uniform(0, photograph.shape[:2])

    def sampled(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        places = np.stack([rows - shape[0] / 2, columns - shape[1] / 2], -1) @ turn + centre
        return ndimage.map_coordinates(
            values, np.moveaxis(places, -1, 0), np.float32, order=1, mode="mirror"
        )

    rows, columns = np.mgrid[: size[0] : _NODE_PIXELS, : size[1] : _NODE_PIXELS] - _BORDER
    if heights is None:
        relief = _fractal(rng, rows.shape)
        most = _STEEPEST_TERRAIN * _NODE_PIXELS / np.diff(relief).std()
    else:
        relief = ndimage.median_filter(sampled(heights, rows, columns) / scale, 3)
        most = rng.uniform(0.15, 0.6)  # base to height
    relief = (relief - relief.min()) * min(rng.uniform(*_SPANS) / (np.ptp(relief) + 1e-6), most)
    relief -= relief.max() / 2
    slopes = np.gradient(ndimage.gaussian_filter(relief, 0.7))

    across, along = rng.uniform(-0.1, 1.1), rng.normal(0, 0.3)
    along, change = np.clip(along, -1, 1), float(rng.random() < _OTHER_DATE)
    sun, colours = rng.normal(0, 0.5, 2), rng.normal(0, 0.7, 3)
    images, views = [], []
    for lean in (across, across - 1):
        nodes = np.stack([columns + lean * relief, rows + along * relief, relief], -1)
        triangles, step = _triangles(nodes), SUPERSAMPLING
        views.append(rasterise(triangles, shape))
        fine = triangles * [step, step, 1] + np.array([step - 1, step - 1, 0]) / 2
        disparity, _ = rasterise(fine, (shape[0] * step, shape[1] * step))
        y, x = (np.indices(disparity.shape) + 0.5) / step - 0.5
        y, x = y - along * disparity, x - lean * disparity
        mix = np.exp(colours + change * rng.normal(0, 1, 3))
        image = sampled(photograph @ (mix / mix.sum()).astype(np.float32), y, x)
        shading = np.tanh(np.tensordot(sun + change * rng.normal(0, 0.5, 2), slopes, 1))
        ground = (np.stack([y, x]) + _BORDER) / _NODE_PIXELS
        images.append(binned(image * (1 + 0.6 * ndimage.map_coordinates(shading, ground, order=1))))
    disparity, faces = map(np.stack, zip(*views, strict=True))
    images = np.clip(images, 0, 1).astype(np.float32)
    return StereoPair(images, disparity.astype(np.float32), visible_pixels(disparity, faces))


def _fractal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Hills, or ridges and valleys, sometimes broken by scarps."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))

    def noise(slope: float) -> np.ndarray:
        spectrum = np.fft.rfft2(rng.normal(size=shape)) / (frequency + 0.004) ** slope
        field = np.fft.irfft2(spectrum, shape)
        return (field - field.mean()) / field.std()

    ridges = rng.normal(0, 1) * np.abs(noise(2.8))
    scarps = max(rng.normal(0, 0.5), 0) * (noise(3) > 0.5)
    return noise(rng.uniform(1.9, 3)) + ridges + scarps


def _triangles(nodes: np.ndarray) -> np.ndarray:
    """[N,3,3]: two for each cell of the nodes [H,W,3]."""
    a, b, c, d = nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, :-1], nodes[1:, 1:]
    return np.stack([a, b, c, b, d, c], 2).reshape(-1, 3, 3)
