"""Robust figures, and fair samples."""

import numpy as np

NMAD_PER_MAD = 1.4826  # makes it the standard deviation of a normal distribution


def median_and_nmad(values: np.ndarray) -> tuple[float, float]:
    median = float(np.median(values))
    return median, NMAD_PER_MAD * float(np.median(np.abs(values - median)))


def spread_out(points: np.ndarray, count: int, middle: np.ndarray | None = None) -> list[int]:
    """The indices of up to `count` points that lie far apart, starting from the middle."""
    chosen: list[int] = []
    middle = np.median(points, axis=0) if middle is None else middle
    distances = -np.linalg.norm(points - middle, axis=1)
    for _ in range(min(count, len(points))):
        chosen.append(int(distances.argmax()))
        to_last = np.linalg.norm(points - points[chosen[-1]], axis=1)
        distances = np.minimum(distances, to_last) if len(chosen) > 1 else to_last
        distances[chosen] = -1
    return chosen
