"""The preview of an orientation file. It succeeds even where the columns are not understood."""

from typing import Any

from ...protocol.events import Report, Result
from ...protocol.jobs.cameras import ListCameras
from ...protocol.messages import Message, UserError
from ..formats.cameras import native
from ..formats.cameras.columns import ANGLES, POSITION, ROLES, SKIP, map_columns
from ..formats.cameras.names import NameIndex
from ..formats.cameras.orientation import Orientation
from ..formats.cameras.sources import LayerTable, all_rows, open_camera_table
from ..formats.cameras.tabular import read_orientation_table
from ..formats.images import list_images
from ..formats.tables import Table, cell_at

_ROWS_SHOWN = 20


def run(job: ListCameras, report: Report) -> Result:
    if orientation := native.read_orientation(job.cameras):
        values = _preview(_as_table(job.cameras, orientation), None)
        return _result(job, values, orientation)
    table = open_camera_table(job.cameras)
    values = _preview(table, job.columns)
    try:
        orientation = read_orientation_table(table, job.columns, "")
        orientation.exposure(0, False)
    except UserError as error:
        return Result({**values, "problem": error.message}, [error.message])
    return _result(job, values, orientation)


def _preview(table: Table, stated_columns: str | None) -> dict[str, Any]:
    rows = [cells for _, cells in all_rows(table)]
    indices = range(max(table.width, len(table.header)))
    names = [cell_at(table.header, index) or str(index + 1) for index in indices]
    try:
        roles = {column.index: role for role, column in map_columns(table, stated_columns).items()}
    except UserError:  # reported when the orientation is read
        roles = {}
    return {
        "columns": names,
        "rows": [[cell_at(cells, index) for index in indices] for cells in rows[:_ROWS_SHOWN]],
        "row_count": len(rows),
        "roles": [roles.get(index, SKIP) for index in indices],
        "mapping": {roles[index]: names[index] for index in indices if index in roles},
        "choices": list(ROLES),
        "format": None,
        "angle_unit": None,
        "crs": None,
        "matches": [],
        "problem": None,
    }


def _as_table(source: str, orientation: Orientation) -> Table:
    header = ["name", *POSITION, *ANGLES]
    rows = []
    for row, name in enumerate(orientation.names):
        exposure = orientation.exposure(row, True)
        numbers = (*(exposure.centre or ()), *(exposure.angles or ()))
        rows.append((row + 1, [name, *(f"{value:.7f}" for value in numbers)]))
    return LayerTable(source, header, len(header), features=rows)


def _result(job: ListCameras, values: dict[str, Any], orientation: Orientation) -> Result:
    mapping = ", ".join(f"{role} = {name}" for role, name in values["mapping"].items())
    summary = [Message("{count} cameras: {mapping}", count=values["row_count"], mapping=mapping)]
    if orientation.format:
        values["format"] = orientation.format
        summary = [
            Message(
                "{count} cameras from {format}",
                count=values["row_count"],
                format=orientation.format,
            )
        ]
    index = NameIndex(orientation.names)
    for source in list_images(job.images):
        names = {orientation.names[row] for row in index.rows_for(source)}
        camera = names.pop() if len(names) == 1 else None
        values["matches"].append({"source": source, "camera": camera})
        found = camera or Message("no row, or several")
        summary.append(Message("{image}: {camera}", image=source, camera=found))
    found_values = {"angle_unit": orientation.angle_unit, "crs": orientation.crs or None}
    return Result(values | found_values, summary)
