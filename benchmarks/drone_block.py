"""A generated drone flight: JPEGs with EXIF and XMP tags, and the truth about them.

It shares no code with the engine's camera model or tag reader, so it can test both.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from pyproj import Transformer
from scipy.ndimage import gaussian_filter, map_coordinates, zoom
from scipy.spatial.transform import Rotation

CRS = "EPSG:32632"
ORIGIN = np.array([480_000.0, 5_420_000.0, 200.0])
_SENSOR_WIDTH_MM = 6.4
_FULL_SIZE = 4000, 3000
_MARGIN_M = 90


@dataclass(frozen=True)
class DroneBlock:
    """Lengths are in metres from `ORIGIN`, angles in degrees. Strips run north and south."""

    strips: int = 3
    per_strip: int = 5
    size: tuple[int, int] = (400, 300)
    height: float = 60.0
    base: float = 14.0
    strip_spacing: float = 28.0
    focal_per_width: float = 0.75  # as the tags state it
    focal_error: float = 0.0  # the true focal length is longer by this share
    k1: float = 0.0  # which the tags do not state
    hills: float = 0.0  # amplitude
    mound: float = 0.0  # how far the ground falls within 50 m of the middle, as a paraboloid
    slope: float = 0.0  # rising to the east
    tilt: float = 0.3  # standard deviation of omega and phi
    gps_noise: tuple[float, float] = (1.5, 2.5)  # horizontal, vertical
    has_gimbal: bool = False
    seed: int = 0

    @property
    def count(self) -> int:
        return self.strips * self.per_strip

    @property
    def focal_px(self) -> float:
        return self.focal_per_width * (1 + self.focal_error) * self.size[0]

    @property
    def gsd(self) -> float:
        return self.height / self.focal_px

    @cached_property
    def centres(self) -> np.ndarray:
        strip, step = np.divmod(np.arange(self.count), self.per_strip)
        step = np.where(strip % 2, self.per_strip - 1 - step, step)
        planned = [strip * self.strip_spacing, step * self.base, np.full(self.count, self.height)]
        return np.transpose(planned) + self._random(0).normal(0, 0.3, (self.count, 3))

    @cached_property
    def angles(self) -> np.ndarray:
        """Omega, phi and kappa."""
        angles = self._random(1).normal(0, [self.tilt, self.tilt, 2], (self.count, 3))
        angles[:, 2] += 180 * (np.arange(self.count) // self.per_strip % 2)
        return angles

    @cached_property
    def gps(self) -> np.ndarray:
        level, upward = self.gps_noise
        return self.centres + self._random(2).normal(0, [level, level, upward], (self.count, 3))

    def ground(self, x, y):
        east, north = self.centres[:, :2].mean(axis=0)
        fall = self.mound * ((x - east) ** 2 + (y - north) ** 2) / 50**2
        return self.slope * x + self.hills * np.sin(x / 11) * np.cos(y / 8) - fall

    def project(self, index: int, point: np.ndarray) -> np.ndarray:
        """The column and row of a point."""
        x, y, z = self._rotation(index).inv().apply(point - self.centres[index])
        ideal = np.array([x, -y]) / -z
        return ideal * (1 + self.k1 * ideal @ ideal) * self.focal_px + np.subtract(self.size, 1) / 2

    def ground_seen(self, index: int, pixels: np.ndarray) -> np.ndarray:
        """The ground points (n, 3) that pixels (n, 2) show."""
        ideal = recorded = (pixels - np.subtract(self.size, 1) / 2) / self.focal_px
        for _ in range(12 if self.k1 else 0):
            ideal = recorded / (1 + self.k1 * (ideal**2).sum(axis=1, keepdims=True))
        rays = self._rotation(index).apply(np.column_stack([ideal * [1, -1], -np.ones(len(ideal))]))
        centre, z = self.centres[index], np.zeros(len(rays))
        for _ in range(8 if self.hills or self.slope or self.mound else 1):
            points = centre + rays * ((z - centre[2]) / rays[:, 2])[:, None]
            z = self.ground(points[:, 0], points[:, 1])
        return points

    def picture(self, index: int) -> Image.Image:
        rows, cols = np.indices(self.size[::-1]).reshape(2, -1)
        points = self.ground_seen(index, np.column_stack([cols, rows]))
        places = (points[:, :2].T + _MARGIN_M) / self.gsd
        grey = map_coordinates(self._texture, places, order=3, prefilter=False, mode="mirror")
        grey = 128 + 45 * grey + self._random(3, index).normal(0, 2, len(grey))
        return Image.fromarray(grey.clip(1, 255).astype(np.uint8).reshape(self.size[::-1]))

    def tags(self, index: int, position: np.ndarray | None) -> dict:
        """Options for `Image.save`. As in any resized file, they describe a larger image."""
        exif, tag, gps = Image.Exif(), ExifTags.Base, ExifTags.GPS
        exif[tag.Make], exif[tag.Model] = "Generated", "Drone"
        exif[ExifTags.IFD.Exif] = {
            tag.FocalLength: self.focal_per_width * _SENSOR_WIDTH_MM,
            tag.FocalPlaneXResolution: 25.4 * _FULL_SIZE[0] / _SENSOR_WIDTH_MM,
            tag.FocalPlaneResolutionUnit: 2,
            tag.ExifImageWidth: _FULL_SIZE[0],
            tag.ExifImageHeight: _FULL_SIZE[1],
        }
        if position is not None:
            x, y, z = position + ORIGIN
            longitude, latitude = self._to_degrees.transform(x, y)
            exif[ExifTags.IFD.GPSInfo] = {
                gps.GPSLatitudeRef: "N",
                gps.GPSLatitude: _sexagesimal(latitude),
                gps.GPSLongitudeRef: "E",
                gps.GPSLongitude: _sexagesimal(longitude),
                gps.GPSAltitude: round(z, 3),
            }
        return {"exif": exif, "xmp": self._gimbal(index) if self.has_gimbal else b"", "quality": 92}

    def write(self, folder: Path, positions=None, prefix: str = "IMG") -> list[Path]:
        """`positions` replace the GPS, and None among them leaves it out."""
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{prefix}_{index:04}.jpg" for index in range(self.count)]
        for index, position in enumerate(self.gps if positions is None else positions):
            self.picture(index).save(paths[index], **self.tags(index, position))
        return paths

    def _gimbal(self, index: int) -> bytes:
        """In Pix4D's tags: an aircraft's angles, with its nose at the top of the image."""
        right, top, back = self._rotation(index).as_matrix().T
        north_east_down = np.array([top, right, -back]).T[[1, 0, 2]] * [[1], [1], [-1]]
        angles = Rotation.from_matrix(north_east_down).as_euler("ZYX", degrees=True)
        angles += self._random(4, index).normal(0, 0.2, 3)
        values = zip(("Yaw", "Pitch", "Roll"), angles, strict=True)
        attributes = " ".join(f'Camera:{name}="{value:.2f}"' for name, value in values)
        return f"<x:xmpmeta><rdf:Description {attributes}/></x:xmpmeta>".encode()

    def _rotation(self, index: int) -> Rotation:
        return Rotation.from_euler("XYZ", self.angles[index], degrees=True)

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    @cached_property
    def _to_degrees(self) -> Transformer:
        return Transformer.from_crs(CRS, "EPSG:4326", always_xy=True)

    @cached_property
    def _texture(self) -> np.ndarray:
        """Noise of three scales, indexed [x, y] in steps of one pixel on the ground."""
        shape = ((self.centres[:, :2].max(axis=0) + 2 * _MARGIN_M) / self.gsd / 16).astype(int) + 1
        noise = self._random(5)
        texture = gaussian_filter(noise.standard_normal(16 * shape, np.float32), 1) * 3
        for step in (4, 16):
            texture += zoom(noise.standard_normal(16 // step * shape, np.float32), step, order=1)
        return texture / texture.std()


def _sexagesimal(degrees: float) -> tuple[int, int, float]:
    minutes, seconds = divmod(degrees * 3600, 60)
    return int(minutes // 60), int(minutes % 60), round(seconds, 5)
