"""Stereo DSM. Nothing is imported here, so that the engine loads without QGIS."""
