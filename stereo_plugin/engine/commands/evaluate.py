"""Scoring DSMs against a reference."""

import json
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.events import Progress, Report, Result, plain
from ...protocol.jobs.evaluate import Evaluate
from ...protocol.messages import Message, UserError
from ...protocol.references import ReferenceSource
from ..core.grid import Grid, Window
from ..evaluation.comparison import Comparison, open_dsm
from ..evaluation.maps import Overview, patch_means
from ..evaluation.offsets import offset_warning
from ..evaluation.scoring import round_up, score_row, tally_errors
from ..evaluation.slope import POINTS_PER_PATCH
from ..evaluation.surface import Surface
from ..evaluation.tables import scope, summary, write_csv
from ..evaluation.tally import Tally
from ..evaluation.tiles import PointTiles
from ..formats.cog import CogWriter
from ..formats.crs import crs_name, horizontal, metres_per_height_unit, vertical_datum
from ..formats.heights import HeightRaster, open_heights
from ..formats.locators import Locator
from ..formats.outputs import Outputs
from ..formats.polygons import Polygons
from ..formats.records import DEM_LOCATOR
from ..formats.styles import write_difference_style

RESULT_VERSION = 1
_MOSTLY = 0.7
_OUTPUTS = ("difference", "report", "csv", "json_file")
_OF_THE_ROW_ONLY = ("name", "role", "aligned", "curve")


def run(job: Evaluate, report: Report) -> Result:
    comparison = Comparison.open(job, report)
    compared = [open_dsm(source) for source in job.compare]
    held_out = _leave_out_calibration(comparison, [comparison.dsm, *compared])
    surfaces = _surfaces(job, comparison, compared)
    ortho_dem = (comparison.dsm.record or {}).get("ortho_dem")
    inputs = [job.dsm, *job.compare, job.area, job.exclude, ortho_dem, *job.references]

    with Outputs([*inputs, *comparison.reference.files]) as outputs:
        drafts = {
            name: outputs.claim(getattr(job, name)) for name in _OUTPUTS if getattr(job, name)
        }
        with comparison.points() as tiles:
            surfaces = _checked_and_aligned(job, comparison, tiles, surfaces)
            patch = tiles.patch_holding(POINTS_PER_PATCH)
            tallies, covered_m2 = tally_errors(tiles, surfaces, job.distance, patch, report)
            _mention_gaps(comparison, covered_m2 / comparison.area_m2)
            values = _values(job, comparison, tiles, surfaces, tallies)
            values |= {"held_out": held_out, "slope_patch": patch * tiles.cell_metres}
            values["scope"] = scope(values)

            if job.difference:
                shown = [surface for surface in surfaces if surface.role == "dsm"][-1]
                _write_difference(drafts["difference"], tiles, shown, report)
                write_difference_style(drafts["difference"], values["difference_limit"])
            if job.report:
                from ..evaluation.report import write_report  # matplotlib is slow to load

                report(Progress(Message("Writing the report"), 0, 1))
                overview = Overview(tiles, tiles.grid.window_of(comparison.area.bounds))
                write_report(drafts["report"], job, values, overview, surfaces, tallies)
        if job.csv:
            write_csv(drafts["csv"], values)
        if job.json_file:
            drafts["json_file"].write_text(json.dumps(values, indent=2, default=plain), "utf-8")
    return Result(values, summary(values))


def _leave_out_calibration(comparison: Comparison, dsms: list[HeightRaster]) -> bool:
    """A DSM fitted to some blocks of the LiDAR would flatter itself on them."""
    fits = [(fit, dsm.grid.crs) for dsm in dsms if (fit := (dsm.record or {}).get("calibration"))]
    for fit, crs in fits:
        comparison.area = comparison.area.difference(Polygons(fit["blocks"], crs))
    if any(fit.get("ground_from_reference") for fit, _ in fits):
        message = Message(
            "The orthophotos' DEM was taken from the LiDAR's ground points, in the held-out "
            "blocks too. Heights there are not wholly independent of the reference."
        )
        comparison.note(message)
    return bool(fits)


def _surfaces(job: Evaluate, comparison: Comparison, compared: list[HeightRaster]) -> list[Surface]:
    sources = [job.dsm, *job.compare]
    if len(job.label) > len(sources):
        raise UserError("bad_option", "There are more names than DSMs. Give one for each DSM.")
    files = [Path(source).name for source in sources]
    defaults = (
        files
        if len(set(files)) == len(files)
        else [str(Path(*Path(s).parts[-2:])) for s in sources]
    )
    first, *names = (label or default for label, default in zip_longest(job.label, defaults))
    grid = comparison.dsm.grid
    surfaces = [comparison.surface(first)]
    for name, dsm in zip(names, compared, strict=True):
        surfaces.append(Surface(name, "compared", partial(_resampled, dsm, grid, "near")))
    if projection_surface := _projection_surface(comparison):
        surfaces.append(projection_surface)
    return surfaces


