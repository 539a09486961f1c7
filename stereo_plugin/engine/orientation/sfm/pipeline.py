"""From photographs to cameras on the map, stage by stage."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ....protocol.events import Report
from ....protocol.messages import Message, UserError
from ...core.cameras import CameraSet
from ...formats.cameras import CameraOptions
from ...formats.cameras.tagged_lenses import stated_interiors
from ...formats.control import Control
from ...formats.crs import crs_name, vertical_datum, with_heights
from ...formats.exif import read_exif
from ...formats.images import Image
from . import result
from .anchors import Anchors, choose_axes, gather_anchors
from .bundle import Bundle
from .joining import place_pieces
from .relative import RelativeOrientation, orient_relatively
from .result import SfmResult
from .rounds import adjust_block

_NO_CONTROL = Control("", "", ())
_MOST_GPS_OFFSET_M = 200  # in plan, between GPS and control


def orient_images(
    images: Sequence[Image],
    control: Control | None,
    check_points: Collection[str],
    options: CameraOptions,
    report: Report,
) -> SfmResult:
    """Cameras for images that have none, placed by their GPS tags, by ground control, or by both.

    `check_points` names control that is only compared with the result. Of the options, `crs` is
    the result's, `height_crs` names its datum, and the lens is a start in place of the tags'.
    """
    if len(images) < 2:
        raise UserError("too_few_images", "One image cannot be oriented. Give overlapping images.")
    control = control or _NO_CONTROL
    tags = [read_exif(image) for image in images]
    anchors = gather_anchors(tags, control, check_points, choose_axes(tags, control, options.crs))
    interiors = stated_interiors(options, images, tags)
    with_heights(anchors.axes.crs, options.height_crs)  # refused now, not after the work
    relative = orient_relatively(images, tags, interiors, anchors, report)
    return orient_absolutely(relative, anchors, control, options.height_crs, report)


def orient_absolutely(
    relative: RelativeOrientation,
    anchors: Anchors,
    control: Control,
    height_crs: str | None,
    report: Report,
) -> SfmResult:
    marks, empty = relative.marks_of(control), relative.empty_bundle(len(control.points))
    ties = replace(relative.ties, point=relative.ties.point + len(control.points))
    placed, unplaced = place_pieces(relative.pieces, empty, ties, marks, anchors)
    _require_near_gps(placed, control)
    adjusted = adjust_block(placed, ties, marks, anchors, empty.lenses, report)

    block = adjusted.bundle
    left_out = result.left_out(block, ties, unplaced | adjusted.dropped | relative.unreadable)
    _require_cameras(relative, left_out)
    points = result.point_fits(block, marks, control, anchors)
    fits = result.image_fits(block, adjusted.ties, relative, anchors)
    controlling = sum(bool(point.residual) and not point.is_check for point in points)
    if controlling and not height_crs and vertical_datum(control.crs):
        height_crs = control.crs
    has_offset = controlling and any(fit.gps_residual for fit in fits)
    records = result.camera_records(block, relative, anchors.axes)
    return SfmResult(
        cameras=CameraSet(records, with_heights(anchors.axes.crs, height_crs), "degrees", True),
        oriented=tuple(np.flatnonzero(block.oriented).tolist()),
        fits=fits,
        left_out=left_out,
        control=points,
        heights=result.heights(controlling),
        warnings=(*adjusted.warnings, *result.control_warnings(points, relative.images)),
        gps_offset=tuple(block.gps_offset[0].tolist()) if has_offset else None,
        ground_points=anchors.axes.to_map(block.points[np.unique(adjusted.ties.point)]),
    )


def _require_near_gps(block: Bundle, control: Control) -> None:
    if (distance := float(np.linalg.norm(block.gps_offset[0, :2]))) > _MOST_GPS_OFFSET_M:
        raise UserError(
            "control_off",
            "{file} puts the images {distance:.0f} m from their GPS positions. Check that it is "
            "in {crs}, with the easting first.",
            file=control.source,
            distance=distance,
            crs=crs_name(control.crs),
        )


def _require_cameras(relative: RelativeOrientation, left_out: dict[int, Message]) -> None:
    if len(left_out) == len(relative.images):
        example = int(relative.pieces[0].images[0]) if relative.pieces else 0
        raise UserError(
            "orientation_failed",
            "No image could be oriented. For {image}: {reason} Use images that overlap by 60% or "
            "more, with GPS positions or ground control.",
            image=relative.images[example].name,
            reason=left_out[example],
        )
