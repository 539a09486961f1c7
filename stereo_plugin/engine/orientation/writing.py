"""What the orientation stage has found, as files that a later run can be given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ..block.block import Block
from ..block.ortho_dem import HeightArray
from ..formats.cameras import write_cameras
from ..formats.cog import write_cog
from ..formats.crs import height_unit_name
from ..formats.outputs import Outputs
from ..formats.records import portable


@dataclass(frozen=True)
class OrientationFiles:
    """Each file's place and its draft, by the option that takes it."""

    claimed: dict[str, tuple[str, Path]]

    @classmethod
    def claim(cls, outputs: Outputs, **places: str | None) -> OrientationFiles:
        return cls({name: (at, outputs.claim(at)) for name, at in places.items() if at})

    @property
    def places(self) -> dict[str, str]:
        return {name: place for name, (place, _) in self.claimed.items()}

    def write(self, block: Block) -> dict[str, Path]:
        """Returns the drafts."""
        if "cameras" in self.claimed and block.cameras:
            place, draft = self.claimed["cameras"]
            record = block.cameras.record and portable(block.cameras.record, place)
            write_cameras(draft, replace(block.cameras, record=record))
        if isinstance(dem := block.ortho_dem, HeightArray):
            place, draft = self.claimed["ortho_dem"]
            write_cog(
                draft,
                dem.grid,
                dem.heights,
                unit=height_unit_name(block.crs),
                record=portable({"calibration": block.calibration}, place),
            )
        return {name: draft for name, (_, draft) in self.claimed.items()}
