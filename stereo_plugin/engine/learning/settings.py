"""From a user's options to a run's recipe, starting model, sample size and budget."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ...protocol.messages import UserError
from ..matching.cnn_crf import CnnCrf
from ..matching.model_file import StoredModel, checksum, read_model
from .consistency import PIXELS_PER_STEP
from .recipes import RECIPES, Recipe
from .tiles import TrainingTile
from .trainer import TrainingBudget

_DEFAULT_SECONDS = 280  # leaves time to start and to finish within five minutes
_FEWEST_PIXELS, _USUAL_PIXELS, _MOST_PIXELS = 0.2e6, 1.1e6, 12e6
_PIXELS_PER_MINUTE, _EPOCHS = 0.6e6, 10


@dataclass(frozen=True)
class LearningSettings:
    model: str
    rate: float | None
    method: str
    recipe: str
    rounds: int
    minutes: float | None
    steps: int | None
    seed: int
    range: tuple[int, int] | None
    downscale: int

    def chosen_recipe(self) -> Recipe:
        recipe = RECIPES[self.method, self.recipe]
        return replace(
            recipe,
            optimiser=replace(recipe.optimiser, rate=self.rate or recipe.optimiser.rate),
            adaptive_length=recipe.adaptive_length and not (self.steps or self.minutes),
        )

    def round_count(self) -> int:
        return min(self.rounds if self.chosen_recipe().label else 1, self.steps or self.rounds)

    def parent(self) -> StoredModel:
        """The model that learning starts from."""
        if self.model != "scratch":
            parent = read_model(self.model)
            if list(parent.model.unary.parameters()):
                return parent
        elif architecture := self.chosen_recipe().network:
            torch.manual_seed(self.seed)
            return StoredModel(CnnCrf(architecture), {})
        raise UserError(
            "no_weights",
            "{model} has no weights to adapt. Start from accurate, fast or a model file, or from "
            "scratch with the contrastive method.",
            model=self.model,
        )

    def sample_pixels(self) -> float:
        """A longer run samples more of the project, up to a limit on memory."""
        if self.steps:
            wanted = max(self.steps * PIXELS_PER_STEP / _EPOCHS, _USUAL_PIXELS)
        else:
            wanted = self.minutes * _PIXELS_PER_MINUTE if self.minutes else _USUAL_PIXELS
        return min(max(wanted, _FEWEST_PIXELS), _MOST_PIXELS)

    def budget(self, tiles: list[TrainingTile]) -> TrainingBudget:
        """For all rounds together."""
        recipe, rounds = self.chosen_recipe(), self.round_count()
        if self.steps or self.minutes:
            return TrainingBudget(self.steps or math.inf, 60 * (self.minutes or math.inf))
        if recipe.epochs:
            pixels = sum(int(tile.trainable().sum()) for tile in tiles)
            return TrainingBudget(rounds * math.ceil(recipe.epochs * pixels / PIXELS_PER_STEP))
        return TrainingBudget(rounds * recipe.steps, _DEFAULT_SECONDS)

    def record(self, parent: StoredModel, imagery: list[str], tiles: int) -> dict[str, Any]:
        """How a model was made. Files are named without folders, as models are passed on."""
        settings = asdict(self) | {"rate": self.chosen_recipe().optimiser.rate}
        name = Path(settings.pop("model")).name
        return {
            "parent": {"name": name, "checksum": checksum(parent.model), "record": parent.record},
            "imagery": [Path(source).name for source in imagery],
            "tiles": tiles,
            "settings": settings,
        }
