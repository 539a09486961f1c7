"""The ground on which a model has learned from a reference. No score against one counts there."""

from collections.abc import Sequence
from contextlib import suppress

from ...protocol.messages import UserError
from .polygons import Polygons
from .records import Record
from .source_names import source_name

_KEY = "seen_ground"  # in the records of models and of DSMs


def seen_ground_record(references: Sequence[str], outlines: Sequence[Polygons]) -> Record:
    """For a model's record."""
    ground = Polygons.union_of(outlines, outlines[0].crs)
    names = [source_name(each) for each in references]
    return {_KEY: [{"references": names, "wkt": ground.wkt, "crs": ground.crs}]}


def inherited_ground(model_record: Record, overlap: Polygons) -> Record:
    """For a DSM's record: what its model and that one's ancestors saw within `overlap`."""
    entries = []
    while model_record:
        for entry in model_record.get(_KEY, []):
            with suppress(UserError):  # it lies too far away to have a place in this CRS
                if not overlap.intersection(Polygons(entry["wkt"], entry["crs"])).is_empty:
                    entries.append(entry)
        model_record = model_record.get("parent", {}).get("record")
    return {_KEY: entries} if entries else {}


def seen_ground(record: Record) -> list[Polygons]:
    return [Polygons(entry["wkt"], entry["crs"]) for entry in record.get(_KEY, [])]
