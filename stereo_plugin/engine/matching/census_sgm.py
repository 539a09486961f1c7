"""The classical baseline: a CNN-CRF of one level with nothing learned, solved in one step."""

from torch import Tensor

from .architecture import SGM
from .backends.torch_backend import Backend, Peak
from .cnn_crf import CnnCrf, whole_range
from .crf import semi_global
from .features import Census
from .network import Prediction
from .pairwise import CrfWeights
from .replaceable import replaceable

_PLANE_BYTES = 250


class CensusSgm(CnnCrf):
    def __init__(self) -> None:
        super().__init__(SGM)

    def bytes_per_pixel(self, search: tuple[int, int]) -> float:
        if next(self.parameters()).is_cpu:  # which holds one volume of int16 for each view
            return 4 * whole_range(search, 1)[1] + _PLANE_BYTES
        return super().bytes_per_pixel(search)

    def forward(self, images: Tensor, search: tuple[int, int], backend: Backend) -> Prediction:
        stage, grey = self.stages[0], images[:, None]
        weights = stage.pairwise(grey, images, None)  # type: ignore[operator]
        peak = census_peaks(images, weights, *whole_range(search, 1), backend)
        return stage.refiner(grey, peak, None, len(images) // 2)  # type: ignore[operator]


@replaceable
def census_peaks(
    images: Tensor, weights: CrfWeights, lowest: int, count: int, backend: Backend
) -> Peak:
    """The winners of 8-path semi-global matching of census costs."""
    census, offset = Census(), images.new_full(images.shape, lowest).int()
    scores = backend.correlate(census.describe(census(images)[1], 1), offset, count)
    beliefs = semi_global(backend, scores * -weights.gain[..., None], offset, weights.penalties)
    return backend.peaks(beliefs, scores, offset)
