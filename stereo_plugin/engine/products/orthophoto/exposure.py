"""Gains that make the images agree where they overlap.

Each image and band gets a gain whose logarithm is quadratic across the image, which covers
exposure, white balance, vignetting and the brighter side away from the sun.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ...formats.images import Image

_PRIORS = np.full(6, 2e-3)  # on each term, per sample of its image
_USUAL_MISFIT = 0.05  # of the logarithms; a larger one is a wall, a car or a glint
_ROUNDS = 4


class Samples(NamedTuple):
    """What one image shows at some places of a lattice that all images share."""

    places: np.ndarray  # their numbers
    terms: np.ndarray
    values: np.ndarray  # (n, bands), positive


def terms_at(image: Image, pixels: np.ndarray) -> np.ndarray:
    """(n, 6). Times an image's coefficients, they give the logarithm of its gains."""
    x, y = (2 * (pixels + 0.5) / (image.width, image.height) - 1).T
    return np.column_stack([np.ones_like(x), x, y, x * y, x * x - 1 / 3, y * y - 1 / 3])


def fit_gains(images: list[Samples]) -> np.ndarray:
    """The coefficients (image, term, band). The block keeps its mean brightness and colour."""
    _, places = np.unique(np.concatenate([each.places for each in images]), return_inverse=True)
    logs = np.log(np.concatenate([each.values for each in images], dtype=float))
    if not len(places):
        return np.zeros((len(images), len(_PRIORS), logs.shape[1]))
    design = sparse.csr_array(sparse.block_diag([each.terms for each in images]))
    at_place = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
    priors = sparse.diags(np.concatenate([_PRIORS * (len(each.places) + 1) for each in images]))
    weights = np.ones(len(places))
    for _ in range(_ROUNDS):
        # Each place's true brightness is eliminated, as the weighted mean of its samples.
        means = sparse.diags(1 / (at_place @ weights)) @ at_place @ sparse.diags(weights)
        weighted = design.T @ sparse.diags(weights)
        normal = weighted @ design - (weighted @ at_place.T) @ (means @ design) + priors
        gains = splu(sparse.csc_matrix(normal)).solve(weighted @ ((means @ logs)[places] - logs))
        balanced = logs + design @ gains
        misfits = np.abs(balanced - (means @ balanced)[places]).mean(axis=1)
        weights = 1 / (1 + (misfits / _USUAL_MISFIT) ** 2)
    return gains.reshape(len(images), len(_PRIORS), -1)
