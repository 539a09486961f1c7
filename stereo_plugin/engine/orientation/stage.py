"""The orientation stage: from a block as delivered to one whose cameras fit its images."""

from __future__ import annotations

from dataclasses import dataclass

from ...protocol.messages import Message, UserError
from ..block.block import Block
from ..core.calls import Caller
from .diagnosis import check_positions, diagnose
from .lidar.control import LidarControl
from .placement import PlacedBlock, place


@dataclass(frozen=True, eq=False)
class OrientedBlock:
    placed: PlacedBlock
    summary: list[Message]  # what was done to the cameras


class MisfitError(UserError):
    """The cameras do not fit. `placed` shows where they put the images."""

    def __init__(self, cause: UserError, placed: PlacedBlock) -> None:
        super().__init__(cause.code, "{cause}", cause=cause.message)
        self.placed = placed


def orient(block: Block, lidar: LidarControl | None, caller: Caller) -> OrientedBlock:
    summary: list[Message] = []
    if lidar:
        from .lidar.calibration import calibrate  # needs torch, which a check otherwise spares

        block, summary = calibrate(block, lidar, caller)
    check_positions(block)
    placed = place(block, caller)
    if fault := diagnose(placed):
        raise MisfitError(fault, placed)
    return OrientedBlock(placed, summary)
