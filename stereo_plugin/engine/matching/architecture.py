"""The sizes that define one CNN-CRF, and the architectures in use."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any

from .backends.torch_backend import LABEL_BLOCK
from .crf import SOLVERS

_BLOCKS = range(0, 257, LABEL_BLOCK)
_STORED = {"multi_scale": "second_look"}  # fields that model files hold under another key
_SINCE_2 = "one_sided", "full_support"  # fields that model files of version 1 do not know


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("these sizes are outside the model family")


@dataclass(frozen=True)
class Level:
    """One CRF, on pixels and labels that are `stride` image pixels wide."""

    stride: int
    channels: int  # of the matched features
    labels: int = 0  # in each pixel's window; the coarsest level searches the whole range
    solver: str = "sweep"  # see `crf.SOLVERS`
    pairwise_width: int = 0  # 0: the pairwise penalties follow the image contrast
    refiner_width: int = 0  # 0: a parabola fit and the left-right check replace the refiner
    refiner_dilations: tuple[int, ...] = ()  # one 3x3 layer each
    blend_reaches: tuple[int, ...] = ()  # one blend with neighbours this far away each

    def __post_init__(self) -> None:
        # The kernels check no bounds, so sizes from a file must never reach them unchecked.
        _require(self.channels in _BLOCKS[1:] and self.labels in _BLOCKS and self.solver in SOLVERS)
        _require(self.pairwise_width in _BLOCKS and self.refiner_width in _BLOCKS)
        reaches = self.refiner_dilations + self.blend_reaches
        _require(len(reaches) <= 16 and all(reach in range(1, 33) for reach in reaches))


@dataclass(frozen=True)
class Architecture:
    """A U-Net with `widths` and `depths` at strides 1, 2, 4..., and levels from coarse to fine.

    Width 0 skips a stride; no widths at all means census features.
    """

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    levels: tuple[Level, ...]
    head_size: int = 1
    local_contrast: bool = True
    multi_scale: bool = False  # also match at half size; see `confidence.merged`
    one_sided: bool = False  # the finest level solves the left view only
    full_support: float = 0.45  # see `confidence.regional_support`; unrelated images stay near 0.1

    def __post_init__(self) -> None:
        _require(len(self.widths) <= 5 and all(width in _BLOCKS for width in self.widths))
        _require(all(depth in range(9) for depth in self.depths) and self.head_size in (1, 3))
        strides = [level.stride for level in self.levels]
        _require(strides in ([1], [2], [2, 1], [4, 2], [4, 2, 1], [8, 4, 2], [8, 4, 2, 1]))
        _require(not self.levels[0].labels and all(level.labels for level in self.levels[1:]))
        _require(0 < self.full_support <= 1)
        _require(not self.one_sided or (len(strides) > 1 and self.levels[-1].refiner_width > 0))

    @property
    def version(self) -> int:
        """The oldest version of model files that can hold it."""
        is_plain = all(getattr(self, name) == getattr(Architecture, name) for name in _SINCE_2)
        return 1 if is_plain else 2

    def to_json(self) -> str:
        left_out = _SINCE_2 if self.version == 1 else ()
        fields = {name: value for name, value in asdict(self).items() if name not in left_out}
        return json.dumps({_STORED.get(name, name): value for name, value in fields.items()})

    @classmethod
    def from_json(cls, text: str) -> Architecture:
        names = {key: name for name, key in _STORED.items()}

        def build(fields: dict[str, Any]) -> Architecture | Level:
            frozen: dict[str, Any] = {
                names.get(name, name): tuple(value) if isinstance(value, list) else value
                for name, value in fields.items()
            }
            return cls(**frozen) if "levels" in fields else Level(**frozen)

        return json.loads(text, object_hook=build)


SGM = Architecture((), (), (Level(1, 24, solver="sgm"),), local_contrast=False)

MC_CNN_FAST = Architecture((64,), (3,), (Level(1, 64),), head_size=3, local_contrast=False)

FAST = Architecture(
    widths=(0, 16, 32, 32, 48),
    depths=(0, 2, 1, 2, 2),
    levels=(
        Level(4, 24, 0, "sweep", 16, 24, (1, 3), (6, 2)),
        Level(2, 16, 32, "sweep", 8, 16, (2,), (2,)),
    ),
    multi_scale=True,
    one_sided=True,
)

ACCURATE = Architecture(
    widths=(16, 24, 32, 48, 64),
    depths=(1, 2, 2, 2, 2),
    levels=(
        Level(4, 32, 0, "sweep", 24, 32, (1, 2, 4), (8, 3, 1)),
        Level(2, 16, 48, "sweep", 16, 24, (1, 3), (4, 1)),
        Level(1, 16, 16, "sweep", 8, 16, (2,), (2,)),
    ),
    multi_scale=True,
    one_sided=True,
)
