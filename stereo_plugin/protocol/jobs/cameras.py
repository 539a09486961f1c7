"""A look into an orientation file."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Job, Kind, option


@dataclass(frozen=True)
class ListCameras(Job):
    command = "cameras"
    title = "Preview an orientation file"
    description = "Shows how the columns of an orientation file are understood."

    cameras: str = option(
        Kind.CAMERAS, "Cameras", "The orientation file or point layer.", positional=True
    )
    images: tuple[str, ...] = option(
        Kind.RASTER, "Images", "Also find each image's row.", (), positional=True, many=True
    )
    columns: str | None = option(
        Kind.TEXT,
        "Columns",
        "What each column of the orientation file holds, as in name,x,y,z,omega,phi,kappa. "
        "Write - for a column to skip.",
        None,
    )
