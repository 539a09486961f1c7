"""A true orthophoto from a survey and its surface model."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Kind, option
from .survey import SurveyJob


@dataclass(frozen=True)
class Orthophoto(SurveyJob):
    command = "orthophoto"
    title = "Make a true orthophoto"
    description = (
        "Projects the images on their DSM, each place from an image that really sees it, so that "
        "roofs stand on their footprints. Exposure is balanced; bands and bit depth are kept."
    )

    dsm: str = option(Kind.RASTER, "DSM", "The surface model of these images. It may have holes.")
    output: str = option(
        Kind.RASTER_OUTPUT,
        "Orthophoto",
        "A Cloud Optimized GeoTIFF, masked where nothing was seen.",
        short="-o",
    )
    resolution: float | None = option(
        Kind.NUMBER,
        "Cell size",
        "In the units of the CRS. That of the images' pixels, times the downscale, if left out.",
        None,
        minimum=1e-4,
    )
    scheduler: str | None = option(
        Kind.TEXT,
        "Dask scheduler",
        "The address of a Dask cluster whose workers share this machine's files.",
        None,
        advanced=True,
    )
