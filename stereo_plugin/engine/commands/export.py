"""The files of an export, written block by block."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.events import Progress, Report, Result
from ...protocol.jobs.export import Export
from ...protocol.messages import Message, UserError
from ..core.grid import Grid, Window
from ..core.shading import hillshade
from ..formats.cog import BLOCK, CogWriter
from ..formats.crs import crs_name, horizontal, unit_name
from ..formats.drivers import RasterFormat, choose_format
from ..formats.heights import FILLED, FLAGS_ITEM, open_heights
from ..formats.outputs import Outputs
from ..formats.polygons import Polygons
from ..formats.sheets import read_sheets
from ..products.export_grid import (
    cell_metres,
    exported_record,
    placed,
    refuse_too_large,
    target_grid,
)
from ..products.exported_surface import Surface

_TILE = 4 * BLOCK


@dataclass
class _Tally:
    cells: int = 0
    filled: int = 0
    samples: list[np.ndarray] = field(default_factory=list)

    def add(self, heights: np.ndarray, filled: np.ndarray) -> None:
        known = np.isfinite(heights)
        self.cells += int(known.sum())
        self.filled += int((known & filled).sum())
        self.samples.append(heights[known][::997].copy())


@dataclass(frozen=True)
class _Files:
    """Writes windows of a surface in one format."""

    surface: Surface
    format: RasterFormat
    record: dict[str, Any]
    advance: Callable[[Window], None]

    def grid(self, window: Window) -> Grid:
        grid = self.surface.grid.subgrid(window)
        # Heights above the terrain are on no vertical datum.
        return replace(grid, crs=horizontal(grid.crs)) if self.surface.dtm else grid

    def write_heights(self, path: Path, window: Window, outline: Polygons | None = None) -> _Tally:
        grid, nodata, tally = self.grid(window), self.format.nodata, _Tally()
        has_band = self.surface.has_flags and self.format.holds_two_bands
        with ExitStack() as files:
            writer = CogWriter(
                path,
                grid,
                bands=("height", FILLED) if has_band else ("height",),
                nodata=nodata,
                unit=unit_name(self.surface.height_unit_m),
                record=self.record,
                driver=self.format.driver,
            )
            files.enter_context(writer)
            flag_writer = None
            if self.surface.has_flags and not has_band:
                beside = path.with_name(f"{path.stem}.{FILLED}.tif")
                flag_writer = files.enter_context(CogWriter(beside, grid, (FILLED,), "uint8", 255))
                writer.metadata[FLAGS_ITEM] = beside.name
            for tile in window.intersection(self.surface.grid.window).tiles(_TILE):
                heights, filled = self.surface.block(tile)
                if outline:
                    heights[~outline.mask(self.grid(tile))] = np.nan
                tally.add(heights, filled)
                place, empty = tile.relative_to(window), np.isnan(heights)
                layers = np.stack([heights, filled] if has_band else [heights])
                writer.write(place, np.where(empty, np.float32(nodata), layers))
                if flag_writer:
                    flag_writer.write(place, np.where(empty, np.uint8(255), filled))
                self.advance(tile)
            if not tally.cells:
                raise _Empty
        return tally

    def write_hillshade(self, path: Path, driver: str) -> None:
        window, unit_m = self.surface.grid.window, self.surface.height_unit_m
        grid = replace(self.surface.grid, crs=horizontal(self.surface.grid.crs))
        with CogWriter(path, grid, ("hillshade",), "uint8", 0, driver=driver) as writer:
            for tile in window.tiles(_TILE):
                heights, _ = self.surface.block(tile.padded(1))
                light = hillshade(heights * unit_m, cell_metres(grid))[1:-1, 1:-1]
                writer.write(tile, np.nan_to_num(1 + 254 * light).round().astype(np.uint8))
                self.advance(tile)


class _Empty(Exception):
    """Abandons a file that would hold no height."""


def run(job: Export, report: Report) -> Result:
    if job.sheet_field and not job.sheets:
        raise UserError("bad_option", "--sheet-field names a field of --sheets. Give that too.")
    dsm = placed(open_heights(job.dsm), job)
    grid, height_unit_m = target_grid(dsm, job)
    record = exported_record(dsm, job, grid, height_unit_m)
    overlap = Polygons(record["overlap"], grid.crs) if record.get("overlap") else None
    dtm = open_heights(job.above_dtm) if job.above_dtm else None
    outlines = read_sheets(job.sheets, job.sheet_field, grid) if job.sheets else {}
    windows = {name: grid.window_of(outline.bounds) for name, outline in outlines.items()}
    for window in windows.values():
        refuse_too_large(grid.subgrid(window), dsm.grid)
    work = [grid.window] * (2 if job.hillshade else 1) + list(windows.values())
    files = _Files(
        Surface(job, dsm, dtm, grid, height_unit_m, overlap),
        choose_format(job.output, job.format),
        record,
        _progress(report, [window.intersection(grid.window) for window in work]),
    )
    shade_driver = choose_format(job.hillshade, dtype="uint8").driver if job.hillshade else ""

    sheets = []
    with Outputs([job.dsm, job.above_dtm, job.sheets]) as outputs:
        draft = outputs.claim(job.output)
        shade_draft = outputs.claim(job.hillshade) if job.hillshade else None
        try:
            tally = files.write_heights(draft, grid.window)
        except _Empty:
            raise _nothing_to_export(job) from None
        if shade_draft:
            files.write_hillshade(shade_draft, shade_driver)
        for name, window in windows.items():
            sheet = draft.with_name(f"{draft.stem}_{name}{draft.suffix}")
            with suppress(_Empty):
                files.write_heights(sheet, window, outlines[name])
                sheets.append(Path(job.output).resolve().with_name(sheet.name))
        if job.sheets and not sheets:
            raise UserError(
                "no_overlap",
                "No polygon of {file} holds any height. Check that layer and its CRS.",
                file=job.sheets,
            )
    return _result(job, files, tally, sheets)


def _progress(report: Report, work: list[Window]) -> Callable[[Window], None]:
    done, total = 0, sum(window.width * window.height for window in work)

    def advance(tile: Window) -> None:
        nonlocal done
        done += tile.width * tile.height
        report(Progress(Message("Exporting"), done, total))

    return advance


def _nothing_to_export(job: Export) -> UserError:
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


def _result(job: Export, files: _Files, tally: _Tally, sheets: list[Path]) -> Result:
    grid = files.grid(files.surface.grid.window)
    filled_percent = 100 * tally.filled / tally.cells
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
    if files.surface.has_flags:
        summary.append(Message("{share:.1f}% of the heights are filled.", share=filled_percent))
    if sheets:
        summary.append(Message("Map sheets beside it: {count}.", count=len(sheets)))
    values = {
        "output": job.output,
        "hillshade": job.hillshade,
        "sheets": sheets,
        "filled_percent": filled_percent,
        "resolution": grid.cell_size,
        "crs": grid.crs,
        "height_range": np.percentile(np.concatenate(tally.samples), [2, 98]).tolist(),
    }
    return Result(values, summary)
