"""`stereo-dsm reconstruct`: from a survey to a DSM, stage by stage."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ...protocol.events import Note, Report, Result
from ...protocol.jobs.reconstruct import Reconstruct
from ...protocol.messages import Message, UserError
from ..core.calls import Caller
from ..core.grid import Grid
from ..execution.cluster import Cluster
from ..execution.tile_stages import match_tiles, plan_tiles, tile_digest
from ..execution.work_folder import WorkFolder
from ..execution.workers import Workers
from ..formats.outputs import Outputs
from ..formats.records import portable
from ..matching.memory import forget_shapes
from ..orientation.selection import PairSelection, select_pairs
from ..orientation.writing import OrientationFiles
from ..surface.assembly import fuse_tiles
from ..surface.estimates import Estimate
from ..surface.point_cloud import check_point_file
from ..surface.record import surface_record
from ..surface.writing import Measured, SurfaceFiles, write_surface
from .survey import block_of, claim_orientation_files, orient_block, source_files


def run(job: Reconstruct, report: Report) -> Result:
    forget_shapes()
    # The tiles are removed last, once the outputs are in place.
    with ExitStack() as cleanup, Outputs(source_files(job)) as outputs:
        files, orientation_files = _claim(job, outputs)
        workers = cleanup.enter_context(closing(_workers(job, report)))
        caller, weights = Caller(report, workers.call), workers.weights

        block = block_of(job)
        oriented = orient_block(job, block, caller)
        Estimate.of(oriented.placed, job.resolution, job.model)  # refuses a bad cell size early
        selection = select_pairs(oriented.placed, caller)
        estimate = _announced_estimate(job, selection, report)

        grid = Grid.covering(selection.placed.overlap.bounds, estimate.resolution, selection.crs)
        work = _work_folder(job, selection, grid, weights)
        cleanup.enter_context(work.claimed(report))
        plan = plan_tiles(selection, grid, bool(job.points), work, workers)
        tiles = match_tiles(plan, workers)
        if _work_folder(job, selection, grid, weights) != work:
            work.discard()
            raise UserError("input_changed", "An input was changed during the run. Start it again.")

        surface = fuse_tiles(selection, grid, tiles.by_pair, workers.device, report)
        orientation_files = orientation_files.write_changed(oriented.result)
        record = surface_record(
            oriented.result, selection, surface, estimate, job.model, workers.stored_model.record
        )
        record = portable(record | orientation_files.drafts, job.output)
        measured = write_surface(files, surface, record)
        if not measured.cells:
            work.discard()
            raise _nothing_matched(selection)

    values = _values(job, selection, estimate, measured, record) | orientation_files.places
    return Result(
        values | {"resumed_tiles": tiles.resumed},
        [_summary(values), *oriented.result.lines, *_left_out(selection)],
    )


def _beside(job: Reconstruct, ending: str) -> str:
    return f"{Path(job.output).with_suffix('')}_{ending}"


def _claim(job: Reconstruct, outputs: Outputs) -> tuple[SurfaceFiles, OrientationFiles]:
    if job.points:
        check_point_file(job.points)
    rasters = outputs.claim(job.output), outputs.claim(_beside(job, "quality.tif"))
    cameras = _beside(job, "cameras.csv")
    is_given = job.cameras and Path(job.cameras).resolve() == Path(cameras).resolve()
    ground = _beside(job, "ground.tif")
    return (
        SurfaceFiles(*rasters, outputs.claim(job.points) if job.points else None),
        claim_orientation_files(job, outputs, None if is_given else cameras, ground),
    )


def _workers(job: Reconstruct, report: Report) -> Workers:
    if job.scheduler:
        return Cluster(job.model, job.device, report, job.scheduler)
    return Workers(job.model, job.device, report)


def _announced_estimate(job: Reconstruct, selection: PairSelection, report: Report) -> Estimate:
    estimate = Estimate.of(selection.placed, job.resolution, job.model)
    for line in estimate.summary(selection.placed):
        report(Note(line))
    for warning in selection.warnings:
        report(Note(warning, warning=True))
    return estimate


def _work_folder(
    job: Reconstruct, selection: PairSelection, grid: Grid, weights: str
) -> WorkFolder:
    output = Path(job.output)
    folder = Path(job.scratch or output.parent).absolute() / f"{output.name}.work"
    return WorkFolder(folder, tile_digest(selection, grid, bool(job.points), weights))


def _nothing_matched(selection: PairSelection) -> UserError:
    return UserError(
        "nothing_matched",
        "No height could be measured in {image} and its neighbours. Choose an area with texture, "
        "and free of water and cloud.",
        image=selection.pairs[0].photos[0].image.source,
    )


def _values(
    job: Reconstruct,
    selection: PairSelection,
    estimate: Estimate,
    measured: Measured,
    record: dict[str, Any],
) -> dict[str, Any]:
    share = min(measured.cells * estimate.resolution**2 / selection.placed.overlap.area, 1)
    return {
        "output": job.output,
        "quality": _beside(job, "quality.tif"),
        "points": job.points,
        "resolution": estimate.resolution,
        "crs": selection.crs,
        "measured_km2": share * estimate.overlap_km2,
        "overlap_km2": estimate.overlap_km2,
        "coverage_percent": 100 * share,
        "height_range": measured.height_range,
        **{
            key: record[key]
            for key in ("pairs", "left_out", "orientation", "calibration")
            if key in record
        },
    }


def _left_out(selection: PairSelection) -> list[Message]:
    count = len(selection.left_out_record)
    return (
        [Message("Images or pairs left out: {count}. The DSM records why.", count=count)]
        if count
        else []
    )


def _summary(values: dict[str, Any]) -> Message:
    return Message(
        "Wrote {file}: {area:.3g} km² measured, {share:.1f}% of the stereo overlap.",
        file=values["output"],
        area=values["measured_km2"],
        share=values["coverage_percent"],
    )
