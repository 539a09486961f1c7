"""Why cameras and images do not fit, in terms that the analyst can act on."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...protocol.messages import Message, UserError
from ..block.block import Block, Indices
from ..block.options import Imagery
from ..block.pairs import no_base
from . import frame_faults, ortho_faults
from .pair_ties import PairTies
from .placement import PlacedBlock

PairCheck = Callable[[Block, Indices, PairTies], UserError | None]


class _Checks(NamedTuple):
    geometry: Message  # what the analyst can check
    positions: Callable[[Block], UserError | None]  # needs no tie points
    misfit: PairCheck  # a mistake about the whole block that would explain a pair's misfit
    hidden: PairCheck  # one that leaves little y-parallax, and wrong heights


_CHECKS = {
    Imagery.FRAMES: _Checks(
        Message("the orientation, its CRS, the focal length and the lens distortion"),
        frame_faults.positions,
        frame_faults.better_convention,
        frame_faults.hidden,
    ),
    Imagery.ORTHOPHOTOS: _Checks(
        Message("the cameras, their CRS and the DEM"),
        ortho_faults.positions,
        ortho_faults.turned_like_frames,
        ortho_faults.hidden,
    ),
    Imagery.SATELLITE: _Checks(Message("the RPCs"), *[lambda *_: None] * 3),
}


def check_positions(block: Block) -> None:
    """Refuses cameras that cannot have been where their file puts them."""
    if fault := _CHECKS[block.imagery].positions(block):
        raise fault


def diagnose(placed: PlacedBlock) -> UserError | None:
    """One bad pair of the sample may be a cloud, but a fault in most of them is a mistake."""
    block, ties, checks = placed.block, placed.ties, _CHECKS[placed.block.imagery]
    fitting = [indices for indices in placed.sample if ties[indices].fits]
    failing = [indices for indices in placed.sample if not ties[indices].fits]
    if len(failing) >= len(fitting):
        for indices in failing[:2]:
            if cause := checks.misfit(block, indices, ties[indices]):
                return cause
    if not fitting:
        return misfit(block, failing[0], ties[failing[0]])
    faults = [fault for each in fitting if (fault := checks.hidden(block, each, ties[each]))]
    return faults[0] if 2 * len(faults) >= len(fitting) else None


def misfit(block: Block, indices: Indices, found: PairTies) -> UserError:
    """What is wrong with this pair, if nothing is wrong with the whole block."""
    photos, checks = block.both(indices), _CHECKS[block.imagery]
    for photo in photos:
        grey = photo.thumbnail()
        if np.isnan(grey).all() or np.nanmin(grey) == np.nanmax(grey):
            return UserError(
                "blank_image", "{image} is blank. Leave it out.", image=photo.image.source
            )
    if not found.has_base:
        return no_base(*photos)
    if block.imagery is not Imagery.ORTHOPHOTOS and all(map(frame_faults.is_north_up, photos)):
        return frame_faults.not_frames(photos)
    first, second = (Path(photo.image.source).name for photo in photos)
    if found.y_parallax is None:
        return UserError(
            "no_overlap",
            "{first} and {second} have nothing in common where their cameras say they should. "
            "Unless that ground is water, woods or cloud, check that {geometry} are theirs.",
            geometry=checks.geometry,
            first=first,
            second=second,
        )
    return UserError(
        "cameras_misfit",
        "The cameras of {first} and {second} miss each other by {error:.1f} px, too much to be "
        "removed. Check that {geometry} are theirs.",
        geometry=checks.geometry,
        first=first,
        second=second,
        error=float(np.hypot(found.error_px, found.residual_px)),
    )
