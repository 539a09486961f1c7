"""Which matches a DSM keeps."""

import torch
from torch import Tensor
from torch.nn import functional

SAME_SURFACE = 1.5  # pixels of disparity between the points of one surface
SURE = 0.5  # confidence; stricter than the matcher's, as a DSM leaves its holes open
DOUBTFUL = 0.2  # the lower threshold of confidence, for a match between sure ones
_HYSTERESIS_REACH = 4  # pixels


def hysteresis_threshold(disparity: Tensor, confidence: Tensor) -> Tensor:
    """The sure matches, and the doubtful ones that lie between sure ones nearby.

    Eaves and treetops are doubtful but mostly right. On water, no sure match is near.
    """
    is_sure = confidence > SURE
    extremes = torch.where(is_sure, torch.stack([disparity, -disparity]), -torch.inf)
    extremes = functional.pad(extremes, (_HYSTERESIS_REACH,) * 4, value=-torch.inf)
    for axis in (1, 2):
        extremes = extremes.unfold(axis, 2 * _HYSTERESIS_REACH + 1, 1).amax(-1)
    highest, lowest = extremes[0] + SAME_SURFACE, -extremes[1] - SAME_SURFACE
    return torch.where((lowest <= disparity) & (disparity <= highest), disparity, torch.nan)
