"""Reference points, and what their LiDAR classes mean."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...protocol.messages import Message

GROUND = 2
NO_CLASS = 256  # of points whose file has no classes; LAS uses 0 to 255

_CLASS_NAMES = {
    0: Message("Never classified"),
    1: Message("Unclassified"),
    2: Message("Ground"),
    3: Message("Low vegetation"),
    4: Message("Medium vegetation"),
    5: Message("High vegetation"),
    6: Message("Building"),
    7: Message("Low noise"),
    9: Message("Water"),
    10: Message("Rail"),
    11: Message("Road surface"),
    13: Message("Wire guard"),
    14: Message("Wire conductor"),
    15: Message("Transmission tower"),
    16: Message("Wire connector"),
    17: Message("Bridge deck"),
    18: Message("High noise"),
    NO_CLASS: Message("No class"),
}


def class_name(code: int) -> Message:
    return _CLASS_NAMES.get(code) or Message("Class {code}", code=code)


@dataclass(frozen=True)
class Points:
    """x and y in map units and z in metres, as float64; classes as uint16."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    classes: np.ndarray
    names: np.ndarray | None = None  # of surveyed points, as text

    def __len__(self) -> int:
        return len(self.z)

    def parts(self, size: int) -> Iterator["Points"]:
        for start in range(0, len(self), size):
            yield self._at(slice(start, start + size))

    def where(self, chosen: np.ndarray) -> "Points":
        return self if chosen.all() else self._at(chosen)

    def _at(self, index: np.ndarray | slice) -> "Points":
        return Points(*(each[index] for each in vars(self).values() if each is not None))
