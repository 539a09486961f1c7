"""Scoring DSMs against a reference."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Job, Kind, option


@dataclass(frozen=True)
class ReferenceJob(Job):
    """The options of every job that reads a reference."""

    reference_crs: str | None = option(
        Kind.CRS,
        "Reference CRS",
        "Used where the reference states no CRS, or a wrong one. It may name the heights' datum "
        "too, as in EPSG:2154+5720.",
        None,
        advanced=True,
    )
    reference_z_unit: str = option(
        Kind.CHOICE,
        "Reference height unit",
        "auto takes the unit that the file states, else that of its x and y.",
        "auto",
        choices=("auto", "metre", "foot", "us-foot"),
        advanced=True,
    )
    returns: str = option(
        Kind.CHOICE,
        "Laser returns",
        "Which returns of each pulse to use; the first is what a camera sees.",
        "first",
        choices=("first", "last", "all"),
        advanced=True,
    )
    classes: str | None = option(
        Kind.TEXT,
        "Only these classes",
        "LiDAR classes to use, as in 2,6; all but the ignored ones if left out.",
        None,
        advanced=True,
    )
    ignore_classes: str = option(
        Kind.TEXT,
        "Ignored classes",
        "LiDAR classes to leave out, or none.",
        "7,18",
        advanced=True,
    )
    keep_withheld: bool = option(
        Kind.FLAG,
        "Keep withheld points",
        "Also use the points that the supplier flagged as withheld.",
        False,
        advanced=True,
    )


@dataclass(frozen=True)
class ComparisonJob(ReferenceJob):
    """The options of every job that holds a DSM against a reference."""

    dsm: str = option(Kind.RASTER, "DSM", "The surface model.", positional=True)
    references: tuple[str, ...] = option(
        Kind.REFERENCE,
        "Reference",
        "LAS, LAZ or COPC files, a folder of tiles, a virtual point cloud, XYZ text, a point "
        "layer or a raster DSM.",
        positional=True,
        many=True,
    )
    area: str | None = option(
        Kind.POLYGONS,
        "Area",
        "Polygons to work in; else the recorded stereo overlap, else the DSM's extent.",
        None,
    )
    exclude: str | None = option(
        Kind.POLYGONS, "Excluded area", "Polygons to leave out, such as water.", None
    )


@dataclass(frozen=True)
class Evaluate(ComparisonJob):
    command = "evaluate"
    title = "Score a DSM"
    description = (
        "Scores a DSM against LiDAR or another reference. Recall is the share of the reference "
        "points whose cell holds a measured height; accuracy is the share of those within a "
        "distance of it. Errors are DSM minus reference, in metres."
    )

    compare: tuple[str, ...] = option(
        Kind.RASTER,
        "Compare with",
        "Another DSM to score on the same area and grid; repeat for more.",
        (),
        many=True,
    )
    label: tuple[str, ...] = option(
        Kind.TEXT,
        "Names",
        "What the table calls the DSM and then each compared one; repeat for each.",
        (),
        many=True,
        advanced=True,
    )
    distance: tuple[float, ...] = option(
        Kind.NUMBER,
        "Distances",
        "A distance in metres to state accuracy at; repeat for more.",
        (0.3, 0.5, 1.0),
        many=True,
        minimum=0.001,
        maximum=1000,
        advanced=True,
    )
    align: bool = option(
        Kind.FLAG, "Align", "Also fit the best 3D shift, and score each DSM after it.", False
    )
    accuracy_class: float | None = option(
        Kind.NUMBER,
        "Accuracy class",
        "The ASPRS vertical accuracy class to pass or fail against: the largest RMSE, in "
        "centimetres, at surveyed check points on open ground.",
        None,
        minimum=0.1,
        maximum=100_000,
        unit="cm",
    )
    survey_accuracy: float = option(
        Kind.NUMBER,
        "Check points' accuracy",
        "The RMSE of the check points' own heights, in centimetres. It adds to the DSM's.",
        0.0,
        minimum=0,
        maximum=100_000,
        advanced=True,
        unit="cm",
    )
    difference: str | None = option(
        Kind.RASTER_OUTPUT,
        "Difference",
        "Write DSM minus reference as GeoTIFF, in metres; after the shift, if aligned.",
        None,
        suffix="tif",
    )
    report: str | None = option(
        Kind.FILE_OUTPUT, "Report", "Write a self-contained HTML report.", None, suffix="html"
    )
    report_title: str | None = option(
        Kind.TEXT, "Report title", "The heading; else it names the DSM.", None, advanced=True
    )
    project: str | None = option(
        Kind.TEXT, "Project", "The project or client, for the report.", None, advanced=True
    )
    author: str | None = option(Kind.TEXT, "Author", "Who signs the report.", None, advanced=True)
    language: str = option(
        Kind.CHOICE,
        "Report language",
        "The language of the HTML report.",
        "en",
        choices=("en", "de"),
        advanced=True,
    )
    csv: str | None = option(
        Kind.FILE_OUTPUT, "Table", "Write the scores as CSV.", None, suffix="csv"
    )
    json_file: str | None = option(
        Kind.FILE_OUTPUT, "JSON", "Write the whole result as JSON.", None, suffix="json"
    )
