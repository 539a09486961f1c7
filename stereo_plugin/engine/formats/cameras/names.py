"""Which row of an orientation file belongs to which image."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix

_EXTENSION = re.compile(r"\.(tiff?|jpe?g|jp2|j2k|png|img|vrt|ecw|sid|ntf|iiq|dng|raw|bmp|pix)$")
_PRODUCTS = {"rgb", "rgbi", "rgbn", "cir", "nir", "pan", "ortho"}  # suffixes of one exposure

_HERE = "./"
# A spreadsheet takes these for the start of a formula, and a table's reader for a comment or quote.
_SPECIAL_STARTS = tuple("=+-@#'\t\r ")

Words = tuple[str, ...]


class NameIndex:
    """Finds rows by an image's name, whatever its folder, case, extension and added words."""

    def __init__(self, names: Sequence[str]) -> None:
        self._folders = [_folders(name) for name in names]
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
                best = named or (within if len(parts) == 1 else []) or rows
                return self._in_folder_of(image, best)
        return []

    def _in_folder_of(self, image: str, rows: list[int]) -> list[int]:
        """Those of `rows` that share most of their innermost folders with the image."""
        folders = _folders(image)
        shared = [len(commonprefix([folders, self._folders[row]])) for row in rows]
        return [row for row, count in zip(rows, shared, strict=True) if count == max(shared)]


def short_names(paths: Sequence[str]) -> list[str]:
    """Each file's name, after as few folders as tell it from the other files."""
    parts = [[part for part in _parts(path) if part] or [""] for path in paths]
    keys = [(_stem(path), *_folders(path)) for path in paths]
    counts = Counter(key[:length] for key in keys for length in range(1, len(key) + 1))
    lengths = [
        next((length for length in range(1, len(key)) if counts[key[:length]] == 1), len(key))
        for key in keys
    ]
    return ["/".join(each[-length:]) for each, length in zip(parts, lengths, strict=True)]


def as_text(name: str) -> str:
    """The same file name in a form that a spreadsheet keeps as text."""
    return _HERE + name if name.startswith(_SPECIAL_STARTS) else name


def from_text(cell: str) -> str:
    return cell.removeprefix(_HERE)


def _parts(path: str) -> list[str]:
    return re.split(r"[/\\]", re.sub(r"^[A-Za-z]:(?=[/\\])", "", path.strip()))


def _folders(path: str) -> list[str]:
    """From the innermost outwards."""
    return [_plain(part) for part in reversed(_parts(path)[:-1]) if part not in ("", ".")]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _stem(name: str) -> str:
    return _EXTENSION.sub("", _plain(_parts(name)[-1]))


def _is_within(part: str, whole: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", whole))


def _words(stem: str) -> Words:
    words = re.findall(r"[^\W_]+", stem)
    kept = [word for word in words if word not in _PRODUCTS] or words
    return tuple(word.lstrip("0") if word.isdigit() else word for word in kept)


def _shortenings(words: Words) -> Iterator[list[Words]]:
    """The name, then ever shorter parts of it.

    No cut is made next to a bare number, so that the row named 1 does not fit image 1_02.
    """
    for length in range(len(words), 0, -1):
        yield [
            words[start : start + length]
            for start in range(len(words) - length + 1)
            if not any(map(_is_count, words[:start][-1:] + words[start + length :][:1]))
        ]


def _is_count(word: str) -> bool:
    return not word or word.isdigit()
