"""The record of how a raster was made. It names files, and never their folders."""

import json
import os
import re
from pathlib import Path
from typing import Any

from ...protocol.events import plain
from ...protocol.messages import Message, UserError
from .locators import Locator, raster_checksum
from .source_names import source_name, without_grid_folders

Record = dict[str, Any]

RECORD_VERSION = 2  # version 1 held whole paths
DEM_LOCATOR = "ortho_dem_locator"
# Wherever one of these keys occurs, its value is a source or a list of them.
_SOURCE_KEYS = {
    *("images", "cameras", "ortho_dem", "model", "references", "left", "right", "image"),
    *("dsm", "output", "above_dtm", "hillshade", "sheets", "flatten", "refill", "patch"),
}
_ABSOLUTE = re.compile(r"[/\\]|\w:[/\\]|.*://")


def portable(record: Record, output: str | os.PathLike[str]) -> Record:
    """`record` with each source cut to its name, for the file that will be at `output`.

    The raster at "ortho_dem" is read for its checksum. If the same run writes it, pass its draft.
    """
    result = with_names(record)
    if dem := record.get("ortho_dem"):
        dem, folder = os.fspath(dem), Path(output).resolve().parent
        checksum = raster_checksum(dem)
        if any(up.parent == folder and up.name.startswith(".") for up in Path(dem).parents):
            dem = str(folder / Path(dem).name)  # drafts lie in a hidden folder beside their place
        result[DEM_LOCATOR] = Locator.of(dem, checksum)._asdict()
    return result


def find_ortho_dem(record: Record, near: list[str]) -> tuple[str | None, bool]:
    """The source of the record's DEM, searched round the files of `near`; and whether it is sure.

    A DEM from a version 1 record has no checksum, and is sure only in its original folder.
    """
    locator = Locator(**record[DEM_LOCATOR])
    source = locator.find(near)
    return source, bool(
        source and (locator.checksum or Locator.of(source, None)[:2] == locator[:2])
    )


def with_dem_relocated(record: Record, dsm: str) -> Record:
    """The record of `dsm`, pointing to where its DEM is now, for a copy in any other folder."""
    source, is_sure = find_ortho_dem(record, [dsm]) if record.get("ortho_dem") else (None, False)
    if not (source and is_sure):
        return record
    return record | {DEM_LOCATOR: Locator.of(source, raster_checksum(source))._asdict()}


def above_dtm(record: Record) -> str | None:
    """The name of the terrain model that an export has subtracted."""
    return next(filter(None, (each.get("above_dtm") for each in record.get("exports", []))), None)


def refuse_above_dtm(record: Record, file: str) -> None:
    if dtm := above_dtm(record):
        raise UserError(
            "above_dtm",
            "{file} holds heights above {dtm}, which have no datum and no terrain in them. Use the "
            "DSM that it was made from.",
            file=file,
            dtm=dtm,
        )


def encode_record(record: Record) -> str:
    return json.dumps({**record, "version": RECORD_VERSION}, default=plain)


def decode_record(stored: str, file: str) -> Record:
    """The record in today's form, whichever version `file` holds."""
    try:
        record = json.loads(stored)
        version = record.pop("version")
        if version == 1:
            return _from_version_1(record)
        if version == RECORD_VERSION:
            return record
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(
        "record_version",
        "The record in {file} is damaged, or from a newer Stereo DSM. Update the plugin.",
        file=file,
    )


def _from_version_1(record: Record) -> Record:
    for export in record.get("exports", []):  # it did not say which datum it had started from
        export["datum_change"] = export.get("height_crs") and ["?", export["height_crs"]]
    dem = record.get("ortho_dem")
    return with_names(record) | ({DEM_LOCATOR: Locator.of(dem, None)._asdict()} if dem else {})


def with_names(record: Record) -> Record:
    """A copy that names sources without their folders, also where a "reason" quotes them."""
    names: dict[str, str] = {}
    entries_with_reason = []

    def named(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            entry = {name: named(each, name) for name, each in value.items()}
            if "reason" in entry:
                entries_with_reason.append(entry)
            return entry
        if isinstance(value, list):
            return [named(each, key) for each in value]
        if isinstance(value, str) and key in _SOURCE_KEYS:
            return names.setdefault(value, source_name(value))
        return without_grid_folders(value) if isinstance(value, str) else value

    result = named(json.loads(json.dumps(record, default=_plain)), "")
    for entry in entries_with_reason:
        for source in sorted(names, key=len, reverse=True):
            entry["reason"] = entry["reason"].replace(source, names[source])
    return result


def _plain(value: Any) -> Any:
    """As `plain`, with the files in a message cut to their names."""
    if not isinstance(value, Message):
        return plain(value)
    values = {
        key: _plain(each) if isinstance(each, Message) else each
        for key, each in value.values.items()
    }
    for key, each in value.values.items():
        if isinstance(each, str) and (_ABSOLUTE.match(each) or os.path.exists(each)):  # noqa: PTH110
            values[key] = source_name(each)
    return str(Message(value.template, **values))
