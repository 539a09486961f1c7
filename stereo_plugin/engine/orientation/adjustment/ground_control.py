"""Ties an adjusted block to ground control points."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ....protocol.messages import UserError
from ...formats.control import Control
from ...formats.crs import metres_per_unit, transform_xy
from ..report import PointResidual
from .bundle import BlockBundle, PointPriors
from .snooping import PRIOR_UNDER_CONTROL, all_corrected
from .tracks import TieTracks

_SIGMA_M = 0.02  # of a surveyed point
_FARTHEST_M = 200  # in plan, from where the given cameras put it


def fit_to_control(
    bundle: BlockBundle, control: Control, check_points: Collection[str], crs: str
) -> BlockBundle:
    marks, metre = _marks(control, crs), 1 / metres_per_unit(crs)
    is_control = np.array([point.name not in check_points for point in control.points])
    gaps = (marks.points - _intersected(bundle, marks))[is_control]
    gaps = gaps[np.isfinite(gaps[:, 2])]
    if not len(gaps):
        raise UserError(
            "bad_control",
            "No control point of {file} is marked in two of these images. Mark more, or keep "
            "fewer as check points.",
            file=control.source,
        )
    shift = np.median(gaps, axis=0)
    if np.hypot(*shift[:2]) > _FARTHEST_M * metre + 30 * bundle.gsd:
        raise UserError(
            "control_off",
            "{file} lies {distance:.0f} m from where the cameras put its marks. Check its CRS, "
            "and that the easting comes first.",
            file=control.source,
            distance=float(np.hypot(*shift[:2]) / metre),
        )
    bundle = bundle.moved(shift)
    ties, used = len(bundle.tracks.points), is_control[marks.point]
    marks = TieTracks(marks.image[used], marks.point[used], marks.pixels[used], marks.points)
    priors = PointPriors.at(ties + np.arange(len(marks.points)), marks.points, _SIGMA_M * metre)
    joined = replace(bundle, tracks=TieTracks.joined([bundle.tracks, marks]))
    joined = joined.adjusted([*bundle.images, *bundle.lenses], (256, 64), priors)
    joined = all_corrected(joined, priors, PRIOR_UNDER_CONTROL)
    return replace(joined, tracks=joined.tracks.where(joined.tracks.point < ties))


def point_residuals(
    bundle: BlockBundle, control: Control, check_points: Collection[str], crs: str
) -> list[PointResidual]:
    """Control and check points alike are intersected from the final cameras alone."""
    marks = _marks(control, crs)
    gaps = (_intersected(bundle, marks) - marks.points) * metres_per_unit(crs)
    return [
        PointResidual(
            point.name,
            "check" if point.name in check_points else "control",
            gap.round(3).tolist() if np.isfinite(gap).all() else None,
            control.place_of(point.name),
        )
        for point, gap in zip(control.points, gaps, strict=True)
    ]


def _marks(control: Control, crs: str) -> TieTracks:
    """Its points are the surveyed ones, in map units."""
    x, y, metres = np.transpose([point.position for point in control.points])
    surveyed = np.column_stack(
        [*transform_xy(control.crs, crs, x, y), metres / metres_per_unit(crs)]
    )
    rows = [
        (image, number, *pixel)
        for number, point in enumerate(control.points)
        for image, pixel in point.marks.items()
    ]
    table = np.reshape(rows, (-1, 4))
    return TieTracks(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:], surveyed)


def _intersected(bundle: BlockBundle, marks: TieTracks) -> np.ndarray:
    """NaN for a point with fewer than two marks."""
    starts = np.zeros_like(marks.points)
    height = float(np.median(bundle.tracks.points[:, 2]))
    for image, point, pixel in zip(marks.image, marks.point, marks.pixels, strict=True):
        starts[point] = bundle.views[image].pixel_to_world(pixel, height)
    found = replace(bundle, tracks=replace(marks, points=starts)).adjusted(
        (), (np.inf,) * 3 + (4, 2)
    )
    is_intersected = np.bincount(marks.point, minlength=len(starts)) >= 2
    return np.where(is_intersected[:, None], found.tracks.points, np.nan)
