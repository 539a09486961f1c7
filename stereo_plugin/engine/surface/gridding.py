"""Scattered points to one height per cell."""

import numpy as np
import torch
from torch import Tensor

_LEVELS = 1 << 24  # of the integer heights that order the points of a cell
_LEVELS_PER_TOLERANCE = 64


def grid_points(
    cells: Tensor, heights: Tensor, confidence: Tensor, shape: tuple[int, int], tolerance: float
) -> tuple[Tensor, Tensor]:
    """Each cell's height and confidence; NaN and 0 where it has no point.

    `cells` (2, ...) is each point's column and row from the grid's outer corner. The height is the
    mean of the points within `tolerance` of the cell's median, so that a cell at the eaves takes
    the roof or the street, and nothing in between.
    """
    rows, cols = shape
    col, row = cells.flatten(1)
    heights = heights.flatten()
    inside = (col >= 0) & (col < cols) & (row >= 0) & (row < rows) & heights.isfinite()
    # One spare cell takes the rest, so that no shape depends on the data.
    spare = rows * cols
    cell = torch.where(inside, row.long() * cols + col.long(), spare)
    heights = torch.where(inside, heights, 0)

    def totals(values: Tensor) -> Tensor:
        return values.new_zeros(spare + 1).index_add_(0, cell, values)

    step = tolerance / _LEVELS_PER_TOLERANCE
    levels = (heights / step + _LEVELS // 2).clamp(0, _LEVELS - 1).long()
    ordered = _sorted(cell * _LEVELS + levels)
    counts = totals(torch.ones_like(cell, dtype=torch.int32))
    middles = counts.cumsum(0) - 1 - counts // 2
    medians = ordered[middles.clamp(min=0)] % _LEVELS
    agrees = ((levels - medians[cell]).abs() <= _LEVELS_PER_TOLERANCE).to(heights.dtype)
    mean = totals(heights * agrees) / totals(agrees)
    support = totals(torch.where(inside, confidence.flatten(), 0) * agrees) / counts.clamp(min=1)
    return mean[:spare].view(shape), support[:spare].view(shape)


def _sorted(keys: Tensor) -> Tensor:
    """On a processor, numpy's sort is vectorised and torch's is not."""
    return torch.from_numpy(np.sort(keys.numpy())) if keys.is_cpu else keys.sort().values
