"""Block adjustment: tie points across the images correct the cameras that were given."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....protocol.events import Progress
from ....protocol.messages import Message
from ...block.block import Block
from ...core.calls import Caller
from ...formats import crs as systems
from ...formats.control import Control
from ...formats.references import Reference
from ...geometry.views import View
from ..placement import PlacedBlock
from ..report import ImageResidual, OrientationResult, left_out
from .bundle import BlockBundle
from .ground_control import fit_to_control, point_residuals
from .pyramid import tie_block
from .snooping import all_corrected, as_given, fewest_corrections, without_moving_points
from .surface_control import fit_to_surface

_NAMES_SHOWN = 5


def adjust_block(
    placed: PlacedBlock,
    control: Control | None,
    check_points: Collection[str],
    reference: Reference | None,
    caller: Caller,
) -> OrientationResult | None:
    """None if the images have too few tie points."""
    block, tied = placed.block, tie_block(placed, caller)
    if tied is None:
        return None
    caller.report(Progress(Message("Adjusting the block"), 0, 1))
    free = without_moving_points(tied.bundle)
    given, bundle = as_given(free), fewest_corrections(free)
    fitted_to: dict[str, Any] = {}
    summary, heights = [], None
    if control and any(point.name not in check_points for point in control.points):
        bundle = fit_to_control(bundle, control, check_points, block.crs)
        fitted_to["control"], heights = {"references": [control.source]}, control.crs
    if reference:
        bundle, calibration = fit_to_surface(block, tied, all_corrected(bundle), reference, caller)
        fitted_to["calibration"], heights = calibration, reference.crs
        summary.append(_calibration_line(reference, calibration))

    images = _image_residuals(block, given, bundle)
    # A camera that nothing ties to the others cannot follow them.
    have_most_moved = 2 * sum(bool(each.change) for each in images) > len(images) - len(tied.untied)
    dropped = tied.untied if have_most_moved else tied.unmatched
    why = Message(
        "Its camera puts it where it has too little in common with any other image. Check that "
        "camera, unless the image shows only cloud or water."
    )
    is_changed = any(each.change for each in images)
    if is_changed:
        block = _with_cameras(block, bundle.views, fitted_to, heights)
    images = [each for index, each in enumerate(images) if index not in dropped]
    return OrientationResult(
        block.without(dict.fromkeys(dropped, why)),
        is_changed,
        images,
        point_residuals(bundle, control, check_points, block.crs) if control else [],
        [_adjustment_line(images), *summary],
        [left_out(block.images[index].name, why) for index in dropped],
    )


def _with_cameras(
    block: Block, views: Sequence[View], fitted_to: dict[str, Any], heights: str | None
) -> Block:
    """Cameras that were fitted to control or a reference take its datum, that of `heights`."""
    if heights:
        datum = block.options.height_crs or (systems.vertical_datum(heights) and heights)
        block = replace(block, crs=systems.with_heights(systems.horizontal(block.crs), datum))
    return block.with_views(views, fitted_to)


def _image_residuals(block: Block, given: BlockBundle, bundle: BlockBundle) -> list[ImageResidual]:
    metres = systems.metres_per_unit(block.crs)
    shifts = bundle.rms_px(bundle.residuals_of(given.views) - bundle.residuals)
    before, after = given.rms_px(given.residuals), bundle.rms_px(bundle.residuals)
    residuals = []
    for index, (old, new) in enumerate(zip(given.views, bundle.views, strict=True)):
        change = {
            "shift_px": shifts[index],
            "moved_m": np.linalg.norm(new.position - old.position) * metres,
            "tilted_deg": np.degrees(np.linalg.norm(new.optical_axis - old.optical_axis)),
        }
        shown = {key: round(float(value), 3) for key, value in change.items() if value > 0}
        figures = (round(float(each[index]), 3) for each in (before, after))
        name, count = block.images[index].name, len(bundle.rows[index])
        residuals.append(ImageResidual(name, count, next(figures), next(figures), shown or None))
    return residuals


def _adjustment_line(images: list[ImageResidual]) -> Message:
    counts = [each.tie_points for each in images]
    squares = np.square([(each.residual_before_px or 0, each.residual_px) for each in images])
    before, after = np.sqrt(np.average(squares, axis=0, weights=counts)).tolist()
    shifts = {each.name: each.change.get("shift_px", 0) for each in images if each.change}
    if not shifts:
        return Message(
            "The cameras fit the tie points within {after:.2f} px, and stay as given.", after=after
        )
    names = sorted(shifts, key=lambda name: -shifts[name])
    return Message(
        "Cameras corrected: {count} of {total}, by up to {shift:.1f} px ({names}). The residual of "
        "the tie points went from {before:.2f} to {after:.2f} px.",
        count=len(shifts),
        total=len(images),
        shift=shifts[names[0]],
        names=", ".join(names[:_NAMES_SHOWN] + ["…"] * (len(names) > _NAMES_SHOWN)),
        before=before,
        after=after,
    )


def _calibration_line(reference: Reference, calibration: dict[str, Any]) -> Message:
    return Message(
        "Cameras calibrated on {reference}: {agreement:.0f} % of {count} tie points on smooth "
        "surfaces land on it, with an NMAD of {nmad:.2f} m. Scoring uses only the blocks that "
        "were held out.",
        reference=reference.name,
        agreement=calibration["agreement_percent"],
        count=calibration["tie_points"],
        nmad=calibration["nmad_m"],
    )