def _projection_surface(comparison: Comparison) -> Surface | None:
    """What the orthophotos were projected on, which is what was known before matching."""
    record, grid = comparison.dsm.record or {}, comparison.dsm.grid
    if name := record.get("ortho_dem"):
        source = Locator(**record[DEM_LOCATOR]).find(name, [comparison.dsm.source]) or name
        try:
            read = partial(_resampled, open_heights(source), grid, "bilinear")
            read(Window(grid.width // 2, grid.height // 2, 1, 1))
        except UserError as error:
            message = Message("The orthophotos' DEM is not scored. {cause}", cause=error.message)
            comparison.note(message, warning=True)
            return None
        return Surface(Path(source).name, "ortho_dem", read)
    if record.get("ortho_height") is not None:
        level = record["ortho_height"] * record["height_unit_m"]
        return Surface(f"z = {level:g} m", "ortho_dem", lambda window: np.full(window.shape, level))
    return None


def _resampled(raster: HeightRaster, grid: Grid, method: str, window: Window) -> np.ndarray:
    part = grid.subgrid(window)
    heights = raster.heights_on(part, method) * np.float64(metres_per_height_unit(grid.crs))
    if raster.filled and method == "near":
        heights[raster.filled.warp(part, method) > 0] = np.nan
    return heights


def _checked_and_aligned(
    job: Evaluate, comparison: Comparison, tiles: PointTiles, surfaces: list[Surface]
) -> list[Surface]:
    """Each surface, followed by its aligned self where that was asked for."""
    rows = []
    for done, surface in enumerate(surfaces):
        rows.append(surface)
        if surface.role == "ortho_dem":
            continue
        if warning := offset_warning(tiles, surface):
            comparison.note(warning, warning=True)
        if job.align:
            comparison.report(Progress(Message("Aligning"), done, len(surfaces)))
            rows += filter(None, [comparison.aligned(tiles, surface)])
    return rows


def _mention_gaps(comparison: Comparison, covered: float) -> None:
    if covered < _MOSTLY:
        message = Message(
            "The reference covers about {share:.2g}% of the area at most. The scores say nothing "
            "about the rest.",
            share=100 * covered,
        )
        comparison.note(message, warning=True)


def _values(
    job: Evaluate,
    comparison: Comparison,
    tiles: PointTiles,
    surfaces: list[Surface],
    tallies: list[Tally],
) -> dict[str, Any]:
    own = [tally for surface, tally in zip(surfaces, tallies, strict=True) if surface.role == "dsm"]
    figures = own[-1].figures()
    if not (own[0].figures()["measured_points"] and figures["measured_points"]):
        raise comparison.nothing_measured()
    limit = round_up(max(abs(figures["median_error"]) + 3 * figures["nmad"], 1))
    reach = max(limit, round_up(2 * max(job.distance)))
    rows = [
        {**score_row(surface, tally, reach), "shift": comparison.in_metres(surface.shift)}
        for surface, tally in zip(surfaces, tallies, strict=True)
    ]
    for row in rows:
        if not row["measured_points"]:
            message = Message("{name} has no measured height in the area.", name=row["name"])
            comparison.note(message, warning=True)
    crs = tiles.grid.crs
    return {
        "version": RESULT_VERSION,
        **{key: value for key, value in rows[0].items() if key not in _OF_THE_ROW_ONLY},
        "shift": rows[len(own) - 1]["shift"],
        "area_m2": comparison.area_m2,
        "area_source": comparison.area_source,
        "cell_size": tiles.cell_metres,
        "crs": crs_name(horizontal(crs)),
        "height_datum": vertical_datum(crs),
        "references": [ReferenceSource.parse(text).title for text in job.references],
        "reference_files": comparison.reference.files,
        "notes": comparison.notes,
        "warnings": comparison.warnings,
        "difference_limit": limit,
        **{name: getattr(job, name) for name in _OUTPUTS},
        "scores": rows,
    }


def _write_difference(path: Path, tiles: PointTiles, surface: Surface, report: Report) -> None:
    grid, every = tiles.grid, list(tiles)
    flat = Grid(grid.transform, grid.width, grid.height, horizontal(grid.crs))
    with CogWriter(path, flat, bands=("DSM minus reference",), unit="m") as writer:
        for done, tile in enumerate(every):
            report(Progress(Message("Writing the difference"), done, len(every)))
            window = tile.window.intersection(grid.window)
            if not window.is_empty:
                errors = patch_means(tile, 1, surface.errors_in(tile))
                writer.write(window, errors[window.relative_to(tile.window).slices])
