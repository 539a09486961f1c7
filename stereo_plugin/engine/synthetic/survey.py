"""An aerial survey of a generated town: frames, orthophotos, and the truth about them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from ..core.grid import Bounds, Grid
from .hard_cases import HardCases, HardScene
from .history import TrueChange, earlier_and_later
from .laser import Scan, scan
from .planner import Relief, plan_town
from .render import Pinhole, Sun, photograph
from .shapes import Plot, grid_triangles
from .town import from_above
from .weather import in_season

ORIGIN = np.array([500_000.0, 5_420_000.0, 120.0])  # of the town, in `CRS`
CRS = "EPSG:25832"


@dataclass(frozen=True)
class SurveyPlan:
    """Lengths are in metres, angles in degrees.

    Each frame is a square window of a larger photograph, so its principal point is off centre.
    """

    seed: int = 3
    size: float = 64.0  # the side of a frame on the ground
    pixel: float = 0.2
    images: int = 2  # in each strip
    strips: int = 1
    overlap: float = 0.85  # between neighbouring frames, along and across the strips
    direction: float = 30.0  # of the flight, anticlockwise from east
    height: float = 500.0  # above the ground
    base_to_height: float = 0.25
    climb: float = 8.0  # every second frame is taken this much higher
    slope: float = 0.03
    hills: float = 0.03
    level_plane: bool = False  # orthophotos lie on a level plane instead of the DTM
    lidar_density: float = 6.0  # pulses per square metre
    changes: int = 0  # buildings and trees that came or went after the LiDAR was flown
    hard: HardCases = HardCases()  # noqa: RUF009 - it is frozen


class TrueExposure(NamedTuple):
    name: str
    camera: Pinhole  # in the town's coordinates
    angles: tuple[float, float, float]  # omega, phi, kappa

    @property
    def centre(self) -> np.ndarray:
        """In map coordinates."""
        return self.camera.centre + ORIGIN


class Survey:
    """Everything that it returns is in map coordinates."""

    def __init__(self, plan: SurveyPlan) -> None:
        self.plan = plan
        self.exposures = _exposures(plan)
        longest = 1 + (1 - plan.overlap) * (max(plan.images, plan.strips) - 1)
        reach = math.ceil(0.72 * longest * plan.size + 6)
        self.bounds = Bounds(*ORIGIN[:2], *ORIGIN[:2]).padded(reach)
        town = plan_town(plan.seed, 2 * reach, plan.pixel, Relief(plan.slope, plan.hills))
        square = Plot(0, 0, math.radians(plan.direction), plan.size, plan.size)
        self._hard = HardScene(town, plan.hard, square, plan.seed)
        in_all_frames = (1 - longest / 2) * plan.size
        self._earlier, self.town, changes = earlier_and_later(
            self._hard.town, plan.changes, in_all_frames, plan.seed
        )
        self.changes: list[TrueChange] = [change.moved(*ORIGIN[:2]) for change in changes]

    @property
    def ortho_height(self) -> float | None:
        return float(ORIGIN[2]) if self.plan.level_plane else None

    @cached_property
    def dtm(self) -> tuple[Grid, np.ndarray]:
        return self._heights(grid_triangles(self.town.terrain), self.bounds.padded(20), 1.0)

    def true_dsm(self, cell_size: float) -> tuple[Grid, np.ndarray]:
        """The height at each cell's centre."""
        return self._heights(self.town.mesh.during(0), self.bounds, cell_size)

    def outlines(self, case: str) -> list[Plot]:
        """Where a field of `HardCases` put its water, road, greenhouse, towers or cloud."""
        plots = self._hard.outlines.get(case, [])
        return [plot._replace(x=plot.x + ORIGIN[0], y=plot.y + ORIGIN[1]) for plot in plots]

    def mask(self, case: str, grid: Grid, margin: float = 0.0) -> np.ndarray:
        """The cells whose centres lie within `margin` of those outlines."""
        mask = np.zeros(grid.shape, bool)
        for plot in self.outlines(case):
            mask |= plot.inset(-margin).holds(*grid.centres())
        return mask

    def lidar(self) -> Scan:
        rng = np.random.default_rng(self.plan.seed)
        points = scan(self._earlier, _local(self.bounds), self.plan.lidar_density, rng)
        return points._replace(xyz=points.xyz + ORIGIN)

    def frame(self, index: int) -> np.ndarray:
        """RGB [3, H, W] from 1 to 255, with sensor noise."""
        rng = np.random.default_rng([self.plan.seed, index])
        strip, number = divmod(index, self.plan.images)
        town, sun = self._hard.during(self.town, strip, number), Sun()
        date = strip if self.plan.strips > 1 else number
        if self.plan.hard.seasons and date:
            season = np.random.default_rng([self.plan.seed, 4, date])
            town = replace(town, materials=in_season(town.materials, season))
            sun = Sun(sun.azimuth + season.uniform(25, 70) * (-1) ** date, season.uniform(25, 40))
        albedo = np.array([town.materials[band] for band in ("red", "green", "blue")])
        light = photograph(town, self.exposures[index].camera, sun, index, albedo)
        toned = 255 * (rng.uniform(1.1, 1.25) * light) ** 0.62
        return _bytes(toned + 0.7 * rng.standard_normal(toned.shape, np.float32))

    def orthophoto(self, index: int, frame: np.ndarray) -> tuple[Grid, np.ndarray]:
        """A frame projected on the DTM or the level plane; 0 where it has no data."""
        camera = self.exposures[index].camera
        rough = Grid.covering(self.dtm[0].bounds, 2.0)
        seen = self._in_frame(camera, rough)[1]
        footprint = Bounds.around(*(axis[seen] for axis in rough.centres())).padded(4)
        grid = Grid.covering(footprint, self.plan.pixel, CRS)
        places, seen = self._in_frame(camera, grid)
        ortho = np.zeros((3, *grid.shape), np.uint8)
        for band, source in zip(ortho, frame, strict=True):
            band[seen] = _bytes(map_coordinates(source, places[:, seen], np.float32, mode="mirror"))
        return grid, ortho

    def _in_frame(self, camera: Pinhole, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Where a frame shows each cell, as (row, column), and whether it does."""
        x, y = grid.centres()
        if self.plan.level_plane:
            z = np.full(grid.shape, ORIGIN[2])
        else:
            dtm_grid, dtm = self.dtm
            z = map_coordinates(dtm, dtm_grid.world_to_pixel(x, y)[::-1], order=1, mode="nearest")
        pixels = camera.project(np.stack([x, y, z], -1) - ORIGIN)[..., 1::-1]
        seen = ((pixels >= 0) & (pixels <= np.subtract(camera.shape, 1))).all(-1)
        return np.moveaxis(pixels, -1, 0), np.asarray(seen)

    @staticmethod
    def _heights(triangles: np.ndarray, bounds: Bounds, cell: float) -> tuple[Grid, np.ndarray]:
        grid = Grid.covering(bounds, cell, CRS)
        heights, _ = from_above(triangles, grid.shifted(*-ORIGIN[:2]))
        return grid, (heights + ORIGIN[2]).astype(np.float32)


def _exposures(plan: SurveyPlan) -> list[TrueExposure]:
    rng = np.random.default_rng(plan.seed)
    flight_rotation = Rotation.from_euler("z", plan.direction, degrees=True)
    side, focal = round(plan.size / plan.pixel), plan.height / plan.pixel
    exposures = []
    for strip, number in np.ndindex(plan.strips, plan.images):
        place = flight_rotation.apply(
            [number - (plan.images - 1) / 2, strip - (plan.strips - 1) / 2, 0]
        )
        centre = place * plan.base_to_height * plan.height
        centre[2] = plan.height + plan.climb * (number % 2)
        kappa = (plan.direction + 180 * strip + 180) % 360 - 180  # strips are flown to and fro
        omega, phi, kappa = np.round(rng.normal([0, 0, kappa], 1), 6).tolist()
        rotation = Rotation.from_euler("XYZ", [omega, phi, kappa], degrees=True).as_matrix()
        aimed = Pinhole(centre.round(3), rotation, focal, 0, 0, (side, side))
        column, row, _ = aimed.project(place * (1 - plan.overlap) * plan.size).round()
        middle = (side - 1) / 2
        camera = Pinhole(aimed.centre, rotation, focal, middle - column, middle - row, aimed.shape)
        exposures.append(TrueExposure(f"{strip + 1}_{number + 1:02}", camera, (omega, phi, kappa)))
    return exposures


def _local(bounds: Bounds) -> Bounds:
    return Bounds(*np.subtract(bounds, np.tile(ORIGIN[:2], 2)))


def _bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(1, 255).astype(np.uint8)
