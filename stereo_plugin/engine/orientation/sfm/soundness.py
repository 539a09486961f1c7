"""Whether a placement can be trusted, and what the analyst should know about its limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....protocol.messages import Message
from .accuracy import ROBUST_SIGMAS
from .bundle import Bundle
from .ground import ground_normal
from .priors import Priors, misfits

_MOST_SCALE_ERROR = 0.15  # the first piece sets the scale of the result, which states its doubt
_MOST_SCALE_MISMATCH = 0.05  # a further piece must fit the first
_NOTABLE_SCALE_ERROR = 0.02
_MOST_ROLL_ERROR = np.radians(3)
_NOTABLE_ROLL_ERROR = np.radians(0.25)
_MOST_SLANT = np.radians(15)  # of the mean view to the ground, if that is to be taken as level
_NOTABLE_FOCAL_ERROR = 0.005
_NOTABLE_MEDIAN_ERROR_PX = 1.0
_FITTING_SIGMAS = 5


class _Errors(NamedTuple):
    """Standard deviations: of the scale as a share, and of the worse tilt in radians."""

    scale: float
    scale_with_drift: float  # allowing for errors that neighbouring fixes share
    roll: float


def objection(piece: Bundle, priors: Priors, is_first: bool) -> Message | None:
    """Why a placed piece must be left out, if it must."""
    errors, count = _errors(piece, priors), int(piece.oriented.sum())
    if errors.scale > (_MOST_SCALE_ERROR if is_first else _MOST_SCALE_MISMATCH):
        return Message(
            "The positions of its group of {count} images are too few, too close together or too "
            "far off to fix their scale.",
            count=count,
        )
    is_slanted = abs(ground_normal(piece.points) @ piece.mean_view) < np.cos(_MOST_SLANT)
    if errors.roll > _MOST_ROLL_ERROR and is_slanted:
        return Message(
            "Its group of {count} images sees the ground at a slant, and neither their positions "
            "nor gimbal angles tell which way is up.",
            count=count,
        )
    return None


def block_warnings(
    parts: Sequence[Bundle], priors: Priors, median_error_px: float
) -> list[Message]:
    """What limits an adjusted block, which comes as its connected parts."""
    warnings = [warning for part in parts for warning in _placement_warnings(part, priors)]
    if len(parts) > 1:
        warnings.append(
            Message(
                "The images form {count} groups that share no tie points. Each was placed by "
                "itself, so their heights may differ by as much as their positions are off.",
                count=len(parts),
            )
        )
    if median_error_px > _NOTABLE_MEDIAN_ERROR_PX:
        warnings.append(
            Message(
                "The tie points fit frame cameras poorly, as with a rolling shutter on a fast "
                "aircraft. Expect bent heights and gaps."
            )
        )
    return warnings


def focal_warnings(block: Bundle, focal_uncertainty: float) -> list[Message]:
    """For a block without control, whose ground hangs from its cameras."""
    if focal_uncertainty < _NOTABLE_FOCAL_ERROR:
        return []
    flying_height = np.nanmedian(block.centres[:, 2]) - np.nanmedian(block.points[:, 2])
    warning = Message(
        "These images do not fix the focal length, so it stays near the stated one. Each percent "
        "that it is off moves all heights by {metres:.1f} m. One control point would fix that.",
        metres=float(flying_height) / 100,
    )
    return [warning]


def _placement_warnings(part: Bundle, priors: Priors) -> list[Message]:
    errors, warnings = _errors(part, priors), []
    count = int(part.oriented.sum())
    if errors.scale_with_drift > _NOTABLE_SCALE_ERROR:
        warnings.append(
            Message(
                "The scale of {count} images, and so every length and height difference, is "
                "uncertain by about {percent:.0f}%. Accurate ground control would fix it.",
                count=count,
                percent=100 * errors.scale_with_drift,
            )
        )
    if errors.roll > _MOST_ROLL_ERROR:
        warnings.append(
            Message(
                "The positions of {count} images do not fix their tilt, so the ground was taken "
                "as level. Ground control would fix it.",
                count=count,
            )
        )
    elif errors.roll > _NOTABLE_ROLL_ERROR:
        warnings.append(
            Message(
                "The tilt of {count} images is uncertain by about {degrees:.1f}°. Ground control "
                "would fix it.",
                count=count,
                degrees=float(np.degrees(errors.roll)),
            )
        )
    return warnings


def _errors(piece: Bundle, priors: Priors) -> _Errors:
    gps, plumb, control = misfits(piece, priors.anchors)
    moments = np.zeros((3, 2, 2))  # of the positions in plan, for each of the three errors
    sources = (
        (piece.centres, gps, priors.gps),
        (piece.points[: len(control)], control, priors.control),
    )
    for places, residuals, accuracy in sources:
        sigmas = np.broadcast_to(accuracy.scale / ROBUST_SIGMAS, residuals.shape)
        weights = np.broadcast_to(accuracy.weight, residuals.shape)
        fits = (np.abs(residuals) < _FITTING_SIGMAS * sigmas).all(axis=1)
        if fits.any():
            kinds = sigmas[fits, 0] ** -2, weights[fits, 0], weights[fits, 2]
            for moment, each in zip(moments, kinds, strict=True):
                moment += each.sum() * np.cov(places[fits, :2].T, aweights=each, bias=True)
    level = np.nansum(np.isfinite(plumb[:, 0]) * priors.plumb.weight[0])
    informations = [
        *np.trace(moments[:2], axis1=1, axis2=2),
        np.linalg.eigvalsh(moments[2])[0] + level,
    ]
    return _Errors(*(np.clip(informations, 1e-12, None) ** -0.5).tolist())
