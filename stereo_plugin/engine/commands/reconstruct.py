"""The steps of a reconstruction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.events import Note, Progress, Report, Result
from ...protocol.jobs.reconstruct import Reconstruct
from ...protocol.messages import Message, UserError
from ..block.opening import absolute, source_files
from ..block.pairs import Pair
from ..core.grid import Grid
from ..execution.cluster import Cluster
from ..execution.tasks import Patch, ScoutTask, Task
from ..execution.work_folder import WorkFolder, fingerprint, is_finished
from ..execution.workers import Workers
from ..formats import crs as systems
from ..formats.cog import CogWriter
from ..formats.outputs import Outputs
from ..formats.records import portable
from ..matching.memory import forget_shapes
from ..orientation.stage import Plan
from ..surface.assembly import Assembly, Block
from ..surface.coarse_match import Scout
from ..surface.estimates import Estimate
from ..surface.fusion import QUALITY_BANDS
from ..surface.point_cloud import check_point_file, point_writer

_HEIGHT_SAMPLES = 100_000  # for the range of the colour ramp


@dataclass(frozen=True)
class _Drafts:
    dsm: Path
    quality: Path
    points: Path | None


def run(job: Reconstruct, report: Report) -> Result:
    forget_shapes()
    if job.calibrate_on:
        return _calibrated(job, report)
    with ExitStack() as cleanup, Outputs(source_files(job)) as outputs:
        return reconstruct(job, report, outputs, cleanup, {})


def _calibrated(job: Reconstruct, report: Report) -> Result:
    from ..orientation.lidar.calibration import find_cameras, reference_files  # slow to import

    with ExitStack() as cleanup, Outputs([*source_files(job), *reference_files(job)]) as outputs:
        found = find_cameras(job, outputs, report)
        result = reconstruct(found.job, report, outputs, cleanup, found.fields)
    return Result(result.values | found.fields, [*result.summary, *found.summary])


def reconstruct(
    job: Reconstruct, report: Report, outputs: Outputs, cleanup: ExitStack, notes: dict[str, Any]
) -> Result:
    """`notes` go into the record. `cleanup` removes the tiles, so it should outlast `outputs`."""
    output = Path(job.output)
    quality = output.with_name(f"{output.stem}_quality.tif")
    if job.points:
        check_point_file(job.points)
    points = outputs.claim(job.points) if job.points else None
    drafts = _Drafts(outputs.claim(output), outputs.claim(quality), points)
    workers = cleanup.enter_context(closing(_workers(job, report)))

    plan = Plan(job, report, workers.call)
    plan.check()
    for line in Estimate.of(plan, job.resolution).summary(plan):
        report(Note(line))
    weights, device = workers.start()
    usable = plan.complete()
    pairs, survey, overlap = [pair for pair, _ in usable], plan.survey, plan.overlap
    estimate = Estimate.of(plan, job.resolution)
    grid = Grid.covering(overlap.bounds, estimate.resolution, survey.crs)

    settings = {"cells": grid.transform, "points": bool(job.points), "model": weights}
    folder = Path(job.scratch or output.parent).absolute() / f"{output.name}.work"
    work = WorkFolder(folder, fingerprint(plan, **settings))
    cleanup.enter_context(work.claimed(report))
    scouts = [ScoutTask(Scout.of(pair, found), grid, work) for pair, found in usable]
    patches, resumed = _measure(scouts, bool(job.points), workers, report)
    if fingerprint(plan, **settings) != work.digest:
        work.discard()
        raise UserError("input_changed", "An input was changed during the run. Start it again.")

    coarseness = np.array([pair.height_per_pixel for pair in pairs])
    assembly = Assembly(grid, patches, coarseness)
    shifts = assembly.shifts(report)
    used = [_entry(p, shift / survey.height_scale) for p, shift in zip(pairs, shifts, strict=True)]
    record = {**_record(plan, estimate), "pairs": used, **notes}
    record = portable(record | {"ortho_dem": job.ortho_dem}, output)
    blocks = assembly.blocks(shifts, overlap, device, report)
    with ExitStack() as files:
        cloud = drafts.points and files.enter_context(
            point_writer(drafts.points, grid, survey.height_scale)
        )
        if cloud:
            blocks = _also(blocks, lambda block: cloud.write(block, shifts, coarseness))
        cells, height_range = _write(drafts, grid, blocks, survey.height_scale, record)
    if not cells:
        work.discard()
        raise UserError(
            "nothing_matched",
            "No height could be measured in {image} and its neighbours. Choose an area with "
            "texture, and free of water and cloud.",
            image=pairs[0].photos[0].image.source,
        )

    measured = estimate.overlap_km2 * cells * grid.cell_size**2 / overlap.area
    coverage = min(100 * measured / estimate.overlap_km2, 100)
    values = {
        "output": job.output,
        "quality": str(quality),
        "points": job.points,
        "resolution": estimate.resolution,
        "crs": survey.crs,
        "measured_km2": measured,
        "overlap_km2": estimate.overlap_km2,
        "coverage_percent": coverage,
        "height_range": height_range,
        "resumed_tiles": resumed,
        "pairs": used,
    }
    line = Message(
        "Wrote {file}: {area:.3g} km² measured, {share:.1f}% of the stereo overlap.",
        file=job.output,
        area=measured,
        share=coverage,
    )
    return Result(values, [line])


def _workers(job: Reconstruct, report: Report) -> Workers:
    if job.scheduler:
        return Cluster(job.model, job.device, report, job.scheduler)
    return Workers(job.model, job.device, report)


def _measure(
    scouts: list[ScoutTask], with_points: bool, workers: Workers, report: Report
) -> tuple[list[list[Patch]], int]:
    """Each pair's patches, and how many of them an earlier run had left."""

    def finish(stage: Message, tasks: Iterable[Task], done: int, total: int) -> None:
        report(Progress(stage, done, total))
        for count, _ in enumerate(workers.run(t for t in tasks if not is_finished(t.path)), 1):
            report(Progress(stage, done + count, total))

    finish(
        Message("Finding heights"), scouts, sum(is_finished(s.path) for s in scouts), len(scouts)
    )
    # Tasks are made twice rather than kept, since each holds its pair's guide.
    patches = [[task.patch for task in scout.tiles(with_points)] for scout in scouts]
    resumed = sum(is_finished(patch.path) for own in patches for patch in own)
    if resumed:
        report(Note(Message("Resuming. Finished tiles: {count}.", count=resumed)))
    tasks = (task for scout in scouts for task in scout.tiles(with_points))
    finish(Message("Matching"), tasks, resumed, sum(map(len, patches)))
    return patches, resumed


