"""What outputs call an input: its file name, without folders, servers or passwords."""

import os
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from ...protocol.messages import Message

_LAYER_OPTIONS = re.compile(r"\|[\w:-]+=.*", re.DOTALL)
_URL = re.compile(r"\w+://.*|^/vsi\w+\?.*", re.DOTALL)
_DRIVER = re.compile(r"(\w{2,}):(?!//)(.*)", re.DOTALL)  # one letter is a Windows drive
_CONNECTION = re.compile(r'(?!"|[/\\]|\w:[/\\]|\w+://).*[=@]', re.DOTALL)
_GRID_FOLDERS = re.compile(
    r'((?:grids=|"PROJ |PROJ4_GRIDS",\s*"|PARAMETERFILE\["[^"]*",\s*")"*@?)(?:(?! \+\w)[^"])*[\\/]'
)


def source_name(source: str | os.PathLike[str]) -> str:
    """The file name in a path of any system, a URL, a GDAL dataset name or a QGIS layer source.

    A database connection or an inline XML dataset has none, and gives its driver's name.
    """
    text = _LAYER_OPTIONS.sub("", os.fspath(source))
    if inline := re.match(r"\s*<(\w+)", text):
        return inline[1]
    if prefixed := _DRIVER.fullmatch(text):
        driver, text = prefixed.groups()
        if _CONNECTION.match(text):
            return driver
        text = text.split('"')[1] if '"' in text else re.sub(r"(\.\w+):[^\\/]*$", r"\1", text)
    if url := _URL.search(text):
        parts = urlsplit(url[0].replace("[", "").replace("]", ""))
        text = parts.path.strip("/") or parts.scheme
    return re.split(r"[\\/]", text.rstrip("\\/"))[-1]


def named_briefly(sources: Sequence[str]) -> Message:
    first = source_name(sources[0])
    if len(sources) == 1:
        return Message("{file}", file=first)
    return Message("{file} and {count} more", file=first, count=len(sources) - 1)


def without_grid_folders(crs: str) -> str:
    """A CRS's definition or name, with only the file name of each datum grid that it uses."""
    return _GRID_FOLDERS.sub(r"\1", crs)
