"""Text files in UTF-8, UTF-16 or a Windows code page."""

from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from ...protocol.messages import UserError

_SAMPLE_BYTES = 1 << 20
# A few accents among numbers fit almost any encoding, so only the likely ones may compete.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251"]


def open_text(path: str | Path) -> TextIO:
    """Bytes that are no text are read as U+FFFD."""
    if not Path(path).is_file():
        raise UserError("missing_file", "{file} does not exist. Check the path.", file=path)
    with Path(path).open("rb") as file:
        matches = from_bytes(file.read(_SAMPLE_BYTES), threshold=1, cp_isolation=_ENCODINGS)
    fitting = [match.encoding for match in matches]  # the likeliest first
    is_utf8 = "utf_8" in fitting or not fitting
    return Path(path).open(encoding="utf-8-sig" if is_utf8 else fitting[0], errors="replace")