def _also(blocks: Iterable[Block], use: Callable[[Block], None]) -> Iterator[Block]:
    for block in blocks:
        use(block)
        yield block


def _write(
    drafts: _Drafts,
    grid: Grid,
    blocks: Iterable[Block],
    height_scale: float,
    record: dict[str, Any],
) -> tuple[int, list[float]]:
    """The count of measured cells, and the range that holds most of their heights."""
    cells, samples = 0, [np.empty(0)]
    stride = grid.width * grid.height // _HEIGHT_SAMPLES + 1
    unit = systems.height_unit_name(grid.crs)
    with (
        CogWriter(drafts.dsm, grid, unit=unit, record=record) as dsm,
        CogWriter(drafts.quality, grid, QUALITY_BANDS) as quality,
    ):
        for block in blocks:
            heights = block.heights / height_scale
            dsm.write(block.window, heights)
            quality.write(block.window, block.quality / np.reshape([1, 1, height_scale], (3, 1, 1)))
            measured = heights[np.isfinite(heights)]
            cells += len(measured)
            samples.append(measured[::stride].copy())
    return cells, np.percentile(np.concatenate(samples), [2, 98]).tolist() if cells else []


def _entry(pair: Pair, shift: float) -> dict[str, Any]:
    return {**pair.names, "base_to_height": pair.base_to_height, "height_shift": float(shift)}


def _record(plan: Plan, estimate: Estimate) -> dict[str, Any]:
    job, crs = plan.job, plan.survey.crs
    vertical, datum = systems.vertical(crs), systems.vertical_datum(crs)
    return {
        "kind": plan.survey.kind.value,
        "images": [image.source for image in plan.images],
        "cameras": job.cameras and absolute(job.cameras),
        "ortho_dem": job.ortho_dem and absolute(job.ortho_dem),
        "ortho_height": job.ortho_height,
        "overlap": plan.overlap.wkt,
        "height_datum": vertical.to_wkt() if vertical and datum else datum or "unknown",
        "height_unit_m": systems.metres_per_height_unit(crs),
        "model": job.model,
        "downscale": job.downscale,
        "pixel_size": estimate.pixel_size,
    }
