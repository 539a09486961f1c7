"""What outputs call an input: its file name, without folders, servers or passwords."""

import os
import re
from urllib.parse import urlsplit

_LAYER_OPTIONS = re.compile(r"\|[\w:-]+=.*", re.DOTALL)
_URL = re.compile(r"\w+://.*|^/vsi\w+\?.*", re.DOTALL)
_DRIVER = re.compile(r"(\w{2,}):(?!//)(.*)", re.DOTALL)  # one letter is a Windows drive
_CONNECTION = re.compile(r'(?!"|[/\\]|\w:[/\\]|\w+://).*[=@]', re.DOTALL)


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
