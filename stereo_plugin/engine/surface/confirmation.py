"""Which fused heights the pairs that saw their ground bear out."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from .neighbourhoods import extremes, nearest
from .patches import between_walls, totals
from .votes import Votes

_LEAST_WITNESSES = 1.3  # weighted pairs; with fewer, nothing could have contradicted the height
_MAJORITY = 0.52
_CLEAR_MAJORITY = 0.75  # stands even amid water, as a pier does
_CHANCE = 1.0  # pairs, that count against a clear majority, so that two or three do not make one
_MOST_DOUBT = 0.2  # the share of the tested cells nearby that failed
_LEAST_TESTED = 0.05  # of a neighbourhood, for that share to mean anything
_SMALL_PATCH, _LARGE_PATCH = 20, 800  # cells
_DOUBT_WEIGHT = 0.3  # by which that share raises the majority
_UNANIMOUS = 0.9  # the share of the pairs that agree, round a cell
_LEAST_TESTED_SHEET = 0.2  # of a sheet, for those cells to speak for the rest
_NEAR, _WIDE = 5, 41  # cells across the neighbourhoods that vote
_EDGE_REACH = 2  # cells within which a height may lie anywhere between confirmed ones
_LEVEL_REACH = 16  # cells within which it may continue the nearest confirmed one


def confirmed(heights: np.ndarray, votes: Votes, leeway: float) -> np.ndarray:
    """The cells to keep: those that most pairs bear out, and those that continue them.

    Waves, vehicles and cloud match in a pair, but at a height that the other pairs do not find.
    Ground that one pair alone saw is kept, unless it lies amid such cells.
    `leeway` is the height of a pixel of disparity.
    """
    (agreeing, witnesses, is_denied), share = votes, votes.share
    is_tested = np.isfinite(heights) & (witnesses > _LEAST_WITNESSES)
    if not is_tested.any():
        return np.isfinite(heights)
    lead = np.where(is_tested, share - _MAJORITY, 0).astype(np.float32)
    near = ndimage.uniform_filter(lead, _NEAR)
    passed = (lead > 0) & (near > 0)
    failed, tested = (
        ndimage.uniform_filter(cells.astype(np.float32), _WIDE)
        for cells in (is_tested & ~passed, is_tested)
    )
    doubt = failed / np.maximum(tested, _LEAST_TESTED)
    passed &= share > _MAJORITY + _DOUBT_WEIGHT * doubt
    is_clear = agreeing > _CLEAR_MAJORITY * (witnesses + _CHANCE)
    is_sound, is_large = _patches(heights, passed, is_clear, doubt, leeway)
    passed &= is_sound
    is_open = ndimage.uniform_filter(np.where(is_tested, share, 0), _NEAR) < _UNANIMOUS
    is_refuted = _refuted_sheets(heights, is_open & ~is_clear, is_tested, passed, leeway)
    passed &= ~is_refuted

    untested = np.isfinite(heights) & ~is_tested & ~is_refuted & (doubt < 2 * _MOST_DOUBT)
    # At walls and treetops the pairs differ, but each is about right.
    lowest, highest = extremes(heights, passed | untested, _EDGE_REACH)
    is_between = (lowest - leeway < heights) & (heights < highest + leeway)
    # Such as a lawn that some pairs fail on; but false panes can lie level with the ground too.
    is_level = np.abs(heights - nearest(heights, is_large & passed, _LEVEL_REACH)) < leeway
    return is_between | is_level & ~is_denied


def _patches(
    heights: np.ndarray, passed: np.ndarray, is_clear: np.ndarray, doubt: np.ndarray, leeway: float
) -> tuple[np.ndarray, np.ndarray]:
    """The cells in sound patches, and in large ones.

    Among many false heights some agree by chance, but only in small patches.
    """
    patches = between_walls(heights, passed, leeway)
    area, clear, doubts = totals(patches, is_clear, doubt)
    is_large = area > _LARGE_PATCH
    is_large[0] = False
    is_sound = is_large | (2 * clear > area + _SMALL_PATCH) | (doubts < _MOST_DOUBT * area)
    return np.where(patches > 0, is_sound[patches], doubt < _MOST_DOUBT), is_large[patches]


def _refuted_sheets(
    heights: np.ndarray, among: np.ndarray, is_tested: np.ndarray, passed: np.ndarray, leeway: float
) -> np.ndarray:
    """The large, smooth sheets that mostly failed, with the parts that passed or went untested.

    Waves match as one sheet, which goes on where no further pair can contradict it.
    """
    sheets = between_walls(heights, among & np.isfinite(heights), leeway)
    area, tested, kept = totals(sheets, is_tested, passed)
    is_refuted = (area > _LARGE_PATCH) & (tested > _LEAST_TESTED_SHEET * area) & (2 * kept < tested)
    return is_refuted[sheets] & (sheets > 0)
