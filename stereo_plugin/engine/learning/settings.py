"""From a user's options to a run's recipe, starting model, sample size and budget."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ...protocol.messages import UserError
from ..matching.cnn_crf import CnnCrf
from ..matching.matcher import Matcher
from ..matching.model_file import StoredModel, checksum, read_model
from .consistency import PIXELS_PER_STEP
from .recipes import DEFAULT, FROM_SURFACE, RECIPES, Recipe
from .teachers import PairTeacher, Teacher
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
    rounds: int | None
    minutes: float | None
    steps: int | None
    seed: int
    range: tuple[int, int] | None
    downscale: int

    @property
    def can_learn_from_surface(self) -> bool:
        return self._recipe is DEFAULT

    def recipe_for(self, teacher: Teacher) -> Recipe:
        recipe = self._recipe if isinstance(teacher, PairTeacher) else FROM_SURFACE
        if self.model == "scratch":  # random weights are no standard, and nothing to average with
            recipe = replace(recipe, selects=False, guarded=False)
        rate = self.rate or recipe.optimiser.rate
        return replace(recipe, optimiser=replace(recipe.optimiser, rate=rate))

    def pair_teacher(
        self, tiles: list[TrainingTile], is_for_dsm: bool, stand_in: Matcher | None
    ) -> PairTeacher:
        return PairTeacher(tiles, self._recipe.labeller, is_for_dsm, stand_in)

    def round_count(self) -> int:
        rounds = (self.rounds or self._recipe.rounds) if self._recipe.labeller else 1
        return min(rounds, self.steps or rounds)

    def parent(self) -> StoredModel:
        """The model that learning starts from."""
        if self.model != "scratch":
            parent = read_model(self.model)
            if list(parent.model.unary.parameters()):
                return parent
        elif architecture := self._recipe.network:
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

    def budget(self, teacher: Teacher) -> TrainingBudget:
        """For all rounds together."""
        recipe, rounds = self.recipe_for(teacher), self.round_count()
        if self.steps or self.minutes:
            return TrainingBudget(self.steps or math.inf, 60 * (self.minutes or math.inf))
        if recipe.epochs and isinstance(teacher, PairTeacher):
            pixels = sum(int(tile.trainable().sum()) for tile in teacher.tiles)
            return TrainingBudget(rounds * math.ceil(recipe.epochs * pixels / PIXELS_PER_STEP))
        return TrainingBudget(rounds * recipe.steps, _DEFAULT_SECONDS)

    def record(self, parent: StoredModel, imagery: list[str], teacher: Teacher) -> dict[str, Any]:
        """How a model was made. Files are named without folders, as models are passed on."""
        rate = self.recipe_for(teacher).optimiser.rate
        settings = asdict(self) | {"rate": rate, "rounds": self.round_count()}
        name = Path(settings.pop("model")).name
        return {
            "parent": {"name": name, "checksum": checksum(parent.model), "record": parent.record},
            "imagery": [Path(source).name for source in imagery],
            "teacher": teacher.kind,
            "settings": settings,
        }

    @property
    def _recipe(self) -> Recipe:
        return RECIPES[self.method, self.recipe]
