"""Surveyed check points: each one's residual, and the vertical accuracy that they show.

The rules are those of the ASPRS Positional Accuracy Standards, Edition 2, Version 2 (2024).
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from ...protocol.messages import Message, UserError
from ..core.grid import Window
from ..core.points import Points
from ..core.statistics import median_and_nmad
from ..formats.crs import metres_per_unit, transform_xy
from ..formats.references.reader import VEGETATED
from .comparison import Comparison
from .surface import ScoredSurface
from .tables import Values

MOST_CHECK_POINTS = 1000
FEWEST_CHECK_POINTS = 30  # that the standard asks for
_BLUNDER = 3  # times the class, or else times the residuals' NMAD
_LARGEST_BIAS = 0.25  # of the class
_FEWEST_FOR_NMAD = 8
_LEAST_NMAD = 0.01  # metres
_VEGETATION_CLASSES = (3, 4, 5)
_VEGETATION_NAME = re.compile(r"vva|vegetat|veg(?![a-z])", re.IGNORECASE)
_SAME_POINT_M = 2.0  # a change of datum can move a point nearly so far
_TIE = 1e-9  # metres; rounding must not fail a DSM that meets its class exactly


@dataclass(frozen=True)
class AccuracyTest:
    accuracy_class: float | None  # centimetres of RMSE
    survey_accuracy: float  # likewise, of the check points themselves


def check(comparison: Comparison, surface: ScoredSurface, test: AccuracyTest) -> Values | None:
    """The result's "check_points", in metres. None if the reference is no list of such points."""
    if not (points := comparison.named_points(MOST_CHECK_POINTS)):
        if test.accuracy_class:
            raise UserError(
                "bad_option",
                "An accuracy class is tested on surveyed check points, and {reference} is no list "
                "or layer of up to {most} of them. Choose one, or leave the class out.",
                reference=comparison.reference.name,
                most=MOST_CHECK_POINTS,
            )
        return None
    target = test.accuracy_class and test.accuracy_class / 100
    rows = _rows(comparison, surface, points)
    open_rows, vegetated = (
        [row for row in rows if row["role"] == role and row["residual"] is not None]
        for role in ("open", "vegetated")
    )
    _mark_blunders(open_rows, target)
    nva, vva = (_accuracy(each, test.survey_accuracy / 100) for each in (open_rows, vegetated))
    return {
        "class": target,
        "survey_accuracy": test.survey_accuracy / 100,
        "nva": nva,
        "vva": vva,
        "passed": nva["rmse"] <= target + _TIE if nva and target else None,
        "points": rows,
    }


def accuracy_lines(found: Values) -> list[Message]:
    """The verdict, and then whatever it must be quoted with."""
    nva, vva, target = found["nva"], found["vva"], found["class"]
    if not nva:
        return [Message("No independent check point on open ground has a measured height.")]
    lines = [
        Message(
            "Non-vegetated vertical accuracy by ASPRS (2024): RMSE {rmse:.1f} cm, at {count} "
            "check points.",
            rmse=100 * nva["rmse"],
            count=nva["count"],
        )
    ]
    if target:
        lines.append(
            Message("Pass: the DSM meets the {size:g} cm class.", size=100 * target)
            if found["passed"]
            else Message("Fail: the DSM does not meet the {size:g} cm class.", size=100 * target)
        )
    if vva:
        lines.append(
            Message(
                "Vegetated vertical accuracy, which has no limit: RMSE {rmse:.1f} cm, at {count} "
                "check points.",
                rmse=100 * vva["rmse"],
                count=vva["count"],
            )
        )
    return lines + _reservations(found)


def _reservations(found: Values) -> list[Message]:
    nva, target, rows, lines = found["nva"], found["class"], found["points"], []
    if nva["count"] < FEWEST_CHECK_POINTS:
        lines.append(
            Message(
                "The standard asks for at least {fewest} check points.", fewest=FEWEST_CHECK_POINTS
            )
        )
    if count := sum(row["blunder"] for row in rows):
        lines.append(Message("Blunders to investigate, which count here: {count}.", count=count))
    if count := sum(row["residual"] is None for row in rows):
        lines.append(Message("Check points without a measured height: {count}.", count=count))
    if count := sum(row["role"] == "control" for row in rows):
        lines.append(Message("Points left out because they were control: {count}.", count=count))
    if target and abs(nva["mean"]) > _LARGEST_BIAS * target:
        lines.append(
            Message(
                "The mean error of {mean:+.1f} cm is over a quarter of the class: look for a bias.",
                mean=100 * nva["mean"],
            )
        )
    if not found["survey_accuracy"]:
        lines.append(Message("The check points' own error was not given, and counts as none."))
    return lines


def _rows(comparison: Comparison, surface: ScoredSurface, parts: list[Points]) -> list[Values]:
    rows = []
    for part in parts:
        roles = _roles(part, surface.record, comparison.dsm.grid.crs)
        places = np.floor(np.add(comparison.dsm.grid.world_to_pixel(part.x, part.y), 0.5))
        for index, (col, row) in enumerate(places.astype(int).T.tolist()):
            name, z = str(np.asarray(part.names)[index]), float(part.z[index])
            residual = surface.read(Window(col, row, 1, 1)).item() - z
            rows.append(
                {
                    "name": name,
                    "x": round(float(part.x[index]), 4),
                    "y": round(float(part.y[index]), 4),
                    "z": round(z, 4),
                    "residual": None if math.isnan(residual) else round(residual, 4) + 0.0,
                    "role": roles[index],
                    "blunder": False,
                }
            )
    return rows


def _roles(points: Points, record: Values, crs: str) -> list[str]:
    """Control is known by its place: two lists may both count from 1, or name a point apart."""
    used = (record.get("orientation") or {}).get("control", ())
    places = np.reshape([each["place"] for each in used if each["role"] == "control"], (-1, 2))
    x, y = transform_xy("EPSG:4326", crs, *places.T)
    distances_m = np.hypot(points.x[:, None] - x, points.y[:, None] - y) * metres_per_unit(crs)
    is_control = (distances_m < _SAME_POINT_M).any(axis=1)
    is_vegetated = np.isin(points.classes, _VEGETATION_CLASSES) | [
        bool(_VEGETATION_NAME.match(name)) or name.endswith(VEGETATED)
        for name in map(str, np.asarray(points.names))
    ]
    return np.select([is_control, is_vegetated], ["control", "vegetated"], "open").tolist()


def _mark_blunders(rows: list[Values], target: float | None) -> None:
    residuals = np.array([row["residual"] for row in rows])
    if not target:
        if len(rows) < _FEWEST_FOR_NMAD:
            return
        median, nmad = median_and_nmad(residuals)
        residuals, target = residuals - median, max(nmad, _LEAST_NMAD)
    for row, residual in zip(rows, residuals.tolist(), strict=True):
        row["blunder"] = abs(residual) > _BLUNDER * target + _TIE


def _accuracy(rows: list[Values], survey_accuracy: float) -> Values | None:
    if not rows:
        return None
    residuals = np.array([row["residual"] for row in rows])
    fit = math.sqrt(np.mean(residuals**2))
    figures = {
        "rmse": math.hypot(fit, survey_accuracy),
        "rmse_of_fit": fit,
        "mean": residuals.mean(),
        "median": np.median(residuals),
        "standard_deviation": residuals.std(ddof=min(len(rows) - 1, 1)),
        "minimum": residuals.min(),
        "maximum": residuals.max(),
    }
    return {"count": len(rows)} | {key: round(float(each), 6) for key, each in figures.items()}
