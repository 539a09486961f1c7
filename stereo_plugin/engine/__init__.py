"""The engine: everything that computes. It never imports Qt or QGIS."""

from .cpp_runtime import load_newest_runtime

load_newest_runtime()
