"""A QGIS layer as the engine can read it. It may have a filter, edits, or no file at all."""

from __future__ import annotations

from pathlib import Path
from uuid import uuid4

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ..protocol.messages import UserError
from ..protocol.options import Kind
from ..protocol.references import ReferenceSource


def source_of(layer: QgsMapLayer, kind: Kind, copies: Path | None = None) -> str:
    """Vector layers that differ from their file are saved in `copies`, or a temporary folder."""
    if not layer.isValid():
        raise UserError(
            "bad_layer",
            "The layer '{layer}' is unavailable. Repair its data source, or pick another.",
            layer=layer.name(),
        )
    if isinstance(layer, QgsRasterLayer) and layer.providerType() != "gdal":
        raise UserError(
            "bad_layer",
            "The layer '{layer}' is a map service, not a file. Export it as a GeoTIFF first.",
            layer=layer.name(),
        )
    if kind is Kind.REFERENCE:
        return str(_reference(layer, copies))
    if isinstance(layer, QgsVectorLayer):
        path, table = _vector_file(layer, copies)
        return f"{path}|layername={table}" if table else path
    if layer.dataProvider().crs().isValid() and _assigned_crs(layer):
        raise UserError(
            "bad_layer",
            "The layer '{layer}' has been given another CRS than its file states. Write that CRS "
            "into the file with Raster > Projections > Assign Projection.",
            layer=layer.name(),
        )
    return layer.source()


def crs_text(crs: QgsCoordinateReferenceSystem) -> str:
    """Codes that exist only in this QGIS profile mean nothing to the engine."""
    is_public = crs.authid() and not crs.authid().startswith("USER:")
    return crs.authid() if is_public else crs.toWkt(Qgis.CrsWktVariant.Preferred)


def _reference(layer: QgsMapLayer, copies: Path | None) -> ReferenceSource:
    heights = layer.elevationProperties()
    if heights.zScale() != 1:
        raise UserError(
            "bad_layer",
            "The layer '{layer}' scales its heights by {scale:g}. Set the scale in its Elevation "
            "properties to 1, and choose the reference height unit instead.",
            layer=layer.name(),
            scale=heights.zScale(),
        )
    path, table, subset = layer.source(), "", ""
    if isinstance(layer, QgsVectorLayer):
        path, table = _vector_file(layer, copies)
    elif not isinstance(layer, QgsRasterLayer):
        subset = layer.subsetString()
    return ReferenceSource(
        path, layer.name(), table, _assigned_crs(layer), heights.zOffset(), subset
    )


def _assigned_crs(layer: QgsMapLayer) -> str:
    return "" if layer.crs() == layer.dataProvider().crs() else crs_text(layer.crs())


def _vector_file(layer: QgsVectorLayer, copies: Path | None) -> tuple[str, str]:
    """The file and the table in it that hold just what the layer shows."""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    is_plain = layer.providerType() == "ogr" and not (
        layer.subsetString()
        or layer.isModified()
        or _assigned_crs(layer)
        or any(parts.get(key) for key in ("layerId", "vsiPrefix", "geometryType", "openOptions"))
    )
    if is_plain:
        return parts["path"], parts.get("layerName") or ""

    folder = copies or Path(QgsProcessingUtils.tempFolder())
    folder.mkdir(parents=True, exist_ok=True)
    path = str(folder / f"layer_{uuid4().hex[:8]}.gpkg")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.layerOptions = ["FID=copy_fid"]  # a field called fid need not be unique
    status, cause, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(
        layer, path, layer.transformContext(), options
    )
    if status != QgsVectorFileWriter.WriterError.NoError:
        raise UserError(
            "bad_layer",
            "Cannot save the layer '{layer}' for the engine: {cause}. Export it to a GeoPackage, "
            "and pick that.",
            layer=layer.name(),
            cause=cause,
        )
    return path, ""
