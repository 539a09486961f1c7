"""What structure from motion found, in map coordinates and each image's own pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ....protocol.messages import Message
from ...core.cameras import CameraRecord, CameraSet
from ...formats.control import Control
from ...formats.images import Image
from .anchors import Anchors, LocalAxes
from .bundle import Bundle, interior_of
from .lenses import resized
from .priors import misfits
from .relative import RelativeOrientation
from .tracks import ImagePoints
from .triangulation import agreeing_marks, triangulated

Metres = tuple[float, float, float]  # east, north, up

_FLIP_Y_AND_Z = np.diag([1, -1, -1])


@dataclass(frozen=True)
class ImageFit:
    tie_points: int
    rms_px: float  # of their reprojection errors
    gps_residual: Metres | None  # the camera less its GPS position, without `gps_offset`


@dataclass(frozen=True)
class PointFit:
    name: str
    is_check: bool
    residual: Metres | None  # intersected less surveyed; None unless two of its marks agree
    marks: int  # how many were used
    rejected_marks: tuple[int, ...]  # the oriented images whose mark misses the others' rays


@dataclass(frozen=True, eq=False)
class SfmResult:
    """Images are counted as they were given."""

    cameras: CameraSet  # angles in degrees
    oriented: tuple[int, ...]  # the image of each camera
    fits: tuple[ImageFit, ...]  # of each camera
    left_out: dict[int, Message]  # the other images, each with a sentence that says why
    control: tuple[PointFit, ...]
    heights: Message  # what they refer to
    warnings: tuple[Message, ...]  # what limits the result
    gps_offset: Metres | None  # GPS less control, where the block has both
    ground_points: np.ndarray  # (n, 3): x and y in the cameras' CRS, z in metres


def camera_records(
    block: Bundle, relative: RelativeOrientation, axes: LocalAxes
) -> list[CameraRecord]:
    records, centres = [], axes.to_map(block.centres)
    for index in np.flatnonzero(block.oriented).tolist():
        image, lens = relative.images[index], block.lens_of[index]
        to_map = Rotation.from_matrix(block.rotations[index].T @ _FLIP_Y_AND_Z)
        size = image.width, image.height
        interior = resized(interior_of(block.lenses[lens]), relative.lenses[lens].size, size)
        angles = _three(to_map.as_euler("XYZ", degrees=True))
        records.append(CameraRecord(image.source, _three(centres[index]), angles, interior))
    return records


def image_fits(
    block: Bundle, ties: ImagePoints, relative: RelativeOrientation, anchors: Anchors
) -> tuple[ImageFit, ...]:
    working_widths = [relative.lenses[lens].size[0] for lens in block.lens_of]
    pixel_scales = np.divide([image.width for image in relative.images], working_widths)
    counts = np.bincount(ties.image)
    squares = np.bincount(ties.image, (block.errors(ties) ** 2).sum(axis=1))
    gps = misfits(block, anchors)[0]
    return tuple(
        ImageFit(
            int(counts[index]),
            float(np.sqrt(squares[index] / counts[index]) * pixel_scales[index]),
            _known(gps[index]),
        )
        for index in np.flatnonzero(block.oriented)
    )


def point_fits(
    block: Bundle, marks: ImagePoints, control: Control, anchors: Anchors
) -> tuple[PointFit, ...]:
    """Control and check points alike are intersected from the final cameras alone."""
    used = agreeing_marks(block, marks)
    residuals = triangulated(block, used).points[: len(control.points)] - anchors.surveyed
    fits = []
    for index, point in enumerate(control.points):
        agreeing = used.image[used.point == index]
        usable = [image for image in point.marks if block.oriented[image]]
        rejected = [image for image in usable if image not in agreeing and len(usable) > 1]
        is_check, residual = bool(np.isnan(anchors.control[index, 0])), _known(residuals[index])
        fits.append(PointFit(point.name, is_check, residual, len(agreeing), tuple(rejected)))
    return tuple(fits)


def control_warnings(points: Sequence[PointFit], images: Sequence[Image]) -> Iterator[Message]:
    for point in points:
        if not point.residual:
            yield Message(
                "The point {name} was not used: it needs marks that agree in two oriented images.",
                name=point.name,
            )
        elif point.rejected_marks:
            yield Message(
                "The mark of {name} in {images} misses its other marks, and was not used.",
                name=point.name,
                images=", ".join(images[index].name for index in point.rejected_marks),
            )


def left_out(block: Bundle, ties: ImagePoints, reasons: dict[int, Message]) -> dict[int, Message]:
    """A reason for each image that is not oriented; `reasons` are those known already."""
    weak = Message("It shares too few tie points with the oriented images.")
    alone = Message("It matches no other image.")
    return {
        index: reasons.get(index, weak if index in ties.image else alone)
        for index in np.flatnonzero(~block.oriented).tolist()
    }


def heights(control_points: int) -> Message:
    if control_points:
        return Message(
            "Heights are on the datum of the ground control; {count} of its points were used.",
            count=control_points,
        )
    return Message(
        "Heights follow the GPS altitudes in the images. Those may refer to the ellipsoid, to sea "
        "level or to a barometer, and can be tens of metres off."
    )


def _three(values: np.ndarray) -> Metres:
    first, second, third = values.tolist()
    return first, second, third


def _known(values: np.ndarray) -> Metres | None:
    return _three(values) if np.isfinite(values).all() else None
