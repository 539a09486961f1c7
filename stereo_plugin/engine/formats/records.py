"""The record of how a raster was made. It names files, and never their folders."""

import json
import os
from pathlib import Path
from typing import Any

from ...protocol.events import plain
from ...protocol.messages import UserError
from .locators import Locator, raster_checksum
from .source_names import source_name

Record = dict[str, Any]

RECORD_VERSION = 2  # version 1 held whole paths
DEM_LOCATOR = "ortho_dem_locator"
# Wherever one of these keys occurs, its value is a source or a list of them.
_SOURCE_KEYS = {
    *("images", "cameras", "ortho_dem", "model", "references", "left", "right", "image"),
    *("dsm", "output", "above_dtm", "hillshade", "sheets"),
}


def portable(record: Record, output: str | os.PathLike[str]) -> Record:
    """`record` with each source cut to its name, for the file that will be at `output`.

    The raster at "ortho_dem" is read for its checksum. If the same run writes it, pass its draft.
    """
    result = _with_names(record)
    if dem := record.get("ortho_dem"):
        dem, folder = os.fspath(dem), Path(output).resolve().parent
        checksum = raster_checksum(dem)
        if any(up.parent == folder and up.name.startswith(".") for up in Path(dem).parents):
            dem = str(folder / Path(dem).name)  # drafts lie in a hidden folder beside their place
        result[DEM_LOCATOR] = Locator.of(dem, checksum)._asdict()
    return result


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
    dem = record.get("ortho_dem")
    return _with_names(record) | ({DEM_LOCATOR: Locator.of(dem, None)._asdict()} if dem else {})


def _with_names(record: Record) -> Record:
    """Sources are also replaced where a "reason" quotes them."""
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
        return value

    result = named(json.loads(json.dumps(record, default=plain)), "")
    for entry in entries_with_reason:
        for source in sorted(names, key=len, reverse=True):
            entry["reason"] = entry["reason"].replace(source, names[source])
    return result
