"""A surface model in the form that a client asks for."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Job, Kind, option


@dataclass(frozen=True)
class Export(Job):
    command = "export"
    title = "Export a DSM"
    description = (
        "Writes a DSM in another format, CRS, cell size, height unit or vertical datum; filled, "
        "edited, shaded, above the terrain, or cut into map sheets."
    )

    dsm: str = option(Kind.RASTER, "DSM", "The surface model to export.", positional=True)
    output: str = option(
        Kind.RASTER_OUTPUT,
        "Exported DSM",
        "Its extension chooses the format; .tif is a Cloud Optimized GeoTIFF.",
        any_format=True,
        short="-o",
    )
    format: str | None = option(
        Kind.TEXT,
        "Format",
        "A GDAL driver's name, such as GTiff or ENVI, where the extension does not say enough.",
        None,
    )
    crs: str | None = option(Kind.CRS, "CRS", "The DSM's own if left out.", None)
    resolution: float | None = option(
        Kind.NUMBER,
        "Cell size",
        "In the units of the CRS. The DSM's own if left out.",
        None,
        minimum=1e-9,
    )
    resampling: str = option(
        Kind.CHOICE,
        "Resampling",
        "How heights reach a new grid: nearest keeps walls upright, max keeps obstacles.",
        "bilinear",
        choices=("bilinear", "nearest", "average", "max"),
        advanced=True,
    )
    snap: bool = option(
        Kind.FLAG,
        "Snap to whole cells",
        "Put the cell edges on multiples of the cell size, as any new grid has them.",
        False,
        advanced=True,
    )
    height_unit: str = option(
        Kind.CHOICE,
        "Height unit",
        "Metres, international feet or US survey feet; auto follows the CRS.",
        "auto",
        choices=("auto", "m", "ft", "us-ft"),
        advanced=True,
    )
    height_crs: str | None = option(
        Kind.CRS,
        "Height datum",
        "The vertical CRS to convert to, or 'ellipsoidal'. Refused if its grid is missing.",
        None,
        advanced=True,
    )
    dsm_height_crs: str | None = option(
        Kind.CRS,
        "DSM's height datum",
        "The vertical CRS that the DSM is on, if its file does not say.",
        None,
        advanced=True,
    )
    shift: tuple[float, float, float] | None = option(
        Kind.NUMBER,
        "Shift",
        "Metres to add east, north and up, as an evaluation with alignment reports them.",
        None,
        parts=("DX", "DY", "DZ"),
        minimum=-10_000,
        maximum=10_000,
        advanced=True,
    )
    max_uncertainty: float | None = option(
        Kind.NUMBER,
        "Largest uncertainty",
        "Drop the cells whose standard deviation is above this many metres. It needs the quality "
        "raster that was written beside the DSM.",
        None,
        minimum=1e-3,
        maximum=1000,
        unit="m",
    )
    fill: bool = option(
        Kind.FLAG,
        "Fill holes",
        "Fill holes smoothly, and beside walls from the ground. Filled cells are flagged, and "
        "never count as measured. What the reconstruction excluded, such as water, stays empty.",
        False,
    )
    max_hole: int = option(
        Kind.INTEGER,
        "Widest hole to fill",
        "In cells of the result.",
        200,
        minimum=1,
        maximum=1000,
        advanced=True,
    )
    flatten: str | None = option(
        Kind.POLYGONS, "Flatten", "Water to set level, at the height of its shore.", None
    )
    flatten_field: str | None = option(
        Kind.TEXT,
        "Water level field",
        "The field that gives each polygon its level instead, in the DSM's own heights.",
        None,
        advanced=True,
    )
    refill: str | None = option(
        Kind.POLYGONS, "Refill", "Bad spots to drop and fill from their surroundings.", None
    )
    patch: tuple[str, ...] = option(
        Kind.RASTER,
        "Patches",
        "The DSM of an area that was reconstructed again, to blend in; repeat for more.",
        (),
        many=True,
    )
    above_dtm: str | None = option(
        Kind.RASTER, "Height above DTM", "Write the height above this terrain model instead.", None
    )
    hillshade: str | None = option(
        Kind.RASTER_OUTPUT,
        "Hillshade",
        "Also write a shaded relief, lit from the north-west.",
        None,
        any_format=True,
    )
    sheets: str | None = option(
        Kind.POLYGONS,
        "Map sheets",
        "An index layer. Each of its polygons that holds heights also gets a file of its own.",
        None,
        advanced=True,
    )
    sheet_field: str | None = option(
        Kind.TEXT,
        "Sheet name field",
        "The field that names the sheets; the first text field with unique values if left out.",
        None,
        advanced=True,
    )
