"""Which cameras to correct: as few as explain the tie points (Baarda's data snooping)."""

from dataclasses import replace

import numpy as np

from .bundle import SIGMA_PX, BlockBundle, PointPriors

# A camera fits if correcting it would take less than this from its RMS residual, in quadrature.
_FITS_PX = 0.1
_CHANCE = 30  # chi-squared that noise alone does not reach
_LEAST_SHIFT_PX = 0.3  # a smaller correction only made up for another camera's
_LEAST_LENS_GAIN = 0.1  # of the squared residuals
_MOST_ROUNDS = 5
_MOST_MOVING = 0.1  # of an image's tie points; if more miss, its camera is at fault
_BLUNDER_PRIOR = 0.01  # the weight of the given camera, once that is known to be wrong
# The weight of the given cameras beside control. With more, their positions keep their error of
# scale; with less, a small block on LiDAR with few slopes drifts in plan.
PRIOR_UNDER_CONTROL = 0.1
_LEAST_SQUARES = [np.inf] * 3
_SETTLING = (16, 4, 2, 1, 1, 1)  # pixels, for Cauchy's loss


def without_moving_points(free: BlockBundle) -> BlockBundle:
    """Without the few points that miss where the given cameras fit all the others.

    Free cameras bend to fit a drifting cloud, since no other point lies at its height.
    """
    tracks, misses = free.tracks, ~as_given(free).within(free.outlier_limit)
    is_at_fault = np.array([misses[rows].sum() > _MOST_MOVING * len(rows) for rows in free.rows])
    is_moving = np.isin(tracks.point, tracks.point[misses])
    is_moving &= ~np.isin(tracks.point, tracks.point[is_at_fault[tracks.image]])
    return replace(free, tracks=tracks.where(~is_moving))


def fewest_corrections(free: BlockBundle) -> BlockBundle:
    """From a bundle without outliers in which every camera was free.

    Cameras are freed where that gains most. If that takes most of them, all are adjusted.
    """
    bundle, chosen = as_given(free), set[int]()
    for _ in range(_MOST_ROUNDS):
        suspects = _suspects(bundle, chosen)
        if not suspects:
            return _without_idle(bundle, chosen)
        chosen |= suspects
        if 2 * len(chosen.intersection(bundle.images)) > np.count_nonzero(
            list(map(len, bundle.rows))
        ):
            break
        bundle = bundle.adjusted(chosen, _LEAST_SQUARES, prior_weight=_BLUNDER_PRIOR)
    return all_corrected(free)


def as_given(bundle: BlockBundle) -> BlockBundle:
    """The points as the given cameras intersect them."""
    return replace(bundle, corrections=0 * bundle.corrections).adjusted((), _LEAST_SQUARES)


def all_corrected(
    bundle: BlockBundle, control: PointPriors | None = None, prior_weight: float = 1.0
) -> BlockBundle:
    """Every camera is adjusted, and the lenses too if the block determines them."""
    poses = bundle.corrections.copy()
    for lens in bundle.lenses:
        poses[bundle.unknowns.groups[lens]] = 0
    bundle = replace(bundle, corrections=poses).adjusted(
        bundle.images, _SETTLING, control, prior_weight
    )
    if not bundle.lenses:
        return bundle
    trial = bundle.adjusted([*bundle.images, *bundle.lenses], _SETTLING, control, prior_weight)
    before, after = (np.nansum(each.residuals**2) for each in (bundle, trial))
    return trial if after < (1 - _LEAST_LENS_GAIN) * before else bundle


def shifts_px(bundle: BlockBundle) -> np.ndarray:
    """How far each image's correction moves its tie points."""
    return bundle.rms_px(bundle.residuals_of(bundle.unknowns.given) - bundle.residuals)


def _suspects(bundle: BlockBundle, chosen: set[int]) -> set[int]:
    """The groups that misfit more than any that shares tie points with them."""
    normals, sides = bundle.linearised(np.inf, prior_weight=_BLUNDER_PRIOR)
    matrix, gradient, groups = normals.matrix, normals.reduced(sides), bundle.unknowns.groups
    observed = np.zeros(len(gradient))
    for columns, rows in zip(bundle.unknowns.of_image, bundle.rows, strict=True):
        observed[columns] += len(rows)
    group_of = np.repeat(range(len(groups)), list(map(len, groups)))
    gains, sizes, neighbours = np.zeros(len(groups)), np.zeros(len(groups)), {}
    for group in set(range(len(groups))) - chosen:
        own = matrix[groups[group]]
        step = np.linalg.solve(own[:, groups[group]].toarray(), gradient[groups[group]])
        gains[group], sizes[group] = step @ gradient[groups[group]], step @ step
        neighbours[group] = np.unique(group_of[own.indices])
    least = np.maximum([observed[own[0]] * (_FITS_PX / SIGMA_PX) ** 2 for own in groups], _CHANCE)
    suspects = set()
    for group in np.flatnonzero(gains > least).tolist():
        near = neighbours[group][gains[neighbours[group]] > least[neighbours[group]]]
        if gains[group] == gains[near].max():
            # Three images in a line cannot tell which is off; then the least correction is made.
            rivals = near[gains[near] > max(gains[group] - least[group], 0.9 * gains[group])]
            suspects.add(int(rivals[sizes[rivals].argmin()]))
    return suspects


def _without_idle(bundle: BlockBundle, chosen: set[int]) -> BlockBundle:
    idle = chosen.intersection(np.flatnonzero(shifts_px(bundle) < _LEAST_SHIFT_PX * bundle.pixel))
    if not idle:
        return bundle
    return as_given(bundle).adjusted(chosen - idle, _LEAST_SQUARES, prior_weight=_BLUNDER_PRIOR)
