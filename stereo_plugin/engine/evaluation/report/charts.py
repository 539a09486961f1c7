"""The report's pictures, as PNG. They hold no names: the page's legend does, in any script."""

from io import BytesIO
from typing import Any, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from ....protocol.colours import score_colour
from ...core.grid import Bounds, Grid
from ...core.shading import hillshade
from ..maps import Picture
from ..scoring import round_up
from ..tally import Distribution

_NOT_MEASURED = "#ffe9a8"
_NO_ERROR_KNOWN = "#b9bec4"
_WIDTH_INCHES, _DPI = 5.2, 170
_MAP_MARGIN, _MAP_FOOT = 0.3, 0.9  # inches beside a map, and below it for the colour bar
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


def relief(picture: Picture, bounds: Bounds) -> bytes:
    axes = _map(picture, bounds)
    shade = hillshade(picture.values, picture.pixel_metres)
    _draw(axes, picture.grid, shade, colormaps["gray"].with_extremes(bad=_NOT_MEASURED), (0, 1))
    return _png(axes)


def error_map(
    picture: Picture, bounds: Bounds, limit: float, label: str, dots: np.ndarray | None
) -> bytes:
    """`dots` are the x, y and error of points to draw in place of the picture's values."""
    axes = _map(picture, bounds)
    colours = colormaps["RdBu_r"].with_extremes(bad=_NO_ERROR_KNOWN)
    errors = picture.values if dots is None else np.full_like(picture.values, np.nan)
    image = _draw(axes, picture.grid, errors, colours, (-limit, limit))
    if dots is not None:
        axes.scatter(dots[0], dots[1], c=image.to_rgba(dots[2]), edgecolors="black")
    figure = cast(Figure, axes.figure)
    strip = figure.add_axes((0.1, 0.48 / figure.get_figheight(), 0.8, 0.1 / figure.get_figheight()))
    bar = figure.colorbar(image, strip, orientation="horizontal", extend="both")
    bar.set_label(label, parse_math=False)
    return _png(axes)


def _chart(x_label: str, y_label: str) -> Axes:
    axes = Figure((_WIDTH_INCHES, 3.3), layout="constrained").add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    return axes


def _map(picture: Picture, bounds: Bounds) -> Axes:
    """Empty but for coordinates and a scale bar. All maps of the same `bounds` are alike."""
    left, bottom, right, top = bounds
    width = _WIDTH_INCHES - 2 * _MAP_MARGIN
    height = width * np.clip((top - bottom) / (right - left), 0.4, 1.2)
    whole = height + _MAP_FOOT + _MAP_MARGIN / 4
    place = _MAP_MARGIN / _WIDTH_INCHES, _MAP_FOOT / whole, width / _WIDTH_INCHES, height / whole
    axes = Figure((_WIDTH_INCHES, whole)).add_axes(place)
    inch = max((right - left) / width, (top - bottom) / height)  # in map units
    axes.set_xlim((left + right + np.array([-1, 1]) * width * inch) / 2)
    axes.set_ylim((bottom + top + np.array([-1, 1]) * height * inch) / 2)
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(nbins=4)
    axes.tick_params(labelsize=8)
    axes.tick_params("y", labelrotation=90)
    for tick in axes.get_yticklabels():
        tick.set_verticalalignment("center")
    metres_per_unit = picture.pixel_metres / picture.grid.cell_size
    metres = round_up(width * inch * metres_per_unit / 12)
    axes.add_artist(
        AnchoredSizeBar(
            axes.transData, metres / metres_per_unit, f"{metres:g} m", "lower left", pad=0.3
        )
    )
    return axes


def _draw(
    axes: Axes, grid: Grid, values: np.ndarray, colours: Colormap, limits: tuple[float, float]
) -> AxesImage:
    west, a, b, north, c, d = grid.transform
    image = AxesImage(axes, cmap=colours, extent=(0, values.shape[1], len(values), 0))
    image.set(data=values, clim=limits)
    image.set_transform(Affine2D.from_values(a, c, b, d, west, north) + axes.transData)
    return axes.add_image(image)


def _png(axes: Axes) -> bytes:
    buffer = BytesIO()
    cast(Figure, axes.figure).savefig(buffer, dpi=_DPI)
    return buffer.getvalue()
