"""Where results are kept that only save time."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(subject: str) -> Path:
    return Path(os.environ.get("STEREO_DSM_CACHE") or user_cache_path("stereodsm", False), subject)
