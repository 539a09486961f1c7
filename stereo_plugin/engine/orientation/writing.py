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
from .report import OrientationResult


@dataclass(frozen=True)
class OrientationFiles:
    """Each file's place and its draft, by the option that takes it."""

    claimed: dict[str, tuple[str, Path]]

    @classmethod
    def claim(cls, outputs: Outputs, **places: str | None) -> OrientationFiles:
        return cls({name: (at, outputs.claim(at)) for name, at in places.items() if at})

    def write(self, block: Block) -> OrientationFiles:
        """Returns the files that the block had something for."""
        written = {}
        if "cameras" in self.claimed:
            place, draft = written["cameras"] = self.claimed["cameras"]
            views = [photo.view for photo in block.photos]
            cameras = block.with_views(views, {"left_out": block.left_out_record}).cameras
            assert cameras is not None and cameras.record is not None  # nosec B101
            write_cameras(draft, replace(cameras, record=portable(cameras.record, place)))
        if isinstance(dem := block.ortho_dem, HeightArray):
            place, draft = written["ortho_dem"] = self.claimed["ortho_dem"]
            record = portable({"calibration": block.calibration}, place)
            write_cog(draft, dem.grid, dem.heights, unit=height_unit_name(block.crs), record=record)
        return OrientationFiles(written)

    def write_changed(self, result: OrientationResult) -> OrientationFiles:
        return self.write(result.block) if result.is_changed else OrientationFiles({})

    @property
    def places(self) -> dict[str, str]:
        return {name: place for name, (place, _) in self.claimed.items()}

    @property
    def drafts(self) -> dict[str, Path]:
        return {name: draft for name, (_, draft) in self.claimed.items()}
