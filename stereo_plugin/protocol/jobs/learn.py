"""Learning from a project's own imagery."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Kind, option
from .survey import SurveyJob


@dataclass(frozen=True)
class Learn(SurveyJob):
    command = "learn"
    title = "Adapt a model to my imagery"
    description = (
        "Learns from the images alone, or from your LiDAR, and validates on held-out ground. "
        "An interrupted run resumes when the same command is given again."
    )

    images: tuple[str, ...] = option(
        Kind.RASTER,
        "Images",
        "Overlapping orthophotos, raw frames or satellite images with RPCs, or their folder.",
        (),
        positional=True,
        many=True,
    )
    model: str = option(
        Kind.MODEL,
        "Model to start from",
        "A shipped model (accurate, fast), a model file, or random weights (scratch).",
        "accurate",
        choices=("accurate", "fast", "scratch"),
    )
    output: str = option(
        Kind.FILE_OUTPUT,
        "Learned model",
        "The best model. Each round's model is kept beside it.",
        short="-o",
        suffix="safetensors",
    )
    reference: tuple[str, ...] = option(
        Kind.REFERENCE,
        "Learn from LiDAR",
        "LiDAR, or another surface, to learn from instead. Scores then leave out the ground that "
        "the model saw. Repeat for more tiles, or give their folder.",
        (),
        many=True,
    )
    method: str = option(
        Kind.CHOICE,
        "Method",
        "consistency refines a model on checked matches, from all pairs where three or more "
        "images overlap; contrastive learns from the best path along each row, and can start from "
        "random weights.",
        "consistency",
        choices=("consistency", "contrastive"),
    )
    rounds: int | None = option(
        Kind.INTEGER,
        "Rounds",
        "How often the consistency method matches, trains and validates. If left out, once, or "
        "twice as published.",
        None,
        minimum=1,
        maximum=20,
    )
    minutes: float | None = option(
        Kind.NUMBER,
        "Minutes",
        "Learn for this long. If left out, a short run that ends within five minutes.",
        None,
        minimum=0.1,
        maximum=10_000,
    )
    steps: int | None = option(
        Kind.INTEGER,
        "Steps",
        "Learn for this many steps in all, so that the run can be repeated exactly.",
        None,
        minimum=1,
        maximum=10_000_000,
        advanced=True,
    )
    seed: int = option(
        Kind.INTEGER,
        "Seed",
        "Decides the random draws.",
        0,
        minimum=0,
        maximum=2**31 - 1,
        advanced=True,
    )
    recipe: str = option(
        Kind.CHOICE,
        "Recipe",
        "published follows the papers: Adam at a rate of 0.0001 and, for consistency, the "
        "left-right check alone and 100 epochs a round; for scratch, the MC-CNN fast network.",
        "tuned",
        choices=("tuned", "published"),
        advanced=True,
    )
    rate: float | None = option(
        Kind.NUMBER,
        "Learning rate",
        "The recipe's own if left out.",
        None,
        minimum=1e-7,
        maximum=0.1,
        advanced=True,
    )
    pair: tuple[tuple[str, str], ...] = option(
        Kind.RASTER,
        "Rectified pairs",
        "Learn from this rectified pair instead of a survey; repeat for more.",
        (),
        parts=("LEFT", "RIGHT"),
        many=True,
        advanced=True,
    )
    range: tuple[int, int] | None = option(
        Kind.INTEGER,
        "Disparity range",
        "The disparities of the rectified pairs, in pixels; found from the images if left out.",
        None,
        parts=("MIN", "MAX"),
        advanced=True,
    )
    picture_folder: str | None = option(
        Kind.FOLDER_OUTPUT,
        "Pictures",
        "Also draw one tile before and after: disparity, kept pixels and one row's similarities.",
        None,
        advanced=True,
    )
