"""What cameras were fitted to: a JSON sidecar, and a short column that outlives it."""

import json
import math
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from ....protocol.messages import Message, UserError
from ...core.cameras import CameraRecord
from .names import as_text, from_text

FORMAT, VERSION = "stereo-dsm cameras", 1
_REFERENCES_NAMED = 3
_SEPARATOR = " | "
_RESAVED = {"rel_tol": 1e-9, "abs_tol": 1e-3}  # a spreadsheet drops the last digits


def sidecar_of(table: str | Path) -> Path:
    return Path(f"{table}.json")


def fitted_to(record: dict[str, Any] | None) -> str:
    """The cell that names the record's first references; "" if it has none."""
    references = (record or {}).get("calibration", {}).get("references", [])
    names = [as_text(PureWindowsPath(each).name) for each in references]
    return _SEPARATOR.join(names[:_REFERENCES_NAMED])


def write_record(
    table: Path, record: dict[str, Any] | None, cameras: Sequence[CameraRecord]
) -> None:
    """The sidecar lists its cameras, so that it cannot pass for that of a later file."""
    if record is None:
        sidecar_of(table).unlink(missing_ok=True)
        return
    poses = {camera.name: _pose(camera) for camera in cameras}
    content = {"format": FORMAT, "version": VERSION, "record": record, "cameras": poses}
    sidecar_of(table).write_text(json.dumps(content), encoding="utf-8")


def read_record(
    table: str, cameras: Sequence[CameraRecord], cells: Sequence[str]
) -> dict[str, Any] | None:
    """The sidecar's record if it is that of `cameras`, else what their `fitted_to` cells say."""
    if sidecar_of(table).is_file():
        record, poses = _read_sidecar(sidecar_of(table))
        if all(_is_same(_pose(camera), poses.get(camera.name, [])) for camera in cameras):
            return record
    names = [from_text(name) for cell in cells for name in cell.split(_SEPARATOR) if name]
    return {"calibration": {"references": list(dict.fromkeys(names))}} if names else None


def left_out_of(table: str, images: Sequence[str]) -> dict[int, Message]:
    """Those of `images` that could not be oriented when the table was written, and why."""
    record, _ = _read_sidecar(sidecar_of(table)) if sidecar_of(table).is_file() else (None, None)
    reasons = {each["image"]: each["reason"] for each in (record or {}).get("left_out", [])}
    return {
        index: Message("{cause}", cause=reasons[Path(source).name])
        for index, source in enumerate(images)
        if Path(source).name in reasons
    }


def _read_sidecar(path: Path) -> tuple[dict[str, Any] | None, dict[str, list[float]]]:
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            return None, {}
        if content["version"] > VERSION:
            raise UserError(
                "newer_format",
                "{file} was written by a newer Stereo DSM. Update the plugin.",
                file=path,
            )
        poses = {name: list(map(float, pose)) for name, pose in content["cameras"].items()}
        return dict(content["record"]), poses
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            "bad_cameras", "{file} is damaged. Copy it again, or remove it.", file=path
        ) from error


def _pose(camera: CameraRecord) -> list[float]:
    parts = camera.centre, camera.pixel_offset, camera.angles
    return [float(value) for part in parts if part is not None for value in part]


def _is_same(read: list[float], written: list[float]) -> bool:
    """Orthophotos read no angles, so `read` may be the shorter."""
    return len(read) <= len(written) and all(
        math.isclose(one, other, **_RESAVED) for one, other in zip(read, written, strict=False)
    )
