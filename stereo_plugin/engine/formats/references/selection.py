"""Which of a reference's points to use."""

from dataclasses import replace

import numpy as np

from ....protocol.messages import UserError
from ...core.points import GROUND, NO_CLASS, Points
from .options import ReferenceOptions
from .reader import Columns


class Selection:
    def __init__(self, options: ReferenceOptions) -> None:
        """Classes that are asked for by number are used even if they are on the ignored list."""
        self._options, codes = options, np.arange(NO_CLASS + 1)
        only, ignored = (
            _class_list(options.classes or ""),
            _class_list(options.ignore_classes or ""),
        )
        self._is_wanted_class = np.isin(codes, only) if only else ~np.isin(codes, ignored)

    def keep_ground(self) -> None:
        """Of whichever return. Files without classes count whole."""
        self._options = replace(self._options, returns="all")
        self._is_wanted_class = np.isin(np.arange(NO_CLASS + 1), (GROUND, NO_CLASS))

    def apply(self, columns: Columns) -> Points:
        """The chosen points, still in the file's own units."""
        x, y, z = columns["x"], columns["y"], columns["z"]
        classes = columns.get("classification", np.full(len(z), NO_CLASS))
        if classes.dtype != np.uint8:
            classes = np.where((classes >= 0) & (classes < NO_CLASS), classes, NO_CLASS)
        classes = classes.astype(np.uint16)
        chosen = self._is_wanted_class[classes] & np.isfinite(x + y + z)
        if "withheld" in columns and not self._options.keep_withheld:
            chosen &= ~(columns["withheld"] > 0)
        # Files that do not number their returns write 0 throughout.
        if "return_number" in columns and self._options.returns != "all":
            number = columns["return_number"]
            count = columns.get("number_of_returns", number)
            chosen &= ~(number > 1 if self._options.returns == "first" else number < count)
        return Points(x, y, z, classes, columns.get("name")).where(chosen)


def _class_list(text: str) -> list[int]:
    words = [] if text.strip().lower() == "none" else text.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) < NO_CLASS for word in words):
        raise UserError(
            "bad_option",
            "'{text}' is not a list of LiDAR classes. Give numbers from 0 to 255, as in 2,6.",
            text=text,
        )
    return [int(word) for word in words]
