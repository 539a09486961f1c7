"""The area of interest: the ground that the analyst asks for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from ...protocol.messages import UserError
from ..core.grid import Bounds
from ..formats.crs import parse_map_crs
from ..formats.polygons import Polygons, read_polygons, surroundings
from .options import BlockOptions


@dataclass(frozen=True)
class AreaOfInterest:
    """What --area, --extent and --exclude leave."""

    inside: Polygons | None
    outside: Polygons | None

    @classmethod
    def of(cls, options: BlockOptions, crs: str, near: Bounds) -> AreaOfInterest:
        areas = [read_polygons(options.area, crs, near)] if options.area else []
        if options.extent:
            if Bounds(*options.extent).is_empty:
                raise UserError("bad_option", "The extent is empty. Give XMIN YMIN XMAX YMAX.")
            extent = Polygons.from_bounds(
                Bounds(*options.extent), parse_map_crs(options.extent_crs or crs)
            )
            areas.append(extent.intersection(surroundings(near, crs, extent.crs)).to_crs(crs))
        inside = reduce(Polygons.intersection, areas) if areas else None
        return cls(inside, read_polygons(options.exclude, crs, near) if options.exclude else None)

    def part_of(self, area: Polygons) -> Polygons:
        area = area.intersection(self.inside) if self.inside else area
        return area.difference(self.outside) if self.outside else area
