"""The adjustment of the placed block, in rounds that reject wrong tie points and images."""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ....protocol.events import Progress, Report
from ....protocol.messages import Message
from .adjustment import adjust, cost_of, focal_uncertainty
from .anchors import Anchors
from .bundle import Bundle
from .matches import LEAST_MATCHES
from .placement import refit
from .priors import Priors
from .soundness import block_warnings, focal_warnings
from .tracks import ImagePoints
from .triangulation import agreeing_marks, fitting, triangulated

# For each round, the largest error of a tie point: so many standard deviations, but no fewer pixels
# than this. The first is wide, since GPS alone leaves two pieces metres apart.
_TOLERANCES = ((10, 150.0), (10, 8.0), (4, 2.0), (3, 1.5))
# Tie points share systematic errors, so they are given less weight than their scatter suggests.
_SIGMA_PER_MEDIAN_ERROR = 2.5
_LEAST_SIGMA_PX = 0.2
_MOST_MEDIAN_ERROR_PX = 4.0  # of an image; dense matching needs better
_INSIGNIFICANT_COST = 6.6  # chi-squared of one degree of freedom, at 99%
_JUDGING_ROUND = 2  # before it, images may still be on their way to their places


@dataclass(frozen=True, eq=False)
class AdjustedBlock:
    bundle: Bundle
    ties: ImagePoints  # those that it rests on
    dropped: dict[int, Message]  # images that no frame camera fits
    warnings: list[Message]


def adjust_block(
    block: Bundle,
    ties: ImagePoints,
    marks: ImagePoints,
    anchors: Anchors,
    stated_lenses: np.ndarray,
    report: Report,
) -> AdjustedBlock:
    """Adjusts in rounds, each of which weighs the observations by their last residuals."""
    marks = marks[np.isfinite(anchors.control[marks.point, 0])]  # check points take no part
    dropped: dict[int, Message] = {}
    for done, (sigmas, least_px) in enumerate(_TOLERANCES):
        marked = agreeing_marks(block, marks)
        block = _with_missing_points(block, ties + marked, len(anchors.control))
        errors = np.linalg.norm(block.errors(ties), axis=1)
        if done == _JUDGING_ROUND:
            dropped = _misfitting_images(ties, errors)
            block = block.only(images=~np.isin(np.arange(len(block.centres)), list(dropped)))
        errors = errors[np.isfinite(errors) & block.oriented[ties.image]]
        median = float(np.median(errors)) if len(errors) else 0
        sigma_px = max(_SIGMA_PER_MEDIAN_ERROR * median, _LEAST_SIGMA_PX)
        block, used = _without_weak_images(block, ties, max(sigmas * sigma_px, least_px))
        if not len(used):
            return AdjustedBlock(block, used, dropped, [])
        seen = used + fitting(block, marked, np.inf)
        parts = [refit(part, anchors, stated_lenses) for part in _connected_parts(block, seen)]
        block = reduce(Bundle.updated, parts)
        priors = Priors.at(parts, anchors, stated_lenses)
        progress = Progress(Message("Adjusting the block"), done, len(_TOLERANCES))
        block = adjust(block, seen, priors, sigma_px, partial(report, progress))

    # Under level cameras, a wrong k1 and domed ground look alike. Flat wins if it fits as well.
    flattening = Priors.at(_connected_parts(block, seen), anchors, stated_lenses, flattens=True)
    flat = adjust(block, seen, flattening, sigma_px, partial(report, progress))
    flat_cost, cost = (cost_of(each, seen, priors, sigma_px) for each in (flat, block))
    block = flat if flat_cost < cost + _INSIGNIFICANT_COST else block

    parts = _connected_parts(block, seen)
    warnings = block_warnings(parts, priors, median)
    if not len(marked):
        warnings += focal_warnings(block, focal_uncertainty(block, seen, priors, sigma_px))
    return AdjustedBlock(block, used, dropped, warnings)


def _with_missing_points(block: Bundle, seen: ImagePoints, control_points: int) -> Bundle:
    """Also those of the control, whose marks may have changed."""
    is_new = np.isnan(block.points[:, :1])
    is_new[:control_points] = True
    return replace(block, points=np.where(is_new, triangulated(block, seen).points, block.points))


def _misfitting_images(ties: ImagePoints, errors: np.ndarray) -> dict[int, Message]:
    image, errors = ties.image[np.isfinite(errors)], errors[np.isfinite(errors)]
    is_bad = np.bincount(image, errors > _MOST_MEDIAN_ERROR_PX) > np.bincount(image) / 2
    reason = Message("No frame camera fits its tie points, as happens with a rolling shutter.")
    return dict.fromkeys(np.flatnonzero(is_bad).tolist(), reason)


def _without_weak_images(
    block: Bundle, ties: ImagePoints, tolerance_px: float
) -> tuple[Bundle, ImagePoints]:
    """The block less the images with few fitting ties, and the ties of the others."""
    while True:
        ties = fitting(block, ties, tolerance_px)
        is_strong = np.bincount(ties.image, minlength=len(block.centres)) >= LEAST_MATCHES
        if (is_strong == block.oriented).all():
            return block, ties
        block = block.only(images=is_strong)


def _connected_parts(block: Bundle, seen: ImagePoints) -> list[Bundle]:
    images, nodes = len(block.centres), len(block.centres) + len(block.points)
    links = np.ones(len(seen), bool), (seen.image, images + seen.point)
    _, label = connected_components(coo_array(links, shape=(nodes, nodes)), directed=False)
    return [
        block.only(label[:images] == each, label[images:] == each)
        for each in np.unique(label[seen.image])
    ]
