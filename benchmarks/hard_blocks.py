"""Generated blocks of a kind that the shipped weights never met: other dates, soft optics, haze."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from stereo_plugin.engine.learning.augmentation import smooth_field
from stereo_plugin.engine.synthetic.hard_cases import HardCases
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan

PLAN = SurveyPlan(
    size=300,
    pixel=0.25,
    images=1,
    strips=4,  # minutes apart at least, so that no two frames show the same waves
    overlap=0.99,
    direction=0,
    base_to_height=0.16,
    height=1500,
    lidar_density=1,
    hard=HardCases(water=True, seasons=True),
)


class HazySurvey(Survey):
    """Each frame has its own date, blur and haze. The noise stays as strong as in clear air."""

    @classmethod
    def of(cls, seed: int) -> "HazySurvey":
        return cls(replace(PLAN, seed=seed))

    def frame(self, index: int) -> np.ndarray:
        rng = np.random.default_rng([self.plan.seed, 5, index])
        sharp = super().frame(index).astype(np.float32)
        soft = ndimage.gaussian_filter(sharp, (0, *rng.uniform(1.1, 1.8, 2)))
        haze = (rng.uniform(0.45, 0.6) + 0.06 * smooth_field(soft.shape[1:], rng, 6)).clip(0, 0.8)
        noise = 2.5 * rng.standard_normal(soft.shape[1:], np.float32)
        return (soft * (1 - haze) + 190 * haze + noise).round().clip(1, 255).astype(np.uint8)
