"""A job's options as Processing parameters, each named as its option but in capitals."""

from dataclasses import MISSING
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
)

from ..protocol.options import Job, Kind, Option
from ..translation import translate

LAYER_KINDS = (Kind.RASTER, Kind.REFERENCE, Kind.CAMERAS, Kind.POLYGONS)
OUTPUT_KINDS = (Kind.RASTER_OUTPUT, Kind.VECTOR_OUTPUT, Kind.FILE_OUTPUT, Kind.FOLDER_OUTPUT)

_Source = Qgis.ProcessingSourceType
# Each class, and what it takes after the name and the label.
_PARAMETERS: dict[Kind, list[Any]] = {
    Kind.RASTER: [QgsProcessingParameterRasterLayer],
    Kind.REFERENCE: [QgsProcessingParameterMapLayer],
    Kind.CAMERAS: [QgsProcessingParameterVectorLayer, [_Source.Vector]],
    Kind.POLYGONS: [QgsProcessingParameterVectorLayer, [_Source.VectorPolygon]],
    Kind.FILE: [QgsProcessingParameterFile],
    Kind.FOLDER: [QgsProcessingParameterFile, Qgis.ProcessingFileParameterBehavior.Folder],
    Kind.RASTER_OUTPUT: [QgsProcessingParameterRasterDestination],
    Kind.VECTOR_OUTPUT: [QgsProcessingParameterVectorDestination],
    Kind.FOLDER_OUTPUT: [QgsProcessingParameterFolderDestination],
    Kind.CRS: [QgsProcessingParameterCrs],
    Kind.FLAG: [QgsProcessingParameterBoolean],
}


def is_extent(declared: Option) -> bool:
    return declared.parts == ("XMIN", "YMIN", "XMAX", "YMAX")


def offered_options(kind: type[Job]) -> list[tuple[str, Option, Any]]:
    """The main inputs first. An extent's `<name>_crs` is left out: in QGIS it carries its CRS."""
    implied = {f"{name}_crs" for name, declared, _ in kind.options() if is_extent(declared)}
    offered = [entry for entry in kind.options() if entry[0] not in implied]
    return sorted(offered, key=lambda entry: not entry[1].positional)


def definition(name: str, declared: Option, default: Any) -> QgsProcessingParameterDefinition:
    parameter = _bare_definition(name.upper(), translate(declared.label), declared)
    parameter.setHelp(translate(declared.help))
    flags = parameter.flags()
    if default in (None, ()):
        flags |= Qgis.ProcessingParameterFlag.Optional
        if declared.kind in OUTPUT_KINDS:
            parameter.setCreateByDefault(False)
    elif isinstance(default, tuple):
        parameter.setDefaultValue(", ".join(map(str, default)))
    elif default is not MISSING:
        parameter.setDefaultValue(default)
    if declared.advanced:
        flags |= Qgis.ProcessingParameterFlag.Advanced
    parameter.setFlags(flags)
    return parameter


def _bare_definition(name: str, label: str, declared: Option) -> QgsProcessingParameterDefinition:
    if is_extent(declared):
        return QgsProcessingParameterExtent(name, label)
    if declared.parts:
        label = f"{label} ({', '.join(declared.parts)})"
    if declared.many or declared.parts:
        if declared.kind not in LAYER_KINDS:
            return QgsProcessingParameterString(name, label)
        wanted = _Source.Raster if declared.kind is Kind.RASTER else _Source.MapLayer
        return QgsProcessingParameterMultipleLayers(name, label, wanted)

    if declared.kind is Kind.FILE_OUTPUT:
        file_filter = f"{str(declared.suffix).upper()} (*.{declared.suffix})"
        return QgsProcessingParameterFileDestination(name, label, file_filter)
    if declared.kind is Kind.CHOICE:
        choices = list(declared.choices)
        return QgsProcessingParameterEnum(name, label, choices, usesStaticStrings=True)
    if declared.kind in (Kind.INTEGER, Kind.NUMBER):
        return _number(name, label, declared)
    parameter, *details = _PARAMETERS.get(declared.kind, [QgsProcessingParameterString])
    return parameter(name, label, *details)


def _number(name: str, label: str, declared: Option) -> QgsProcessingParameterNumber:
    types = Qgis.ProcessingNumberParameterType
    number = QgsProcessingParameterNumber(
        name, label, types.Integer if declared.kind is Kind.INTEGER else types.Double
    )
    number.setMinimum(max(declared.minimum, number.minimum()))
    number.setMaximum(min(declared.maximum, number.maximum()))
    return number
