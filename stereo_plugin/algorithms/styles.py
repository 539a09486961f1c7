"""How results look on the map. Differences and changes bring their style with them."""

from __future__ import annotations

import math
from typing import Any

from qgis.core import (
    Qgis,
    QgsColorRampShader,
    QgsContrastEnhancement,
    QgsHillshadeRenderer,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
)

from ..paths import bundled
from ..protocol.options import Job

_SURFACE_COMMANDS = ("reconstruct", "export", "terrain")
_waiting: list[_Styler] = []  # Processing does not keep a post-processor's Python object alive


def style_surface(layer: QgsRasterLayer, value_range: list[float] | None = None) -> None:
    """Colour relief, with heights that the 3D view and the elevation profile understand."""
    style_ramp(layer, "relief", value_range)
    layer.elevationProperties().setEnabled(True)


def style_ramp(layer: QgsRasterLayer, style: str, value_range: list[float] | None = None) -> None:
    """Stretches a style that runs from 0 to 1 over the range, or else over most of the values."""
    low, high = value_range or layer.dataProvider().cumulativeCut(1, 0.02, 0.98, sampleSize=50000)
    low, high = _rounded(low, high)
    layer.loadNamedStyle(str(bundled("resources", "styles", f"{style}.qml")))
    renderer = layer.renderer()
    shader = renderer.shader().rasterShaderFunction()
    stops = [(low + item.value * (high - low), item.color) for item in shader.colorRampItemList()]
    shader.setColorRampItemList(
        [QgsColorRampShader.ColorRampItem(value, colour, f"{value:g}") for value, colour in stops]
    )
    shader.setMinimumValue(low)
    shader.setMaximumValue(high)
    renderer.setClassificationMin(low)
    renderer.setClassificationMax(high)
    layer.emitStyleChanged()


def _rounded(low: float, high: float) -> tuple[float, float]:
    """The range rounded for a legend. An empty range is widened."""
    if not high > low:
        return (low, low + 1) if math.isfinite(low) else (0, 1)
    digits = 1 - math.floor(math.log10(high - low))
    return round(low, digits), round(high, digits)


def style_picture(layer: QgsRasterLayer) -> None:
    """In images of more than 8 bits, a few glints would leave all else black."""
    if layer.dataProvider().dataType(1) != Qgis.DataType.Byte:
        stretch = QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
        layer.setContrastEnhancement(stretch, QgsRasterMinMaxOrigin.Limits.CumulativeCut)


def style_hillshade(layer: QgsRasterLayer, is_faint: bool = False) -> None:
    """A faint one lies under values that must be read along walls too."""
    layer.setRenderer(QgsHillshadeRenderer(layer.dataProvider(), 1, 315, 45))
    # Level ground must not darken the colours.
    layer.brightnessFilter().setBrightness(95 if is_faint else 45)
    layer.brightnessFilter().setContrast(-22 if is_faint else 0)
    # Shading repeated or skipped cells would draw a grid over the surface.
    layer.setResamplingStage(Qgis.RasterResamplingStage.Provider)
    provider = layer.dataProvider()
    provider.setZoomedInResamplingMethod(provider.ResamplingMethod.Bilinear)
    provider.setZoomedOutResamplingMethod(provider.ResamplingMethod.Bilinear)
    layer.elevationProperties().setEnabled(False)


def style_on_loading(job: Job, values: dict[str, Any], context: QgsProcessingContext) -> None:
    """Styles the surface that a Processing dialog is about to load."""
    output = getattr(job, "output", "")
    if job.command in _SURFACE_COMMANDS and context.willLoadLayerOnCompletion(output):
        _waiting.append(_Styler(values.get("height_range")))
        context.layerToLoadOnCompletionDetails(output).setPostProcessor(_waiting[-1])


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, height_range: list[float] | None) -> None:
        super().__init__()
        self._height_range = height_range

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        style_surface(layer, self._height_range)
        _waiting.remove(self)
