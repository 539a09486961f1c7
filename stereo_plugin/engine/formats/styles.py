"""QGIS styles that travel with a result, so that it opens styled with or without the plugin."""

from pathlib import Path
from string import Template

from ...paths import bundled


def style(name: str) -> str:
    return bundled("resources", "styles", f"{name}.qml").read_text("utf-8")


def write_difference_style(raster: Path, limit: float) -> None:
    """Blue at -limit metres, through a pale middle, to red at +limit."""
    text = Template(style("difference")).substitute(limit=f"{limit:g}", half=f"{limit / 2:g}")
    raster.with_suffix(".qml").write_text(text, "utf-8")
