"""The interface through which matching, tiling and learning see a stereo network."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .backends.torch_backend import Backend

ALIGNMENT = 16  # image sizes and tile origins are multiples of this, a network's coarsest stride


class Prediction(NamedTuple):
    """Disparities [N,H,W] in pixels of their own grid, and the logit of their being right."""

    disparity: Tensor
    logit: Tensor


class TrainingBatch(NamedTuple):
    """[N,H,W] each: the left views, then the right views."""

    images: Tensor  # standardised; NaN for no data
    disparity: Tensor  # NaN where unknown
    visible: Tensor  # the chance that the other view shows the point; NaN where unknown
    search: tuple[int, int]

    def to(self, device: torch.device) -> "TrainingBatch":
        images, disparity, visible = (maps.to(device) for maps in self[:3])
        return TrainingBatch(images, disparity, visible, self.search)


class Network(nn.Module, ABC):
    """Images are standardised [N,H,W] with NaN for no data: left views, then right views."""

    architecture: Architecture  # from which a model file rebuilds it
    margin: int  # pixels of context that a tile needs; a multiple of 2 * ALIGNMENT
    multi_scale: bool  # whether the matcher also runs it at half size
    unary: nn.Module  # the feature extractor, which some objectives train alone

    @abstractmethod
    def forward(self, images: Tensor, search: tuple[int, int], backend: Backend) -> Prediction:
        """The left views' disparities, within about the `search` range."""

    @abstractmethod
    def loss(
        self, batch: TrainingBatch, backend: Backend, unary_only: bool = False
    ) -> tuple[Tensor, Prediction]:
        """The training loss, of the cost volumes alone if `unary_only`, and the prediction."""

    @abstractmethod
    def bytes_per_pixel(self, search: tuple[int, int]) -> float:
        """About the peak memory of `forward`, per pixel of one image."""

    @abstractmethod
    def features(self, images: Tensor) -> dict[int, Tensor]:
        """The features [N,H,W,C] that are correlated, by stride, from coarse to fine."""

    @abstractmethod
    def confidence_bias(self) -> Tensor | None:
        """The bias of the logit, to calibrate in place; None if confidence is not learned."""
