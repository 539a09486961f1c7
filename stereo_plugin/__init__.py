"""Stereo DSM. Nothing is imported at the top, so that the engine loads without QGIS."""


def classFactory(iface: object) -> object:
    """QGIS's entry point. `iface` is None under qgis_process."""
    from .plugin import StereoDsmPlugin

    return StereoDsmPlugin(iface)
