"""What the report says, in the order that a client reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....protocol.colours import score_colour
from ....protocol.messages import Message
from ....protocol.references import ReferenceSource
from ...formats.references import ReferenceOptions
from ...formats.source_names import source_name, without_grid_folders
from ..comparison import ComparisonInputs
from ..maps import Overview
from ..surface import ScoredSurface
from ..tables import Values, dsm_rows, row_name, scope, shift_line
from ..tally import ERROR_FIGURES, ErrorTally
from . import charts
from .front import (
    Signatory,
    add_check_points,
    add_signatures,
    add_survey,
    add_vertical_accuracy,
    title_of,
)
from .history import add_history
from .page import Page, Text, listing, number


@dataclass(frozen=True)
class ReportSettings(ComparisonInputs, ReferenceOptions, Signatory):
    compare: tuple[str, ...]
    align: bool
    language: str


def write_report(
    path: Path,
    settings: ReportSettings,
    values: Values,
    overview: Overview,
    surfaces: Sequence[ScoredSurface],
    tallies: Sequence[ErrorTally],
) -> None:
    title = title_of(settings, values)
    page = Page(title, settings.language)
    page.add(page.body, "h1", title)
    add_survey(page, settings, values, overview.metres_per_unit)
    extent, *conditions = scope(values)
    page.add(page.body, "p", extent, "scope")
    listed = page.add(page.body, "ul")
    for condition in conditions:
        page.add(listed, "li", condition)
    for warning in values["warnings"]:
        page.add(page.body, "p", warning, "warning")
    if values["check_points"]:
        add_vertical_accuracy(page, values["check_points"])
    _scores(page, values)
    add_signatures(page, settings)
    if values["check_points"]:
        add_check_points(page, values["check_points"])
    _distributions(page, values, tallies)
    _uncertainty(page, values)
    _maps(page, values, overview, surfaces)
    if not values["check_points"]:
        _breakdowns(page, values)
    for row in dsm_rows(values):
        add_history(page, row)
    _inputs(page, settings, values)
    page.write(path)


def _scores(page: Page, values: Values) -> None:
    page.heading(
        Message("Scores"),
        Message(
            "Recall is the share of the reference points whose DSM cell holds a measured height. "
            "Accuracy is the share of those whose cell is within a distance, such as half a cell, "
            "one or two. Errors are DSM minus reference. NMAD is their spread, unmoved by "
            "outliers; 90% and 95% of them are smaller than LE90 and LE95."
        ),
    )
    rows = values["scores"]
    page.table(_header(values), ([row_name(row), *_cells(row)] for row in rows), "figures")
    for row in rows:
        if row["shift"]:
            line = Message("{name}: {text}", name=row_name(row), text=shift_line(row["shift"]))
            page.add(page.body, "p", line, "hint")


def _header(values: Values) -> list[Text]:
    return [
        "",
        Message("Points"),
        Message("Recall (%)"),
        *(Message("Within {distance:g} m (%)", distance=each) for each in _shares(values)),
        Message("Median (m)"),
        Message("Mean (m)"),
        *(f"{name} (m)" for name in ("NMAD", "RMSE", "LE90", "LE95")),
    ]


def _shares(figures: Values) -> dict[float, float | None]:
    """By distance: those that were asked for, and those that suit the cell size."""
    both = figures["accuracy_by_cell_size"] | figures["accuracy"]
    return dict(sorted((float(distance), share) for distance, share in both.items()))


def _cells(figures: Values) -> list[str]:
    return [
        f"{figures['points']:,}".replace(",", "\N{NARROW NO-BREAK SPACE}"),
        *(number(share, 1) for share in (figures["recall"], *_shares(figures).values())),
        *(number(figures[key], 3, "+" if "error" in key else "") for key in ERROR_FIGURES),
    ]


def _distributions(page: Page, values: Values, tallies: Sequence[ErrorTally]) -> None:
    page.heading(Message("Errors"))
    legend = page.add(page.body, "ul", kind="legend")
    for index, row in enumerate(values["scores"]):
        page.add(legend, "li", row_name(row)).set("style", f"border-color: {score_colour(index)}")
    pair = page.add(page.body, "div", kind="pictures")
    share = page.text(Message("Measured points (%)"))
    curves = charts.accuracy_curves(values["scores"], page.text(Message("Distance (m)")), share)
    page.figure(pair, curves, Message("Accuracy over distance"))
    errors, limit = [tally.errors() for tally in tallies], values["difference_limit"]
    histogram = charts.histograms(errors, limit, _error_label(page), share)
    page.figure(pair, histogram, Message("Histogram of the errors"))


def _uncertainty(page: Page, values: Values) -> None:
    rows = [row for row in values["scores"] if row["uncertainty"]]
    if not rows:
        return
    page.heading(
        Message("Uncertainty"),
        Message(
            "The measured points in fifths, by the standard deviation that the DSM states for "
            "their cell. If it holds, about 68% of the errors lie within it, and they grow with it."
        ),
    )
    names: list[Text] = [Message("Surest fifth"), "2", "3", "4", Message("Least sure fifth")]
    names.append(Message("All points"))
    header = [
        Message("Standard deviation (m)"),
        Message("Mean absolute error (m)"),
        Message("Within one standard deviation (%)"),
    ]
    for row in rows:
        fifths = [list(fifth.values()) for fifth in row["uncertainty"]["fifths"]]
        parts = zip(names, [*fifths, np.mean(fifths, 0)], strict=True)
        lines = ([name, *map(number, part, (3, 3, 1))] for name, part in parts)
        page.table([row_name(row), *header], lines, "figures")


def _error_label(page: Page) -> str:
    return page.text(Message("DSM minus reference (m)"))


def _maps(
    page: Page, values: Values, overview: Overview, surfaces: Sequence[ScoredSurface]
) -> None:
    page.heading(
        Message("Maps"),
        Message(
            "Yellow in a hillshade is not measured. Red in an error map is where the DSM lies too "
            "high, blue too low, and grey has no measured point."
        ),
    )
    pictures = page.add(page.body, "div", kind="pictures")
    for surface, row in zip(surfaces, values["scores"], strict=True):
        name, limit = row_name(row), values["difference_limit"]
        caption = Message("Hillshade: {name}", name=name)
        page.figure(pictures, charts.relief(overview.heights(surface), overview.bounds), caption)
        errors = charts.error_map(
            overview.errors(surface),
            overview.bounds,
            limit,
            _error_label(page),
            overview.point_errors(surface) if values["check_points"] else None,
        )
        page.figure(pictures, errors, Message("Error map: {name}", name=name))
    if not values["check_points"]:
        reference = charts.relief(overview.reference(), overview.bounds)
        page.figure(pictures, reference, Message("Hillshade: the reference in the area"))


def _breakdowns(page: Page, values: Values) -> None:
    slope = Message(
        "The slope is that of a plane through the reference points in each square of {size:.3g} "
        "m. The steepest band holds walls and the rims of trees too.",
        size=values["slope_patch"],
    )
    for key, title, explanation in (
        ("by_class", Message("By LiDAR class"), None),
        ("by_slope", Message("By slope"), slope),
    ):
        if key == "by_class" and all(part["class"] is None for part in values[key]):
            continue
        page.heading(title, explanation)
        for row in values["scores"]:
            header = [row_name(row), *_header(values)[1:]]
            page.table(header, ([part["name"], *_cells(part)] for part in row[key]), "figures")


def _inputs(page: Page, settings: ReportSettings, values: Values) -> None:
    page.heading(Message("Inputs and settings"))
    files = values["reference_files"]
    rows: list[Sequence[Text]] = [
        (Message("DSM"), "\n".join(map(source_name, (settings.dsm, *settings.compare)))),
        (Message("Reference"), "\n".join(values["references"])),
        (Message("Reference files ({count})", count=len(files)), listing(files, "\n")),
    ]
    for title, text in zip(values["references"], settings.references, strict=True):
        source = ReferenceSource.parse(text)
        layer = [
            (Message("Assigned CRS"), without_grid_folders(source.crs)),
            (Message("Z offset"), source.z_offset),
            (Message("Filter"), source.subset),
        ]
        rows += [
            (Message("{name}: {text}", name=title, text=label), str(value))
            for label, value in layer
            if value
        ]
    is_shifted = any(row["history"]["shift"] for row in values["scores"])
    words = {True: Message("yes"), False: Message("no")}
    chosen = [
        (Message("Area"), settings.area and source_name(settings.area)),
        (Message("Excluded area"), settings.exclude and source_name(settings.exclude)),
        (Message("Reference CRS"), without_grid_folders(settings.reference_crs or "")),
        (Message("Reference height unit"), settings.reference_z_unit),
        (Message("Laser returns"), settings.returns),
        (Message("Only these classes"), settings.classes),
        (Message("Ignored classes"), settings.ignore_classes),
        (Message("Keep withheld points"), words[settings.keep_withheld]),
        (
            Message("Align"),
            Message("yes, on export")
            if is_shifted and not settings.align
            else words[settings.align],
        ),
    ]
    rows += [(label, text) for label, text in chosen if text]
    page.table([], rows, "settings")
    notes = page.add(page.body, "ul", kind="hint")
    for note in values["notes"]:
        page.add(notes, "li", note)
