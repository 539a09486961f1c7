"""What a reference file's coordinates mean, from what it states and what the analyst adds."""

from dataclasses import dataclass, replace

from ....protocol.messages import Message, UserError
from ...core.points import Points
from ..crs import (
    METRES_PER,
    crs_code,
    crs_name,
    definition,
    has_map_coordinates,
    is_in_region,
    is_projected,
    metres_per_height_unit,
    metres_per_unit,
    parse_crs,
    same_horizontal,
    transform_xy,
    vertical,
    vertical_datum,
    with_heights,
)
from ..datums import convert_heights, datums_differ
from ..source_names import source_name, without_grid_folders
from .options import ReferenceOptions
from .reader import Reader

_UNITS = {"metre": METRES_PER["m"], "foot": METRES_PER["ft"], "us-foot": METRES_PER["us-ft"]}
_MARGIN_DEGREES = 1  # surveys spill over the edge of their CRS's area


@dataclass(frozen=True)
class ReferenceSystem:
    crs: str
    metres_per_z: float
    is_z_unit_assumed: bool
    z_offset: float
    overruled: str  # the name of a CRS that the file states and the analyst has replaced

    @classmethod
    def of(cls, reader: Reader, options: ReferenceOptions, target: str) -> "ReferenceSystem":
        stated, assigned = reader.header.crs, reader.source.crs or options.reference_crs
        if not (stated or assigned):
            raise _no_crs(reader, target)
        crs, unit = parse_crs(assigned or stated), reader.header.metres_per_z
        if not has_map_coordinates(crs):
            raise _no_crs(reader, target)
        if assigned and _has_heights(crs):
            unit = None
        elif _has_heights(stated):  # an assigned map projection says nothing against them
            crs = with_heights(crs, stated) if assigned else crs
        unit = _UNITS.get(options.reference_z_unit, unit)
        is_assumed = unit is None and not _has_heights(crs)
        overruled = crs_name(stated) if stated and not same_horizontal(stated, crs) else ""
        unit = unit or metres_per_height_unit(crs)
        return cls(crs, unit, is_assumed, reader.source.z_offset, overruled)

    def convert(self, points: Points, target: str) -> Points:
        """Map coordinates of `target`, NaN where there are none; heights in metres."""
        x, y = transform_xy(self.crs, target, points.x, points.y)
        return replace(points, x=x, y=y, z=(points.z + self.z_offset) * self.metres_per_z)

    def on_datum(self, points: Points, target: str) -> Points:
        """Converted points, with their heights on the datum of `target` if both are known."""
        if not datums_differ(self.crs, target):
            return points
        x, y = transform_xy(target, self.crs, points.x, points.y)
        z = convert_heights(self.crs, target, x, y, points.z / metres_per_height_unit(self.crs))
        return replace(points, z=z * metres_per_height_unit(target))

    def notes(self, files: Message, target: str) -> list[Message]:
        notes = []
        if self.overruled:
            notes.append(
                Message(
                    "{files}: read as {crs}, in place of the stated {stated}.",
                    files=files,
                    crs=crs_name(self.crs),
                    stated=self.overruled,
                )
            )
        if self.is_z_unit_assumed:
            unit = definition(self.crs).axis_info[0].unit_name
            notes.append(
                Message(
                    "{files}: no height unit is stated, so the horizontal one is taken ({unit}).",
                    files=files,
                    unit=unit if is_projected(self.crs) else "metre",
                )
            )
        if datums_differ(self.crs, target):
            notes.append(
                Message(
                    "{files}: heights are converted from {source} to {target}.",
                    files=files,
                    source=without_grid_folders(vertical_datum(self.crs) or ""),
                    target=without_grid_folders(vertical_datum(target) or ""),
                )
            )
        elif not (vertical_datum(self.crs) and vertical_datum(target)):
            notes.append(
                Message(
                    "{files}: the height datum is not known on both sides, so it is taken to be "
                    "the same.",
                    files=files,
                )
            )
        return notes

    def contradiction(self, reader: Reader) -> Message | None:
        """Whether the coordinates are in another unit than the CRS says."""
        point = reader.header.any_point
        if point is None or self._is_in_area(*point):
            return None
        names = {"file": source_name(reader.source.path), "crs": crs_name(self.crs)}
        if not is_projected(self.crs):
            if max(map(abs, point)) <= 360:
                return None
            return Message("{file} is said to be in {crs}, but does not hold degrees.", **names)
        is_metric = metres_per_unit(self.crs) == 1
        factor = METRES_PER["ft"] if is_metric else 1 / metres_per_unit(self.crs)
        if not self._is_in_area(point[0] * factor, point[1] * factor):
            return None
        if is_metric:
            return Message(
                "{file} is said to be in {crs}, in metres, but its coordinates look like feet.",
                **names,
            )
        return Message(
            "{file} is said to be in {crs}, in feet, but its coordinates look like metres.", **names
        )

    def _is_in_area(self, x: float, y: float) -> bool:
        return is_in_region(self.crs, x, y, _MARGIN_DEGREES)


def _has_heights(crs: str) -> bool:
    return bool(vertical(crs) or vertical_datum(crs))


def _no_crs(reader: Reader, target: str) -> UserError:
    return UserError(
        "no_crs",
        "{file} states no CRS. Assign one to its layer, or give --reference-crs: {code} if it "
        "is the DSM's.",
        file=reader.source.path,
        code=crs_code(target) or crs_name(target),
    )
