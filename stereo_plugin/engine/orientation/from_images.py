"""Cameras for raw photographs that come without any, by structure from motion."""

from collections.abc import Collection
from dataclasses import replace

from ...protocol.events import Report
from ...protocol.messages import Message
from ..block.block import Block
from ..formats.cameras import CameraOptions
from ..formats.control import Control
from .report import ImageResidual, OrientationResult, PointResidual, left_out


def orient_from_images(
    block: Block,
    control: Control | None,
    check_points: Collection[str],
    options: CameraOptions,
    report: Report,
) -> OrientationResult:
    from .sfm.pipeline import orient_images  # pycolmap is slow to load

    found = orient_images(block.images, control, check_points, options, report)
    points = [
        PointResidual(
            each.name,
            "check" if each.is_check else "control",
            [round(metres, 3) for metres in each.residual] if each.residual else None,
            control.place_of(each.name),
        )
        for each in found.control
        if control
    ]
    is_controlled = control and any(p.role == "control" and p.residual_m for p in points)
    record = {"control": {"references": [control.source]}} if control and is_controlled else None
    cameras = replace(found.cameras, record=record)
    oriented = replace(block.without(found.left_out), crs=cameras.crs, cameras=cameras)
    images = [
        ImageResidual(image.name, fit.tie_points, None, round(fit.rms_px, 3), None)
        for image, fit in zip(oriented.images, found.fits, strict=True)
    ]
    squares = sum(fit.tie_points * fit.rms_px**2 for fit in found.fits)
    line = Message(
        "Oriented {count} of {total} images from their own tie points, which fit within "
        "{residual:.2f} px.",
        count=len(images),
        total=len(block.images),
        residual=(squares / sum(fit.tie_points for fit in found.fits)) ** 0.5,
    )
    dropped = [left_out(block.images[index].name, why) for index, why in found.left_out.items()]
    return OrientationResult(
        oriented, True, images, points, [line, found.heights], [*dropped, *found.warnings]
    )
