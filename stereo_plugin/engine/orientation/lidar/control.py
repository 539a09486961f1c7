"""The LiDAR, or other reference surface, that cameras are calibrated on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....protocol.events import Note, Report
from ...block.fingerprint import file_stamp
from ...core.grid import Bounds
from ...formats import crs as systems
from ...formats.references import Reference, ReferenceOptions, open_reference
from ...formats.references.listing import open_readers


@dataclass(frozen=True)
class LidarControl:
    sources: tuple[str, ...]
    options: ReferenceOptions
    model: str  # that matches the images against it
    device: str

    @property
    def files(self) -> list[str]:
        return [reader.source.path for reader in open_readers(self.sources)[0]]

    def stamps(self) -> list[object]:
        """What tells this reference from any other, or from itself after a change."""
        return [self.sources, self.options, *map(file_stamp, self.files)]

    def open(self, map_crs: str, height_crs: str | None, report: Report) -> Reference:
        """Heights come from the reference, so they keep its datum unless another is named."""
        own = open_reference(self.sources, self.options, map_crs).parts[0][1].crs
        crs = systems.with_heights(map_crs, height_crs or (systems.vertical_datum(own) and own))
        reference = open_reference(self.sources, self.options, crs)
        for message in reference.warnings:
            report(Note(message, warning=True))
        return reference


def points_of(reference: Reference, bounds: Bounds, report: Report) -> Iterator[np.ndarray]:
    """Chunks of (x, y, z) rows, all in map units."""
    metres = systems.metres_per_unit(reference.crs)
    for points in reference.chunks(bounds, report):
        yield np.column_stack([points.x, points.y, points.z / metres])
