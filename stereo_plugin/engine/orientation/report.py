"""What the orientation stage did to a block, in figures and in words."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...protocol.messages import Message
from ..block.block import Block


class ImageResidual(NamedTuple):
    name: str
    tie_points: int
    residual_before_px: float | None  # root mean square, under the given camera
    residual_px: float
    change: dict[str, float] | None  # None if the camera stays as given, or was not given


class PointResidual(NamedTuple):
    name: str
    role: str  # "control" or "check"
    residual_m: list[float] | None  # intersected less surveyed: east, north, up
    place: list[float]  # as surveyed: longitude and latitude in WGS 84


@dataclass(frozen=True, eq=False)
class OrientationResult:
    block: Block
    is_changed: bool = False  # the cameras are others than those that were given
    images: list[ImageResidual] = field(default_factory=list)
    control: list[PointResidual] = field(default_factory=list)
    summary: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    def then(self, later: OrientationResult) -> OrientationResult:
        return replace(
            later,
            is_changed=self.is_changed or later.is_changed,
            images=later.images or self.images,
            control=later.control or self.control,
            summary=[*self.summary, *later.summary],
            warnings=[*self.warnings, *later.warnings],
        )

    @property
    def record(self) -> dict[str, Any]:
        return {
            "images": [each._asdict() for each in self.images],
            "control": [each._asdict() for each in self.control],
            "height_checked": self.block.is_height_checked,
        }

    @property
    def lines(self) -> list[Message]:
        """The summary, with the control's residuals and what the heights rest on."""
        lines = [*self.summary, *_control_lines(self.control)]
        if self.block.is_height_checked:
            return lines
        if self.images:
            unchecked = Message(
                "Nothing has checked the absolute height: an error that all cameras share moves "
                "the whole DSM. --control or --calibrate-on would check it."
            )
        else:
            unchecked = Message(
                "Nothing has checked the absolute height: an error of either camera along the "
                "base lifts or lowers a whole pair. --control or --calibrate-on would check it."
            )
        return [*lines, unchecked]


def left_out(name: str, reason: Message) -> Message:
    return Message("{image} is left out. {why}", image=name, why=reason)


def _control_lines(points: list[PointResidual]) -> list[Message]:
    lines = []
    for role, title in ("control", Message("Control points")), ("check", Message("Check points")):
        own = {each.name: each.residual_m for each in points if each.role == role}
        if measured := {name: residual for name, residual in own.items() if residual}:
            residuals = np.array(list(measured.values()))
            east, north, up = np.mean(residuals**2, axis=0).tolist()
            lengths = np.linalg.norm(residuals, axis=1)
            line = Message(
                "{title}: {count}, with an RMS residual of {plan:.2f} m in plan and {height:.2f} m "
                "in height. The largest is {largest:.2f} m, at {name}.",
                title=title,
                count=len(measured),
                plan=(east + north) ** 0.5,
                height=up**0.5,
                largest=float(lengths.max()),
                name=list(measured)[lengths.argmax()],
            )
            lines.append(line)
    return lines
