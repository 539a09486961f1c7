"""How good GPS, gimbal angles and control are, judged by their residuals.

Tags seldom state it, and a receiver that does is often hopeful.
"""

from typing import NamedTuple

import numpy as np

from ...core.statistics import NMAD_PER_MAD
from .anchors import Anchors

ROBUST_SIGMAS = 2.5  # a residual of this size counts half
CONSUMER_GPS_M = np.array([1.5, 1.5, 2.5])
SURVEYED_M = np.array([0.02, 0.02, 0.03])
_GIMBAL_NOISE = np.radians(0.5)
_GIMBAL_BIAS = np.radians(0.5)  # the same in every image, so it does not average out
_ASSUMPTION_WEIGHT = 2  # in residuals
_MOST_CORRELATION = 0.9


class Accuracy(NamedTuple):
    """Both broadcast against residuals (n, 3)."""

    weight: np.ndarray  # the inverse of a variance
    scale: np.ndarray  # of the Cauchy loss


def gps_accuracy(residuals: np.ndarray, anchors: Anchors) -> Accuracy:
    stated = anchors.gps_accuracy[np.isfinite(anchors.gps_accuracy[:, 0])]
    sigma = _sigmas(residuals, np.median(stated, axis=0) if len(stated) else CONSUMER_GPS_M)
    # GPS drifts, so fixes that follow each other repeat one error and are worth less.
    limit = ROBUST_SIGMAS * sigma
    series = _known(residuals[anchors.sequence]).clip(-limit, limit)
    variances = (series**2).sum(axis=0) + _ASSUMPTION_WEIGHT * sigma**2
    correlation = ((series[1:] * series[:-1]).sum(axis=0) / variances).clip(0, _MOST_CORRELATION)
    sigmas = np.fmax(anchors.gps_accuracy, sigma)
    return Accuracy((1 - correlation) / (1 + correlation) / sigmas**2, ROBUST_SIGMAS * sigmas)


def plumb_accuracy(residuals: np.ndarray) -> Accuracy:
    sigma = max(_sigmas(residuals, np.full(3, _GIMBAL_NOISE)))
    variance = sigma**2 + len(_known(residuals)) * _GIMBAL_BIAS**2
    return Accuracy(np.full(3, 1 / variance), np.full(3, ROBUST_SIGMAS * sigma))


def control_accuracy(residuals: np.ndarray) -> Accuracy:
    sigma = np.maximum(_sigmas(residuals, SURVEYED_M), SURVEYED_M)
    return Accuracy(sigma**-2, ROBUST_SIGMAS * sigma)


def _sigmas(residuals: np.ndarray, assumed: np.ndarray) -> np.ndarray:
    """Standard deviations of x, y and z, the first two alike. Near `assumed` if there are few."""
    sizes = np.abs(_known(residuals))
    if not len(sizes):
        return assumed
    level, upward = np.median(sizes[:, :2]), np.median(sizes[:, 2])
    found = NMAD_PER_MAD * np.array([level, level, upward])
    # Placing the block has absorbed about two residuals of each axis.
    redundancy = max(len(sizes) - 2, 0)
    squares = len(sizes) * found**2 + _ASSUMPTION_WEIGHT * assumed**2
    return np.sqrt(squares / (redundancy + _ASSUMPTION_WEIGHT))


def _known(residuals: np.ndarray) -> np.ndarray:
    return residuals[np.isfinite(residuals[:, 0])]
