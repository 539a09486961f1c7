"""Every surface against every reference point, in one pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ...protocol.references import ReferenceSource
from ..core.points import NO_CLASS, class_name
from ..core.threads import in_threads
from ..formats.crs import crs_name, horizontal, vertical_datum
from ..formats.references.listing import reference_title
from ..formats.source_names import source_name, without_grid_folders
from .comparison import Comparison
from .history import history_of
from .slope import BANDS, POINTS_PER_PATCH, slope_bands
from .surface import ScoredSurface
from .tally import ErrorTally
from .tiles import PointTile, PointTiles

RESULT_VERSION = 1
_CURVE_POINTS = 101
_LEAST_COVERED = 0.7  # of the area; a reference that covers less gets a warning
_OF_THE_ROW_ONLY = ("name", "role", "aligned", "curve")


def score(
    comparison: Comparison,
    tiles: PointTiles,
    surfaces: list[ScoredSurface],
    distances: Sequence[float],
) -> tuple[dict[str, Any], list[ErrorTally]]:
    """The result's values, and the errors of each surface."""
    patch = tiles.patch_holding(POINTS_PER_PATCH)
    tallies, covered_m2 = _tally_errors(tiles, surfaces, distances, patch, comparison.report)
    if (covered := covered_m2 / comparison.area_m2) < _LEAST_COVERED:
        message = Message(
            "The reference covers about {share:.2g}% of the area at most. The scores say nothing "
            "about the rest.",
            share=100 * covered,
        )
        comparison.note(message, warning=True)
    own = [tally for surface, tally in zip(surfaces, tallies, strict=True) if surface.role == "dsm"]
    figures = own[-1].figures()
    if not (own[0].figures()["measured_points"] and figures["measured_points"]):
        raise comparison.nothing_measured()
    limit = round_up(max(abs(figures["median_error"]) + 3 * figures["nmad"], 1))
    reach = max(limit, round_up(2 * max(*distances, tiles.cell_metres)))
    rows = [
        {**_row(surface, tally, reach), "shift": comparison.in_metres(surface.shift)}
        for surface, tally in zip(surfaces, tallies, strict=True)
    ]
    for row in rows:
        if not row["measured_points"]:
            message = Message("{name} has no measured height in the area.", name=row["name"])
            comparison.note(message, warning=True)
    crs, datum = tiles.grid.crs, vertical_datum(tiles.grid.crs)
    return {
        "version": RESULT_VERSION,
        **{key: value for key, value in rows[0].items() if key not in _OF_THE_ROW_ONLY},
        "shift": rows[len(own) - 1]["shift"],
        "area_m2": comparison.area_m2,
        "area_source": comparison.area_source,
        "cell_size": tiles.cell_metres,
        "crs": crs_name(horizontal(crs)),
        "height_datum": datum and without_grid_folders(datum),
        "references": [
            reference_title(ReferenceSource.parse(text)) for text in comparison.inputs.references
        ],
        "reference_files": [source_name(file) for file in comparison.reference.files],
        "notes": comparison.notes,
        "warnings": comparison.warnings,
        "difference_limit": limit,
        "slope_patch": patch * tiles.cell_metres,
        "scores": rows,
    }, tallies


def _tally_errors(
    tiles: PointTiles,
    surfaces: list[ScoredSurface],
    distances: Sequence[float],
    slope_patch: int,
    report: Report,
) -> tuple[list[ErrorTally], float]:
    """A tally for each surface, and roughly how many square metres hold points."""

    def tally_tile(tile: PointTile) -> tuple[list[ErrorTally], int]:
        bands, occupied = slope_bands(tile, slope_patch, tiles.cell_metres)
        tallies = [ErrorTally(distances, tiles.cell_metres) for _ in surfaces]
        for surface, tally in zip(surfaces, tallies, strict=True):
            errors_of, read = surface.errors_in(tile), surface.read_deviations
            deviations_of = surface.cells_in(tile, read) if read else None
            for batch in tile.batches():
                errors = errors_of(batch)
                tally.add(errors, batch.classes, bands[batch.patches(slope_patch)])
                if deviations_of:
                    tally.uncertainty.add(errors, deviations_of(batch))
        return tallies, occupied

    totals, patches, every = (
        [ErrorTally(distances, tiles.cell_metres) for _ in surfaces],
        0,
        list(tiles),
    )
    for done, (tallies, occupied) in enumerate(in_threads(tally_tile, every), 1):
        report(Progress(Message("Scoring"), done, len(every)))
        patches += occupied
        for total, tally in zip(totals, tallies, strict=True):
            total.absorb(tally)
    return totals, patches * (slope_patch * tiles.cell_metres) ** 2


def _row(surface: ScoredSurface, tally: ErrorTally, curve_reach: float) -> dict[str, Any]:
    sizes = tally.errors().distances_from(0)
    distances = np.linspace(0, curve_reach, _CURVE_POINTS if len(sizes.values) else 0).round(6)
    return {
        "name": surface.name,
        "role": surface.role,
        "aligned": surface.shift is not None,
        "history": history_of(surface.record),
        "left_out": surface.record.get("left_out", []),
        **tally.figures(),
        "uncertainty": tally.uncertainty.figures(),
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
