"""Reading and writing files."""

import os
import sys
from pathlib import Path


def _find_library_data() -> None:
    """Do what activating a conda environment would: without it GDAL misses PROJ's database."""
    for share in (Path(sys.base_prefix, "share"), Path(sys.base_prefix, "Library", "share")):
        if (share / "proj" / "proj.db").is_file() and "PROJ_LIB" not in os.environ:
            os.environ.setdefault("PROJ_DATA", str(share / "proj"))
            os.environ.setdefault("GDAL_DATA", str(share / "gdal"))


_find_library_data()
