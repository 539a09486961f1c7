"""`stereo-dsm orthophoto`: the images projected on their DSM."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...protocol.events import Report, Result
from ...protocol.jobs.orthophoto import Orthophoto
from ...protocol.messages import Message, UserError
from ..block.block import Block
from ..core.calls import Caller
from ..evaluation.comparison import open_dsm
from ..evaluation.history import history_of
from ..formats import crs as systems
from ..formats.cameras.provenance import sidecar_of
from ..formats.handles import close_rasters
from ..formats.heights import HeightRaster
from ..formats.library import cache_for, temporary_folder
from ..formats.outputs import Outputs
from ..formats.records import refuse_above_dtm, with_names
from ..formats.source_names import source_name
from ..orientation.stage import orient_cameras
from ..products.editing import moved
from ..products.orthophoto.stage import nothing_seen, plan_mosaic, write_mosaic
from .survey import block_of, images_of, orientation_options, source_files


def run(job: Orthophoto, report: Report) -> Result:
    dsm = open_dsm(job.dsm)
    refuse_above_dtm(dsm.record, job.dsm)
    with ExitStack() as cleanup:
        draft = cleanup.enter_context(Outputs([*source_files(job), job.dsm])).claim(job.output)
        scratch = cleanup.enter_context(temporary_folder(draft.parent))
        caller = Caller(report)
        if job.scheduler:
            from ..execution.cluster import Cluster  # needs torch, which is slow to import

            cluster = Cluster(job.model, job.device, report, job.scheduler)
            cleanup.enter_context(closing(cluster))
            caller = Caller(
                report, lambda calls: cluster.call([partial(_tidily, c) for c in calls])
            )
        block, cameras = _cameras_of(dsm, job, caller)
        _refuse_other_datum(dsm, block)
        cleanup.enter_context(cache_for([dsm.file, *(image.file for image in block.images)]))
        # The cameras know nothing of an export's shift, so the picture is moved afterwards.
        east, north, up = history_of(dsm.record)["shift"] or (0, 0, 0)
        mosaic = plan_mosaic(block, moved(dsm, -east, -north, -up), job.resolution, scratch, caller)
        images = [source.photo.image.source for source in mosaic.sources]
        record = with_names({"images": images, "cameras": cameras, "dsm": job.dsm})
        metres = systems.ground_metres(block.crs, mosaic.grid.bounds)
        if not (
            count := write_mosaic(draft, mosaic, (east / metres, north / metres), record, caller)
        ):
            raise nothing_seen(dsm)
    grid = mosaic.grid
    area_km2 = count * (grid.cell_size * metres) ** 2 / 1e6
    summary = Message(
        "Wrote {file}: {area:.3g} km² from {count} images, {width} x {height} pixels of "
        "{size:.3g} m.",
        file=job.output,
        area=area_km2,
        count=len(images),
        width=grid.width,
        height=grid.height,
        size=grid.cell_size * metres,
    )
    values = {"output": job.output, "resolution": grid.cell_size, "crs": grid.crs}
    return Result(values | record | {"area_km2": area_km2}, [summary])


def _tidily(call: Callable[[], Any]) -> Any:
    """A worker that kept the scratch raster open would keep Windows from removing it."""
    try:
        return call()
    finally:
        close_rasters()


def _cameras_of(dsm: HeightRaster, job: Orthophoto, caller: Caller) -> tuple[Block, str | None]:
    """The block as the DSM was made from it, and the file of its cameras."""
    record, images = dsm.record, images_of(job)
    cameras, ground = (
        Path(job.dsm).with_name(record.get(key) or "-") for key in ("cameras", "ortho_dem")
    )
    known = {*record.get("images", ()), *(each.get("image") for each in record.get("left_out", ()))}
    is_own_table = cameras.is_file() and sidecar_of(cameras).is_file()
    if is_own_table and known >= {source_name(image.source) for image in images}:
        job = job.with_oriented(cameras, ground)
        return block_of(job, images), job.cameras
    as_before = replace(job, downscale=record.get("downscale", job.downscale))
    block = orient_cameras(block_of(as_before, images), orientation_options(job), caller)
    if record.get("orientation", {}).get("height_checked") and not block.is_height_checked:
        raise UserError(
            "no_cameras",
            "{file} was made with cameras that were fitted to control, and these are not. Give "
            "{table} with --cameras, or the same control.",
            file=job.dsm,
            table=cameras.name,
        )
    return replace(block, options=replace(block.options, downscale=job.downscale)), job.cameras


def _refuse_other_datum(dsm: HeightRaster, block: Block) -> None:
    if history_of(dsm.record)["datum_changes"] and not systems.vertical_datum(block.crs):
        raise UserError(
            "unknown_datum",
            "The heights of {file} were converted to another datum, and that of the cameras is "
            "unknown. Name it with --height-crs.",
            file=dsm.source,
        )
