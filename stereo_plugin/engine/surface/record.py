"""What a DSM records of how it was made."""

from typing import Any

from ...protocol.version import VERSION
from ..formats import crs as systems
from ..formats.seen_ground import inherited_ground
from ..orientation.report import OrientationResult
from ..orientation.selection import PairSelection
from .assembly import FusedSurface
from .estimates import Estimate


def surface_record(
    orientation: OrientationResult,
    selection: PairSelection,
    surface: FusedSurface,
    estimate: Estimate,
    model: str,
    model_record: dict[str, Any],
) -> dict[str, Any]:
    block = selection.placed.block
    options, crs = block.options, block.crs
    vertical, datum = systems.vertical(crs), systems.vertical_datum(crs)
    shifts = (surface.shifts / block.height_scale).tolist()
    return {
        "kind": block.imagery.value,
        "images": [image.source for image in block.images],
        "cameras": options.cameras,
        "ortho_dem": options.ortho_dem,
        "ortho_height": options.ortho_height,
        "overlap": selection.placed.overlap.wkt,
        "height_datum": vertical.to_wkt() if vertical and datum else datum or "unknown",
        "height_unit_m": systems.metres_per_height_unit(crs),
        "release": VERSION,
        "model": model,
        **inherited_ground(model_record, selection.placed.overlap),
        "downscale": options.downscale,
        "pixel_size": estimate.gsd,
        "pairs": [
            {**pair.names, "base_to_height": pair.base_to_height, "height_shift": shift}
            for pair, shift in zip(selection.pairs, shifts, strict=True)
        ],
        "orientation": orientation.record,
        "left_out": selection.left_out_record,
        **({"calibration": block.calibration} if block.calibration else {}),
    }
