"""What a DSM's record says about how it was made, where that bears on reading a result."""

from typing import Any

import numpy as np

from ...protocol.messages import Message
from ..formats.records import Record, above_dtm
from ..formats.source_names import named_briefly

History = dict[str, Any]
_SURVEY = ("kind", "images", "pixel_size", "downscale", "model", "release")
_EDITS = ("flatten", "refill", "patch")


def history_of(record: Record) -> History:
    """The result's "history". The shift is the sum over all exports: metres east, north and up."""
    exports = record.get("exports", [])
    shift = np.sum([(0, 0, 0), *(each["shift"] for each in exports if each.get("shift"))], axis=0)
    calibration = record.get("calibration")
    limits = [each.get("max_uncertainty") for each in exports]
    return {
        "shift": shift.round(4).tolist() if shift.any() else None,
        "filled": any(each.get("fill") for each in exports),
        "edited": any(each.get(edit) for each in exports for edit in _EDITS),
        "max_uncertainty": min(filter(None, limits), default=None),
        "above_dtm": above_dtm(record),
        "datum_changes": [each["datum_change"] for each in exports if each.get("datum_change")],
        "exports": exports,
        "calibration": calibration and {k: v for k, v in calibration.items() if k != "blocks"},
        "survey": {key: record[key] for key in _SURVEY if key in record},
        "orientation": record.get("orientation"),
    }


def history_lines(name: str, history: History) -> list[Message]:
    """What any result from the DSM called `name` must be quoted with."""
    lines = []
    if calibration := history["calibration"]:
        lines.append(
            Message(
                "The cameras of {name} were calibrated on {reference}.",
                name=name,
                reference=named_briefly(calibration.get("references") or ["LiDAR"]),
            )
        )
    if history["shift"]:
        east, north, up = history["shift"]
        lines.append(
            Message(
                "{name} was shifted on export by {east:+.3f} m east, {north:+.3f} m north and "
                "{up:+.3f} m up. If that shift came from this reference, its position is not "
                "checked here, only its shape.",
                name=name,
                east=east,
                north=north,
                up=up,
            )
        )
    lines += [
        Message(
            "The heights of {name} were converted from {source} to {target}.",
            name=name,
            source=source,
            target=target,
        )
        for source, target in history["datum_changes"]
    ]
    if dtm := history["above_dtm"]:
        lines.append(Message("{name} holds heights above {dtm}.", name=name, dtm=dtm))
    if limit := history["max_uncertainty"]:
        lines.append(
            Message(
                "Cells of {name} with a standard deviation above {limit:g} m were dropped on "
                "export.",
                name=name,
                limit=limit,
            )
        )
    if history["filled"]:
        lines.append(Message("Holes in {name} were filled on export.", name=name))
    if history["edited"]:
        lines.append(
            Message("{name} was edited on export. Edited cells are not scored.", name=name)
        )
    return lines
