"""A DSM in the form that a client asks for."""

import math
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ...protocol.events import Report, Result
from ...protocol.jobs.export import Export
from ...protocol.messages import Message, UserError
from ..formats.crs import crs_name, unit_name
from ..formats.drivers import choose_format
from ..formats.heights import HeightRaster, open_heights
from ..formats.outputs import Outputs
from ..formats.polygons import Polygons
from ..formats.quality import SureHeights, open_deviations, quality_path
from ..formats.sheets import read_sheets
from ..products.editing import EditSettings, edited
from ..products.export_files import CellCounts, ExportedSurface, ExportWriter, NoHeights
from ..products.export_grid import ExportSettings, placed, refuse_too_large, target_grid
from ..products.export_record import exported_record


def run(job: Export, report: Report) -> Result:
    if job.sheet_field and not job.sheets:
        raise UserError("bad_option", "--sheet-field names a field of --sheets. Give that too.")
    if job.flatten_field and not job.flatten:
        raise UserError("bad_option", "--flatten-field names a field of --flatten. Give that too.")
    settings = job.unpack(ExportSettings)
    dsm = placed(edited(_source(job), job.unpack(EditSettings)), settings)
    grid, height_unit_m = target_grid(dsm, settings)
    record = exported_record(dsm, settings, grid, height_unit_m, asdict(job))
    overlap = Polygons(record["overlap"], grid.crs) if record.get("overlap") else None
    dtm = open_heights(job.above_dtm) if job.above_dtm else None
    outlines = read_sheets(job.sheets, job.sheet_field, grid) if job.sheets else {}
    windows = {name: grid.window_of(outline.bounds) for name, outline in outlines.items()}
    for window in windows.values():
        refuse_too_large(grid.subgrid(window), dsm.grid)
    work = [grid.window] * (2 if job.hillshade else 1) + list(windows.values())
    files = ExportWriter(
        ExportedSurface(settings, dsm, dtm, grid, height_unit_m, overlap),
        choose_format(job.output, job.format),
        record,
        report,
        sum(math.prod(window.intersection(grid.window).shape) for window in work),
    )
    shade_driver = choose_format(job.hillshade, dtype="uint8").driver if job.hillshade else ""

    sheets, output = [], Path(job.output)
    sheet_files = {name: f"{output.stem}_{name}{output.suffix}" for name in windows}
    edits = [job.flatten, job.refill, *job.patch]
    with Outputs([job.dsm, quality_path(job.dsm), job.above_dtm, job.sheets, *edits]) as outputs:
        draft = outputs.claim(job.output, beside=sheet_files.values())
        shade_draft = outputs.claim(job.hillshade) if job.hillshade else None
        try:
            counts = files.write_heights(draft, grid.window)
        except NoHeights:
            raise _nothing_to_export(job) from None
        if shade_draft:
            files.write_hillshade(shade_draft, shade_driver)
        for name, window in windows.items():
            sheet = draft.with_name(sheet_files[name])
            with suppress(NoHeights):
                files.write_heights(sheet, window, outlines[name])
                sheets.append(output.resolve().with_name(sheet.name))
        if job.sheets and not sheets:
            raise UserError(
                "no_overlap",
                "No polygon of {file} holds any height. Check that layer and its CRS.",
                file=job.sheets,
            )
    return _result(job, files, counts, sheets)


def _source(job: Export) -> HeightRaster:
    dsm = open_heights(job.dsm)
    if job.max_uncertainty is None:
        return dsm
    if not (deviations := open_deviations(dsm)):
        raise UserError(
            "no_uncertainty",
            "{file} has no standard deviations: they are band 4 of {quality}, on the same grid. "
            "Export the DSM where it was reconstructed, reconstruct it again, or set no largest "
            "uncertainty.",
            file=job.dsm,
            quality=quality_path(job.dsm).name,
        )
    return SureHeights(**vars(dsm), deviations=deviations, limit_m=job.max_uncertainty)


def _nothing_to_export(job: Export) -> UserError:
    if job.max_uncertainty and not job.above_dtm:
        return UserError(
            "no_heights",
            "{file} has no height with a standard deviation of {limit:g} m or less on the chosen "
            "grid. Allow a larger uncertainty.",
            file=job.dsm,
            limit=job.max_uncertainty,
        )
    if job.above_dtm:
        return UserError(
            "no_overlap",
            "{dtm} has no height where {file} has one. Check its area and CRS.",
            dtm=job.above_dtm,
            file=job.dsm,
        )
    return UserError(
        "no_heights",
        "{file} has no height on the chosen grid. Check the file and the cell size.",
        file=job.dsm,
    )


def _result(job: Export, files: ExportWriter, counts: CellCounts, sheets: list[Path]) -> Result:
    grid = files.grid(files.surface.grid.window)
    filled_percent = 100 * counts.filled / counts.cells
    summary = [
        Message(
            "Wrote {file}: {width} x {height} cells of {size:g} in {crs}, heights in {unit}.",
            file=job.output,
            width=grid.width,
            height=grid.height,
            size=grid.cell_size,
            crs=crs_name(grid.crs),
            unit=unit_name(files.surface.height_unit_m) or "?",
        )
    ]
    if limit := job.max_uncertainty:
        summary.append(
            Message("Cells with a standard deviation above {limit:g} m are dropped.", limit=limit)
        )
    if files.surface.has_flags:
        summary.append(
            Message("{share:.1f}% of the heights are filled or edited.", share=filled_percent)
        )
    if sheets:
        summary.append(Message("Map sheets beside it: {count}.", count=len(sheets)))
    values = {
        "output": job.output,
        "hillshade": job.hillshade,
        "sheets": sheets,
        "filled_percent": filled_percent,
        "resolution": grid.cell_size,
        "crs": grid.crs,
        "height_range": np.percentile(np.concatenate(counts.samples), [2, 98]).tolist(),
    }
    return Result(values, summary)
