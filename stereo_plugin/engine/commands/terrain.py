"""`stereo-dsm terrain`: bare earth from a DSM, and what follows from it."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...protocol.events import Report, Result
from ...protocol.jobs.terrain import Terrain
from ...protocol.messages import Message, UserError
from ..core.grid import Window
from ..formats import contours
from ..formats.heights import HeightRaster, open_heights
from ..formats.layer_files import check_layer_file
from ..formats.library import cache_for, temporary_folder
from ..formats.outputs import Outputs
from ..formats.records import refuse_above_dtm
from ..products.terrain.files import TerrainFiles, heights_above, write_terrain
from ..products.terrain.stage import BareEarth, find_bare_earth
from ..products.tiles import stored

if TYPE_CHECKING:
    from ..formats.ground_class import PointCloud

_USUAL_CONTOURS, _MOST_CONTOURS = 40, 2000
_FINEST_INTERVAL = 0.5
_SOUNDINGS = 8  # each way across the DSM, for a first look at its relief


def run(job: Terrain, report: Report) -> Result:
    if job.contour_interval and not job.contours:
        raise UserError("bad_option", "--contour-interval is that of --contours. Give that too.")
    dsm = open_heights(job.dsm)
    refuse_above_dtm(dsm.record, job.dsm)
    if job.contours:
        check_layer_file(job.contours, contours.LAYER)
    if job.contour_interval:
        _interval(job, _rough_relief(dsm))  # refuses too fine a one before the work
    cloud = None
    if job.points:
        from ..formats.ground_class import PointCloud  # laspy is slow to import

        cloud = PointCloud(job.points, dsm.grid.crs)
    points = f"{Path(job.output).with_suffix('')}_points.laz" if cloud else None
    places = {
        "output": job.output,
        "heights": job.heights,
        "contours": job.contours,
        "points": points,
    }

    with Outputs([job.dsm, job.points]) as outputs, cache_for([dsm.file]):
        drafts = {name: outputs.claim(place) for name, place in places.items() if place}
        with temporary_folder(drafts["output"].parent) as scratch:
            earth = find_bare_earth(dsm, scratch, report)
            files = TerrainFiles(drafts["output"], drafts.get("heights"))
            counts = write_terrain(files, earth, report)
            low, high = np.percentile(np.concatenate(counts.samples), [2, 98]).tolist()
            share, interval = 100 * counts.filled / counts.cells, None
            summary = [
                Message(
                    "Wrote {file}: {share:.1f}% of the terrain is interpolated.",
                    file=job.output,
                    share=share,
                )
            ]
            if job.contours:
                interval = _interval(job, high - low)
                smooth = stored(
                    scratch / "smooth.tif", earth.surface.grid, earth.smooth_tiles(report)
                )
                contours.write_contours(drafts["contours"], smooth, interval)
                summary.append(Message("Contours lie {step:g} apart.", step=interval))
        if cloud:
            count = _classify(job, cloud, earth, drafts, report)
            summary.append(Message("Ground points in {file}: {count}.", file=points, count=count))
    figures = {
        "interpolated_percent": share,
        "contour_interval": interval,
        "height_range": [low, high],
    }
    return Result(places | figures, summary)


def _rough_relief(dsm: HeightRaster) -> float:
    """Between the quartiles of a few cells, and so hardly more than that of the terrain."""
    rows, cols = (np.linspace(0, side - 1, _SOUNDINGS, dtype=int) for side in dsm.grid.shape)
    cells = [Window(col, row, 1, 1) for row in rows.tolist() for col in cols.tolist()]
    heights = np.ravel([dsm.read(cell) for cell in cells])
    heights = heights[np.isfinite(heights)]
    return float(np.ptp(np.percentile(heights, [25, 75]))) if len(heights) else 0


def _interval(job: Terrain, relief: float) -> float:
    if not job.contour_interval:
        least = max(relief / _USUAL_CONTOURS, _FINEST_INTERVAL)
        power = 10 ** math.floor(math.log10(least))
        return next(step * power for step in (1, 2, 5, 10) if step * power >= least)
    if relief / job.contour_interval > _MOST_CONTOURS:
        raise UserError(
            "too_large",
            "Contours {step:g} apart would lie on more than {most} levels. Choose a larger "
            "interval.",
            step=job.contour_interval,
            most=_MOST_CONTOURS,
        )
    return job.contour_interval


def _classify(
    job: Terrain, cloud: "PointCloud", earth: BareEarth, drafts: dict[str, Path], report: Report
) -> int:
    terrain, tolerance = open_heights(drafts["output"]), earth.tolerance
    count = cloud.write_classified(
        drafts["points"], lambda points: np.abs(heights_above(terrain, points)) < tolerance, report
    )
    if not count:
        raise UserError(
            "no_overlap",
            "No point of {points} lies on the terrain of {file}. Check its area, CRS and heights.",
            points=job.points,
            file=job.dsm,
        )
    return count
