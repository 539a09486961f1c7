"""Which row of an orientation file belongs to which image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

_EXTENSION = re.compile(r"\.(tiff?|jpe?g|jp2|j2k|png|img|vrt|ecw|sid|ntf|iiq|dng|raw|bmp|pix)$")
_PRODUCTS = {"rgb", "rgbi", "rgbn", "cir", "nir", "pan", "ortho"}  # of one and the same exposure

Words = tuple[str, ...]


class NameIndex:
    """Finds rows by an image's name, whatever its folder, case, extension and added words."""

    def __init__(self, names: Sequence[str]) -> None:
        self._stems = [_stem(name) for name in names]
        self._rows: dict[Words, list[int]] = defaultdict(list)
        for row, stem in enumerate(self._stems):
            self._rows[_words(stem)].append(row)

    def rows_for(self, image: str) -> list[int]:
        """The rows that fit best; more than one is an ambiguity."""
        stem = _stem(image)
        for parts in _shortenings(_words(stem)):
            if rows := sorted({row for part in parts for row in self._rows.get(part, ())}):
                # "07" and "7" are one name to a spreadsheet, but may be two to the file.
                named = [row for row in rows if self._stems[row] == stem]
                within = [row for row in rows if _is_within(self._stems[row], stem)]
                return named or (within if len(parts) == 1 else []) or rows
        return []


def _stem(name: str) -> str:
    base = re.split(r"[/\\]", name.strip())[-1]
    return _EXTENSION.sub("", unicodedata.normalize("NFC", base).casefold())


def _is_within(part: str, whole: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", whole))


def _words(stem: str) -> Words:
    words = re.findall(r"[^\W_]+", stem)
    kept = [word for word in words if word not in _PRODUCTS] or words
    return tuple(word.lstrip("0") if word.isdigit() else word for word in kept)


def _shortenings(words: Words) -> Iterator[list[Words]]:
    """The name, then ever shorter parts of it.

    No cut is made next to a bare number: strip 1's row says nothing about image 1_02.
    """
    for length in range(len(words), 0, -1):
        yield [
            words[start : start + length]
            for start in range(len(words) - length + 1)
            if not any(map(_is_count, words[:start][-1:] + words[start + length :][:1]))
        ]


def _is_count(word: str) -> bool:
    return not word or word.isdigit()
