"""The record of an export: that of its DSM, carried over to the new grid and heights."""

from typing import Any

from ..core.grid import Grid
from ..formats import crs as systems
from ..formats.datums import datums_differ
from ..formats.heights import HeightRaster
from ..formats.polygons import Polygons
from ..formats.records import Record, with_dem_relocated, with_names
from .export_grid import ExportSettings, map_shift


def exported_record(
    dsm: HeightRaster,
    settings: ExportSettings,
    grid: Grid,
    height_unit_m: float,
    options: dict[str, Any],
) -> Record:
    """`options` are appended to the record's "exports"."""
    record, crs = with_dem_relocated(dsm.record, dsm.source), dsm.grid.crs
    if record.get("overlap"):
        overlap = Polygons(record["overlap"], crs).shifted(*map_shift(dsm.grid, settings))
        record["overlap"] = overlap.to_crs(grid.crs).wkt
    # The blocks mark the reference points that were fitted to, and a shift does not move those.
    if blocks := (record.get("calibration") or {}).get("blocks"):
        record["calibration"]["blocks"] = Polygons(blocks, crs).to_crs(grid.crs).wkt
    is_converted = datums_differ(crs, grid.crs)
    if record.get("ortho_height") is not None:
        plane = record["ortho_height"] * dsm.metres_per_height_unit / height_unit_m
        record["ortho_height"] = None if settings.above_dtm or is_converted else plane
    datums = [systems.vertical_datum(each) for each in (crs, grid.crs)]
    vertical = systems.vertical(grid.crs)
    datum = vertical.to_wkt() if vertical else datums[1]
    entry = options | {"datum_change": datums if is_converted else None}
    return with_names(
        record
        | {
            "height_datum": "unknown" if settings.above_dtm else datum or "unknown",
            "height_unit_m": height_unit_m,
            "exports": [*record.get("exports", []), entry],
        }
    )
