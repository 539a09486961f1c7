"""Finding what rose and what fell since the reference was measured."""

from typing import Any

from ...protocol.events import Progress, Report, Result
from ...protocol.jobs.changes import Changes
from ...protocol.messages import Message
from ..evaluation.changes import (
    change_features,
    patch_grid,
    surface_and_threshold,
    write_differences,
)
from ..evaluation.comparison import Comparison, ComparisonInputs
from ..evaluation.history import history_lines, history_of
from ..evaluation.tables import shift_line
from ..formats.change_layer import LAYER, ChangeAttributes, write_changes
from ..formats.layer_files import check_layer_file
from ..formats.library import temporary_folder
from ..formats.outputs import Outputs
from ..formats.references import ReferenceOptions


def run(job: Changes, report: Report) -> Result:
    comparison = Comparison.open(job.unpack(ComparisonInputs), job.unpack(ReferenceOptions), report)
    check_layer_file(job.output, LAYER)
    with Outputs(comparison.files) as outputs, temporary_folder() as folder:
        draft, differences = outputs.claim(job.output), folder / "differences.tif"
        with comparison.points() as tiles:
            patches = patch_grid(comparison, tiles)
            surface, least = surface_and_threshold(comparison, tiles, job.align, job.min_height)
            compared_m2 = write_differences(differences, comparison, patches, surface, least)

        report(Progress(Message("Outlining the changes"), 0, 1))
        crs = patches.grid.crs
        found = change_features(differences, crs, comparison.metres_per_unit, job.min_area)
        changes = [each for each in found if each[1].confidence >= job.min_confidence]
        changes.sort(key=lambda each: -abs(each[1].volume_m3))
        write_changes(draft, changes, crs)

    values = {
        "output": job.output,
        **{
            kind: _totals([each for _, each in changes if each.change == kind])
            for kind in ("rose", "fell")
        },
        "area_m2": comparison.area_m2,
        "unknown_m2": max(comparison.area_m2 - compared_m2, 0),
        "min_height": least,
        "cell_size": patches.cell_metres,
        "shift": comparison.in_metres(surface.shift),
        "history": history_of(surface.record),
        "notes": comparison.notes,
        "warnings": comparison.warnings,
    }
    return Result(
        values, [*history_lines(surface.name, history_of(surface.record)), *_summary(values)]
    )


def _totals(changes: list[ChangeAttributes]) -> dict[str, float]:
    return {
        "count": len(changes),
        "area_m2": round(sum(each.area_m2 for each in changes), 2),
        "volume_m3": round(sum(each.volume_m3 for each in changes), 1),
    }


def _summary(values: dict[str, Any]) -> list[Message]:
    lines = [
        Message("Rose: {count} polygons, {area_m2:.0f} m², {volume_m3:+.0f} m³.", **values["rose"]),
        Message("Fell: {count} polygons, {area_m2:.0f} m², {volume_m3:+.0f} m³.", **values["fell"]),
        Message(
            "Unknown, because one side has no measurement: {unknown:.0f} of {area:.0f} m².",
            unknown=values["unknown_m2"],
            area=values["area_m2"],
        ),
    ]
    return [*lines, shift_line(values["shift"])] if values["shift"] else lines
