"""What a planned survey will give and cost, in figures and in words."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...protocol.messages import Message, UserError
from ..core.threads import USEFUL_CORES
from ..formats.crs import ground_metres, metres_per_unit
from ..orientation.placement import PlacedBlock

_MATCHING_PRECISION = 0.3  # pixels of disparity, one sigma
_PIXELS_PER_CELL = 2
_SMALLEST_CELL = 0.25  # pixels
_MOST_CELLS = 1e11
# Seconds of one processor core for a megapixel of overlap, with all that surrounds the matching.
_CORE_SECONDS = {"fast": 3.5, "sgm": 5.5}
_CORE_SECONDS_OTHERWISE = 7.5


@dataclass(frozen=True)
class Estimate:
    gsd: float  # in map units, after downscaling
    resolution: float
    overlap_km2: float
    height_precision: float  # in height units
    height_precision_m: float
    seconds: float  # on this machine's processor
    disk_bytes: float  # at the peak, without points

    @classmethod
    def of(cls, placed: PlacedBlock, resolution: float | None, model: str) -> Estimate:
        pairs, block, overlap = placed.pairs, placed.block, placed.overlap
        areas = np.array([pair.region.area for pair in pairs])
        sizes = np.array([pair.gsd for pair in pairs])
        gsd = float(np.median(sizes))
        resolution = resolution or _two_digits(_PIXELS_PER_CELL * gsd)
        left, bottom, right, top = overlap.bounds
        cells = (right - left) * (top - bottom) / resolution**2
        smallest = max(_SMALLEST_CELL * gsd, resolution * math.sqrt(cells / _MOST_CELLS))
        if resolution < smallest:
            raise UserError(
                "bad_option",
                "Cells of {size:g} are too small for pixels of {pixel:.3g} over this area. Give a "
                "cell size of at least {smallest:g}, or leave it out.",
                size=resolution,
                pixel=gsd,
                smallest=_two_digits(1.05 * smallest),
            )
        if resolution**2 > overlap.area:
            raise UserError(
                "bad_option",
                "One cell of {size:g} is larger than the area. Give a smaller cell size, in the "
                "units of the CRS, or a larger area.",
                size=resolution,
            )
        per_pixel = np.median([pair.height_per_pixel for pair in pairs])
        rate = _CORE_SECONDS.get(model, _CORE_SECONDS_OTHERWISE)
        return cls(
            gsd,
            resolution,
            overlap.area * ground_metres(block.crs, overlap.bounds) ** 2 / 1e6,
            height_precision(float(per_pixel), block.height_scale),
            height_precision(float(per_pixel), 1 / metres_per_unit(block.crs)),
            float((areas / sizes**2).sum() / 1e6 * rate / USEFUL_CORES + len(pairs)),
            # Each pair's tiles; then four bands, as blocks and as the finished files.
            float(5 * areas.sum() + 28 * overlap.area) / resolution**2,
        )

    def summary(self, placed: PlacedBlock) -> list[Message]:
        bases = [pair.base_to_height for pair in placed.pairs]
        ends = min(bases), max(bases)
        fitting = [found for found in placed.ties.values() if found.fits]
        return [
            Message(
                "Images: {images}. Pairs: {pairs}. Stereo overlap: {area:.3g} km².",
                images=len(placed.block.images),
                pairs=len(placed.pairs),
                area=self.overlap_km2,
            ),
            Message(
                "Base-to-height ratio {ratios}. Expect a relative precision of about "
                "{precision:.2g} m in height, in cells of {resolution:.3g} m.",
                ratios="\N{EN DASH}".join(dict.fromkeys(f"{end:.2f}" for end in ends)),
                precision=self.height_precision_m,
                resolution=self.resolution * metres_per_unit(placed.block.crs),
            ),
            Message(
                "The pairs have up to {error:.2f} px of y-parallax. That is removed, and "
                "{residual:.2f} px of scatter remain.",
                error=max(found.error_px for found in fitting),
                residual=max(found.residual_px for found in fitting),
            ),
            Message(
                "It takes about {minutes} min without a GPU, and {megabytes} MB of disk.",
                minutes=math.ceil(self.seconds / 60),
                megabytes=math.ceil(self.disk_bytes / 1e6),
            ),
        ]


def height_precision(height_per_pixel: float, height_scale: float) -> float:
    return _MATCHING_PRECISION * height_per_pixel / height_scale


def _two_digits(size: float) -> float:
    return float(f"{size:.2g}")
