"""What a client signs: the report's head, the survey, the check points and the signatures."""

from dataclasses import dataclass
from datetime import date

from ....protocol.messages import Message
from ....protocol.version import VERSION
from ..check_points import accuracy_lines
from ..tables import Values, dsm_rows
from .page import Page, Text, listing, number

_DASH = "\N{EN DASH}"


@dataclass(frozen=True)
class Signatory:
    report_title: str | None
    project: str | None
    author: str | None


def title_of(signatory: Signatory, values: Values) -> Text:
    *others, last = (row["name"] for row in dsm_rows(values))
    if others:
        usual = Message("Comparison of {names} and {last}", names=", ".join(others), last=last)
    else:
        usual = Message("Accuracy of {name}", name=last)
    return signatory.report_title or usual


def add_survey(page: Page, signatory: Signatory, values: Values, metres_per_unit: float) -> None:
    """Of the first DSM."""
    history = values["history"]
    survey, images = history["survey"], (history["orientation"] or {}).get("images", ())
    residuals = [each["residual_px"] for each in images if each["residual_px"] is not None]
    gsd, names = survey.get("pixel_size"), survey.get("images")
    downscale = survey.get("downscale", 1)
    rows = [
        (Message("Project"), signatory.project),
        (Message("Author"), signatory.author),
        (Message("Date"), date.today().isoformat()),
        (Message("Images ({count})", count=len(names or ())), names and listing(names, ", ")),
        (Message("Ground sample distance"), gsd and f"{gsd / downscale * metres_per_unit:.3g} m"),
        (Message("Downscale"), downscale > 1 and str(downscale)),
        (Message("Cell size"), f"{values['cell_size']:.4g} m"),
        (Message("CRS"), values["crs"]),
        (Message("Height datum"), values["height_datum"] or Message("unknown")),
        (Message("Model"), survey.get("model")),
        (Message("DSM made with"), "release" in survey and f"Stereo DSM {survey['release']}"),
        (Message("Scored with"), f"Stereo DSM {VERSION}"),
        (
            Message("Residuals of the images"),
            residuals and f"{min(residuals):.2f}{_DASH}{max(residuals):.2f} px",
        ),
    ]
    page.table([], [(label, text) for label, text in rows if text], "settings")


def add_vertical_accuracy(page: Page, found: Values) -> None:
    page.heading(
        Message("Vertical accuracy"),
        Message(
            "Tested by the ASPRS Positional Accuracy Standards for Digital Geospatial Data, "
            "Edition 2, Version 2 (2024). The RMSE includes the check points' own error."
        ),
    )
    kind = {True: "verdict passed", False: "verdict failed", None: "verdict"}[found["passed"]]
    verdict = page.add(page.body, "div", kind=kind)
    for line in accuracy_lines(found):
        page.add(verdict, "p", line)
    columns = {
        "rmse": Message("RMSE (m)"),
        "rmse_of_fit": Message("RMSE of the fit (m)"),
        "mean": Message("Mean (m)"),
        "median": Message("Median (m)"),
        "standard_deviation": Message("Standard deviation (m)"),
        "minimum": Message("Minimum (m)"),
        "maximum": Message("Maximum (m)"),
    }
    groups = {"nva": Message("Non-vegetated"), "vva": Message("Vegetated")}
    rows: list[list[Text]] = [
        [name, str(found[group]["count"]), *(number(found[group][key], 3) for key in columns)]
        for group, name in groups.items()
        if found[group]
    ]
    page.table(["", Message("Points"), *columns.values()], rows, "figures")


def add_check_points(page: Page, found: Values) -> None:
    page.heading(
        Message("Check points"),
        Message("A residual is the height of the point's DSM cell, minus the point's own."),
    )
    header: list[Text] = [Message("Point"), "x", "y", Message("Height (m)")]
    header += [Message("Residual (m)"), Message("Remark")]
    rows = [
        [
            row["name"],
            *(number(row[axis], 3) for axis in "xyz"),
            number(row["residual"], 3, "+"),
            _remark(row),
        ]
        for row in found["points"]
    ]
    blunders = [index for index, row in enumerate(found["points"]) if row["blunder"]]
    page.table(header, rows, "figures", marked=blunders)


def add_signatures(page: Page, signatory: Signatory) -> None:
    lines = page.add(page.body, "div", kind="signatures")
    author = Message("Prepared by {author}: date and signature", author=signatory.author or "…")
    for text in (author, Message("Accepted for the client: date and signature")):
        page.add(lines, "p", text)


def _remark(row: Values) -> Text:
    if row["residual"] is None:
        return Message("not measured")
    if row["blunder"]:
        return Message("blunder")
    remarks = {"control": Message("control point"), "vegetated": Message("vegetated")}
    return remarks.get(row["role"]) or ""
