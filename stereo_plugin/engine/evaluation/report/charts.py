"""The report's pictures, as PNG. They hold no names: the page's legend does, in any script."""

from io import BytesIO
from typing import Any, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from ....protocol.colours import score_colour
from ...core.shading import hillshade
from ..maps import Picture
from ..scoring import round_up
from ..tally import Distribution

_NOT_MEASURED = "#ffe9a8"
_NO_ERROR_KNOWN = "#b9bec4"
_WIDTH_INCHES, _DPI = 5.2, 170
_BINS = 81


def accuracy_curves(rows: list[dict[str, Any]], x_label: str, y_label: str) -> bytes:
    axes = _chart(x_label, y_label)
    for index, row in enumerate(rows):
        axes.plot(row["curve"]["distance"], row["curve"]["accuracy"], color=score_colour(index))
    for distance in rows[0]["accuracy"]:
        axes.axvline(float(distance), color="0.5", linewidth=0.8, linestyle=":")
    axes.set(xlim=(0, rows[0]["curve"]["distance"][-1]), ylim=(0, 100.5))
    return _png(axes)


def histograms(errors: list[Distribution], limit: float, x_label: str, y_label: str) -> bytes:
    axes = _chart(x_label, y_label)
    # Off the millimetre, or bins would hold unequal numbers of the values that errors can take.
    edges = (np.arange(_BINS + 1) - _BINS / 2) * limit / (_BINS // 2) + 5e-5
    for index, each in enumerate(errors):
        counts = np.histogram(each.values, edges, weights=each.counts)[0]
        axes.stairs(
            100 * counts / max(each.counts.sum(), 1), edges, color=score_colour(index), lw=1.5
        )
    axes.set_xlim(-limit, limit)
    return _png(axes)


def relief(picture: Picture) -> bytes:
    axes = _map(picture)
    shade = hillshade(picture.values, picture.pixel_metres)
    axes.imshow(shade, cmap=colormaps["gray"].with_extremes(bad=_NOT_MEASURED), vmin=0, vmax=1)
    return _png(axes)


def error_map(picture: Picture, limit: float, label: str) -> bytes:
    axes = _map(picture)
    colours = colormaps["RdBu_r"].with_extremes(bad=_NO_ERROR_KNOWN)
    image = axes.imshow(picture.values, cmap=colours, vmin=-limit, vmax=limit)
    bar = axes.figure.colorbar(image, location="bottom", extend="both", aspect=40, pad=0.02)
    bar.set_label(label, parse_math=False)
    return _png(axes)


def _chart(x_label: str, y_label: str) -> Axes:
    axes = Figure((_WIDTH_INCHES, 3.3), layout="constrained").add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    return axes


def _map(picture: Picture) -> Axes:
    """Empty but for a scale bar."""
    height, width = picture.values.shape
    size = _WIDTH_INCHES, _WIDTH_INCHES * min(height / width, 1.3) + 0.9
    axes = Figure(size, layout="constrained").add_subplot()
    axes.set_axis_off()
    metres = round_up(width * picture.pixel_metres / 12)
    bar = AnchoredSizeBar(
        axes.transData, metres / picture.pixel_metres, f"{metres:g} m", "lower left", pad=0.3
    )
    axes.add_artist(bar)
    return axes


def _png(axes: Axes) -> bytes:
    buffer = BytesIO()
    cast(Figure, axes.figure).savefig(buffer, dpi=_DPI, bbox_inches="tight", pad_inches=0.03)
    return buffer.getvalue()
