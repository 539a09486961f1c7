"""Microsoft's C++ runtime. A process holds one copy: the first that any library asks for.

GDAL would take OSGeo4W's copy, which can be too old for torch.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_FILE = "msvcp140.dll"
_VERSION_SIGNATURE = struct.pack("<II", 0xFEEF04BD, 0x10000)  # starts VS_FIXEDFILEINFO
_MACHINE_X64 = b"PE\0\0\x64\x86"


def load_newest_runtime() -> None:
    if sys.platform == "win32":
        system = Path(os.environ.get("SYSTEMROOT", ""), "System32")
        if newest := newest_runtime([system, sys.base_prefix, *os.get_exec_path()]):
            with suppress(OSError):  # the libraries then look for a copy themselves
                ctypes.WinDLL(str(newest))


def newest_runtime(folders: Iterable[str | Path]) -> Path | None:
    """The 64-bit copy with the highest version in `folders`."""
    versions = {}
    for path in (Path(folder, _FILE) for folder in folders if Path(folder).is_absolute()):
        with suppress(OSError, struct.error):
            head, _, rest = path.read_bytes().partition(_VERSION_SIGNATURE)
            if _MACHINE_X64 in head:
                versions[path] = struct.unpack_from("<II", rest)
    return max(versions, key=versions.__getitem__, default=None)
