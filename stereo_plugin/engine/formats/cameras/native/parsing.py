"""What the readers of programs' own files share. They raise plain errors on a damaged file."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree  # nosec B405

import numpy as np
import yaml

from .....protocol.messages import UserError
from ...text_files import open_text
from ..lenses import Lens
from ..orientation import Exposure
from ..poses import degrees_of

Element = ElementTree.Element

_MAX_BYTES = 1 << 30
_MAX_YAML_BYTES = 1 << 20  # its parser is slow
_HEAD_LENGTH = 1 << 16
_DAMAGE = (
    yaml.YAMLError,
    ElementTree.ParseError,
    ValueError,
    TypeError,
    AttributeError,
    IndexError,
    StopIteration,
    ArithmeticError,
    RecursionError,
)


@contextmanager
def understood(path: Path) -> Iterator[None]:
    """Turns a reader's plain errors into the user's."""
    try:
        yield
    except KeyError as error:
        raise UserError(
            "bad_cameras",
            "{file} lacks the entry {entry}. Add it, or choose another camera file.",
            file=path,
            entry=str(error)[:60],
        ) from error
    except _DAMAGE as error:
        raise UserError(
            "bad_cameras",
            "{file} is damaged or holds no cameras ({cause}). Mend it, or choose another file.",
            file=path,
            cause=" ".join(str(error).split())[:200],
        ) from error


def head_of(path: Path) -> str:
    with open_text(path) as file:
        return file.read(_HEAD_LENGTH)


def read_text(path: Path) -> str:
    with open_text(path) as file:
        refuse_large(path)
        return file.read()


def refuse_large(path: Path) -> None:
    limit = _MAX_YAML_BYTES if path.suffix.lower() in (".yaml", ".yml") else _MAX_BYTES
    if path.stat().st_size > limit:
        raise UserError(
            "too_large",
            "{file} is larger than {limit} MB, too large for a camera file. Choose another.",
            file=path,
            limit=limit >> 20,
        )


def read_json(path: Path, dropped: str = "") -> Any:
    """Objects with the key `dropped` are not kept: tie points make up most of a file."""
    return json.loads(read_text(path), object_hook=lambda each: 0 if dropped in each else each)


def read_xml(path: Path) -> Element:
    """Without its tie points. expat limits the growth of entities, and fetches none."""
    refuse_large(path)
    with path.open("rb") as file:
        for _, element in ElementTree.iterparse(file):  # nosec B314
            if element.tag == "TiePoint":
                element.clear()
    return element


def siblings(path: Path, signature: str) -> list[Path]:
    """The files of a format that has one for each image, from the folder that holds `path`."""
    files = [each for each in sorted(path.parent.iterdir()) if each.suffix == path.suffix]
    return [each for each in files if each.is_file() and re.search(signature, head_of(each))]


def companion(path: Path, name: str) -> Path:
    if not path.with_name(name).is_file():
        raise UserError(
            "missing_file",
            "{file} cannot be read without {name}. Copy that into the same folder.",
            file=path,
            name=name,
        )
    return path.with_name(name)


def number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError(value)
    return float(value)


def numbers(values: Any) -> np.ndarray:
    """Of a list, or of a text with blanks between them."""
    return np.array([number(v) for v in (values.split() if isinstance(values, str) else values)])


def two(value: Any) -> tuple[float, float]:
    """A pair, or one number for both."""
    first, second = value if isinstance(value, list) else (value, value)
    return number(first), number(second)


def text_at(element: Element, path: str) -> str:
    text = element.findtext(path)
    if text is None:
        raise KeyError(path)
    return text.strip()


def numbers_at(element: Element, *paths: str) -> np.ndarray:
    return numbers(" ".join(text_at(element, path) for path in paths))


def number_at(element: Element, path: str, default: float = 0.0) -> float:
    return number(element.findtext(path, default))


def posed(
    centre: Any, rotation: np.ndarray, camera: str = "", lens: Lens | None = None
) -> Exposure:
    """`rotation` turns camera axes (x right, y up, view along -z) into the world's."""
    x, y, z = map(number, centre)
    return Exposure((x, y, z), degrees_of(rotation), camera, lens or Lens())
