"""The report's sections on how each DSM was made."""

from ....protocol.messages import Message
from ..tables import Values
from .page import Page, Text, number


def add_history(page: Page, row: Values) -> None:
    """The sections that apply to one row of the scores."""
    name, history = row["name"], row["history"]
    if row["left_out"]:
        page.heading(Message("Left out of {name}", name=name))
        page.table([], ([_left_out(each), each["reason"]] for each in row["left_out"]), "settings")
    if history["orientation"]:
        _orientation(page, name, history["orientation"])
    if history["exports"]:
        page.heading(Message("Exports that led to {name}", name=name))
        steps = [
            [f"{each['dsm']} → {each['output']}", "\n".join(map(page.text, _changes(each)))]
            for each in history["exports"]
        ]
        page.table([], steps, "settings")


def _left_out(entry: Values) -> str:
    return entry.get("image") or f"{entry['left']} + {entry['right']}"


def _orientation(page: Page, name: str, orientation: Values) -> None:
    page.heading(
        Message("Orientation of {name}", name=name),
        Message("Ground control or a reference has fixed the absolute height.")
        if orientation.get("height_checked")
        else Message("Nothing checked the absolute height when this DSM was made."),
    )
    if images := orientation.get("images"):
        header = [
            Message("Image"),
            Message("Tie points"),
            Message("Residual before (px)"),
            Message("Residual (px)"),
            Message("Change"),
        ]
        residuals = ("residual_before_px", "residual_px")
        rows = [
            [
                each["name"],
                number(each["tie_points"], 0),
                *(number(each[key], 2) for key in residuals),
                _change(each["change"]),
            ]
            for each in images
        ]
        page.table(header, rows, "figures")
    if control := orientation.get("control"):
        axes = (Message("Residual in {axis} (m)", axis=axis) for axis in "xyz")
        roles = {"control": Message("control point"), "check": Message("check point")}
        rows = [
            [
                each["name"],
                roles.get(each["role"], each["role"]),
                *(number(metres, 3, "+") for metres in each["residual_m"] or [None] * 3),
            ]
            for each in control
        ]
        page.table([Message("Point"), Message("Role"), *axes], rows, "figures")


def _change(change: Values | str | None) -> str:
    """Text, or named amounts."""
    if isinstance(change, dict):
        return ", ".join(f"{key} {value}" for key, value in change.items())
    return str(change or "\N{EN DASH}")


def _changes(export: Values) -> list[Text]:
    shift, limit = export.get("shift"), export.get("max_uncertainty")
    settings = [
        (Message("Shift"), shift and " ".join(f"{metres:+.3f}" for metres in shift) + " m"),
        (Message("CRS"), export.get("crs")),
        (Message("Cell size"), export.get("resolution")),
        (Message("DSM's height datum"), export.get("dsm_height_crs")),
        (Message("Height datum"), " → ".join(export.get("datum_change") or ())),
        (Message("Height unit"), export["height_unit"] != "auto" and export["height_unit"]),
        (Message("Largest uncertainty"), limit and f"{limit:g} m"),
        (Message("Fill holes"), export.get("fill") and Message("yes")),
        (Message("Height above DTM"), export.get("above_dtm")),
    ]
    lines: list[Text] = [
        Message("{name}: {text}", name=label, text=value) for label, value in settings if value
    ]
    return lines or [Message("No change of the heights")]
