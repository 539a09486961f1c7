"""Every surface against every reference point, in one pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.points import NO_CLASS, class_name
from ..core.threads import in_threads
from .slope import BANDS, slope_bands
from .surface import Surface
from .tally import Tally
from .tiles import PointTiles, Tile

_CURVE_POINTS = 101


def tally_errors(
    tiles: PointTiles,
    surfaces: Sequence[Surface],
    distances: Sequence[float],
    slope_patch: int,
    report: Report,
) -> tuple[list[Tally], float]:
    """A tally for each surface, and roughly how many square metres hold points."""

    def tally_tile(tile: Tile) -> tuple[list[Tally], int]:
        bands, occupied = slope_bands(tile, slope_patch, tiles.cell_metres)
        tallies = [Tally(distances) for _ in surfaces]
        for surface, tally in zip(surfaces, tallies, strict=True):
            errors = surface.errors_in(tile)
            for batch in tile.batches():
                tally.add(errors(batch), batch.classes, bands[batch.patches(slope_patch)])
        return tallies, occupied

    totals, patches, every = [Tally(distances) for _ in surfaces], 0, list(tiles)
    for done, (tallies, occupied) in enumerate(in_threads(tally_tile, every), 1):
        report(Progress(Message("Scoring"), done, len(every)))
        patches += occupied
        for total, tally in zip(totals, tallies, strict=True):
            total.absorb(tally)
    return totals, patches * (slope_patch * tiles.cell_metres) ** 2


def score_row(surface: Surface, tally: Tally, curve_reach: float) -> dict[str, Any]:
    sizes = tally.errors().distances_from(0)
    distances = np.linspace(0, curve_reach, _CURVE_POINTS if len(sizes.values) else 0).round(6)
    return {
        "name": surface.name,
        "role": surface.role,
        "aligned": surface.shift is not None,
        **tally.figures(),
        "curve": {
            "distance": distances.tolist(),
            "accuracy": sizes.percent_up_to(distances).round(3).tolist(),
        },
        "by_class": [
            {
                "class": None if code == NO_CLASS else code,
                "name": class_name(code),
                **tally.figures(lidar_class=code),
            }
            for code in tally.classes()
        ],
        "by_slope": [
            {"slope": BANDS[band], "name": _band_name(band), **tally.figures(slope_band=band)}
            for band in tally.slope_bands()
        ],
    }


def round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten, for the end of a scale."""
    power = 10.0 ** np.floor(np.log10(value))
    return float(next(step * power for step in (1, 2, 5, 10) if step * power >= value))


def _band_name(band: int) -> Message:
    if degrees := BANDS[band]:
        return Message("{low}° to {high}°", low=degrees[0], high=degrees[1])
    return Message("Too few points to tell")
