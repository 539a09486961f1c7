"""From Processing's parameter values to a job, and back."""

import re
from collections.abc import Callable
from dataclasses import MISSING
from itertools import chain
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingUtils,
    QgsProperty,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsVariantUtils,
)

from ..protocol.messages import Message, UserError
from ..protocol.options import Job, Kind, Option
from .parameters import LAYER_KINDS, OUTPUT_KINDS, is_extent, offered_options
from .sources import crs_text, source_of


def parameters_of(job: Job) -> dict[str, Any]:
    parameters = {}
    for name, declared, _ in offered_options(type(job)):
        value = getattr(job, name)
        if value and is_extent(declared):
            crs = QgsCoordinateReferenceSystem(getattr(job, f"{name}_crs") or "")
            value = QgsReferencedRectangle(QgsRectangle(*value), crs)
        elif isinstance(value, tuple):
            value = list(chain(*value) if declared.many and declared.parts else value)
        parameters[name.upper()] = value
    return parameters


def job_of(
    kind: type[Job],
    algorithm: QgsProcessingAlgorithm,
    parameters: dict[str, Any],
    context: QgsProcessingContext,
) -> Job:
    """The job for these parameter values. It reads layers, so call it in the main thread."""
    values: dict[str, Any] = {}
    for name, declared, default in offered_options(kind):
        key = name.upper()
        given = parameters.get(key)
        if isinstance(given, QgsProperty):
            given, _ = given.value(context.expressionContext())
        if QgsVariantUtils.isNull(given) or given in ("", []):
            if default is MISSING:
                raise UserError(
                    "bad_option", "{option} is missing. Give it a value.", option=_label(declared)
                )
        elif is_extent(declared):
            extent = algorithm.parameterAsExtent(parameters, key, context)
            crs = algorithm.parameterAsExtentCrs(parameters, key, context)
            values |= extent_values(name, extent, crs)
        elif declared.kind in OUTPUT_KINDS:
            is_layer = declared.kind in (Kind.RASTER_OUTPUT, Kind.VECTOR_OUTPUT)
            read = algorithm.parameterAsOutputLayer if is_layer else algorithm.parameterAsFileOutput
            values[name] = read(parameters, key, context)
        elif declared.kind is Kind.FLAG:
            values[name] = algorithm.parameterAsBoolean(parameters, key, context)
        elif declared.kind in LAYER_KINDS:
            items = given if isinstance(given, list) else [given]
            sources = [_source(item, declared.kind, context) for item in items]
            values[name] = grouped(declared, sources)
        elif declared.kind is Kind.CRS:
            values[name] = _crs(given, algorithm.parameterAsCrs(parameters, key, context))
        else:
            values[name] = parsed(declared, given)
    return kind.from_values(values)


def extent_values(
    name: str, extent: QgsRectangle, crs: QgsCoordinateReferenceSystem
) -> dict[str, Any]:
    corners = [extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()]
    return {name: corners, f"{name}_crs": crs_text(crs) or None}


def parsed(declared: Option, given: Any) -> Any:
    """Text or numbers. Several may come as a list, or as one text with commas between them."""
    if (declared.many or declared.parts) and isinstance(given, str):
        is_text = declared.kind is Kind.TEXT
        given = re.split(r"\s*,\s*" if is_text else r"[\s,;]+", given.strip())
    numbers: dict[Kind, Callable[[Any], Any]] = {Kind.INTEGER: _integer, Kind.NUMBER: float}
    convert = numbers.get(declared.kind, str)
    try:
        items = [convert(item) for item in (given if isinstance(given, list) else [given])]
    except ValueError:
        raise UserError(
            "bad_option",
            "{option} cannot be '{value}'. Give numbers as in 12 or 0.5.",
            option=_label(declared),
            value=str(given),
        ) from None
    return grouped(declared, items)


def grouped(declared: Option, items: list[Any]) -> Any:
    """A flat list in the shape that the option declares."""
    size = len(declared.parts) or 1
    if len(items) % size or not (declared.many or len(items) == size):
        raise UserError(
            "bad_option",
            "{option} cannot be {count} values. Give {parts}.",
            option=_label(declared),
            count=len(items),
            parts=", ".join(declared.parts) or 1,
        )
    if declared.parts:
        items = [items[start : start + size] for start in range(0, len(items), size)]
    return items if declared.many else items[0]


def _integer(given: Any) -> int:
    return int(given) if isinstance(given, float) and given.is_integer() else int(str(given))


def _label(declared: Option) -> Message:
    return Message(declared.label)


def _crs(given: Any, understood: QgsCoordinateReferenceSystem) -> str:
    # PROJ's own spellings, such as EPSG:2154+5720, are left for the engine to read or refuse.
    is_proj_text = isinstance(given, str) and re.match(r"(?!USER)[A-Z_]+(:\d|\[)", given)
    return given if is_proj_text or not understood.isValid() else crs_text(understood)


def _source(given: Any, kind: Kind, context: QgsProcessingContext) -> str:
    """Files are never loaded as layers: that is slow, and writes a COPC copy of a LAS file."""
    if isinstance(given, QgsProperty):
        given, _ = given.value(context.expressionContext())
    if isinstance(given, QgsMapLayer):
        return source_of(given, kind)
    named = context.project().mapLayersByName(given) if context.project() else []
    if layer := context.getMapLayer(given) or next(iter(named), None):
        return source_of(layer, kind)
    has_provider, _, path = QgsProcessingUtils.decodeProviderKeyAndUri(given)
    if has_provider:  # as in Processing's history, where the layer itself is not named
        layer = QgsProcessingUtils.mapLayerFromString(given, context, allowLoadingNewLayers=False)
        return source_of(layer, kind) if layer else path
    return given
