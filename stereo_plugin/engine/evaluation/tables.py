"""An evaluation's values as lines of text, as CSV and as JSON."""

import csv
import json
from pathlib import Path
from typing import Any

from ...protocol.events import plain
from ...protocol.messages import Message
from ..formats.source_names import source_name
from .history import history_lines
from .tally import ERROR_FIGURES

Values = dict[str, Any]
OUTPUTS = ("difference", "report", "csv", "json_file")  # the values that are paths


def row_name(row: Values) -> Message:
    if row["role"] == "ortho_dem":
        return Message("The orthophotos' DEM alone ({name})", name=row["name"])
    if row["aligned"]:
        return Message("{name}, aligned", name=row["name"])
    return Message("{name}", name=row["name"])


def dsm_rows(values: Values) -> list[Values]:
    """One row of the scores for each DSM."""
    return [row for row in values["scores"] if row["role"] != "ortho_dem" and not row["aligned"]]


def scope(values: Values) -> list[Message]:
    """What every score must be quoted with."""
    area = values["area_m2"]
    lines = [
        Message(
            "{points} reference points in {size} of {source}, on {cell:.4g} m cells.",
            points=values["points"],
            size=f"{area:.0f} m²" if area < 1e6 else f"{area / 1e6:.2f} km²",
            source={
                "option": Message("the chosen area"),
                "overlap": Message("the stereo overlap"),
                "extent": Message("the DSM's extent"),
            }[values["area_source"]],
            cell=values["cell_size"],
        )
    ]
    for row in dsm_rows(values):
        lines += history_lines(row["name"], row["history"])
    if values["held_out"]:
        lines.append(Message("Only the held-out blocks count: the calibration did not use them."))
    elif any(row["history"]["calibration"] for row in values["scores"]):
        lines.append(
            Message("The points used in the fit may count, so the score is not independent.")
        )
    return lines


def shift_line(shift: list[float]) -> Message:
    east, north, up = shift
    return Message(
        "Shifted by {east:+.3f} m east, {north:+.3f} m north and {up:+.3f} m up.",
        east=east,
        north=north,
        up=up,
    )


def summary(values: Values) -> list[Message]:
    lines = scope(values)
    lines += [
        Message(
            "Pairs or images left out of {name}: {count}.",
            name=row["name"],
            count=len(row["left_out"]),
        )
        for row in dsm_rows(values)
        if row["left_out"]
    ]
    for row in values["scores"]:
        if not row["measured_points"]:
            continue
        lines.append(
            Message(
                "{name}: recall {recall:.1f}%, accuracy {shares}% at {distances} m, median error "
                "{median:+.3f} m, NMAD {nmad:.3f} m",
                name=row_name(row),
                recall=row["recall"],
                shares=" / ".join(f"{share:.1f}" for share in row["accuracy"].values()),
                distances=" / ".join(f"{float(distance):g}" for distance in row["accuracy"]),
                median=round(row["median_error"], 3) + 0.0,
                nmad=row["nmad"],
            )
        )
        if uncertainty := row["uncertainty"]:
            lines.append(
                Message(
                    "{share:.1f}% of its errors lie within one standard deviation. The least sure "
                    "fifth errs by {most:.3f} m on average, the surest by {least:.3f} m.",
                    share=uncertainty["within_one_deviation"],
                    most=uncertainty["fifths"][-1]["mean_absolute_error"],
                    least=uncertainty["fifths"][0]["mean_absolute_error"],
                )
            )
        if row["shift"]:
            shift = " ".join(f"{metres:.3f}" for metres in row["shift"])
            advice = Message("To keep that, export with --shift {shift}", shift=shift)
            lines += [shift_line(row["shift"]), advice]
    return lines + list(values["vertical_accuracy"])


def write_json(path: Path, values: Values) -> None:
    names = {key: values[key] and source_name(values[key]) for key in OUTPUTS}
    path.write_text(json.dumps(values | names, indent=2, default=plain), "utf-8")


def write_csv(path: Path, values: Values) -> None:
    """One line for each DSM, then one for each of its classes and slope bands."""
    shared = {key: values[key] for key in ("area_m2", "area_source", "cell_size", "held_out")}
    lines = [
        {
            "name": _as_text(row["name"]),
            "role": row["role"],
            "aligned": row["aligned"],
            "group": group,
            "subset": "" if part is row else str(part["name"]),
            **{key: part[key] for key in ("points", "measured_points", "recall")},
            **{f"accuracy_{distance}": share for distance, share in part["accuracy"].items()},
            **{key: part[key] for key in ERROR_FIGURES},
            **dict(zip(("shift_x", "shift_y", "shift_z"), row["shift"] or [None] * 3, strict=True)),
            **shared,
            "history": _as_text(" ".join(map(str, history_lines(row["name"], row["history"])))),
        }
        for group in ("all", "class", "slope")
        for row in values["scores"]
        for part in row.get(f"by_{group}", [row])
    ]
    # Without the byte order mark, Excel garbles accents.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(lines)


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
