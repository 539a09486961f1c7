"""The engine: everything that computes. It never imports Qt or QGIS."""

from .core.threads import wait_without_spinning
from .cpp_runtime import load_newest_runtime

load_newest_runtime()
wait_without_spinning()
