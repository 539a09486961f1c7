"""From a survey to a surface model."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Kind, option
from .survey import SurfaceJob


@dataclass(frozen=True)
class Reconstruct(SurfaceJob):
    command = "reconstruct"
    title = "Reconstruct a surface model"
    description = (
        "Matches overlapping images and writes one DSM of measured heights, with a quality raster "
        "beside it. An interrupted run resumes when the same command is given again."
    )

    output: str = option(
        Kind.RASTER_OUTPUT, "DSM", "A Cloud Optimized GeoTIFF of measured heights.", short="-o"
    )
    points: str | None = option(
        Kind.FILE_OUTPUT,
        "Point cloud",
        "Also write the dense, coloured points as LAZ or LAS.",
        None,
        suffix="laz",
    )
    scratch: str | None = option(
        Kind.FOLDER,
        "Scratch folder",
        "Where finished tiles wait until the run ends; beside the DSM if left out.",
        None,
        advanced=True,
    )
    scheduler: str | None = option(
        Kind.TEXT,
        "Dask scheduler",
        "The address of a Dask cluster whose workers share this machine's files.",
        None,
        advanced=True,
    )
