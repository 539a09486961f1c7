"""The unknowns of a bundle adjustment, and the collinearity equations that tie them together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.cameras import Interior
from .lenses import undistorted
from .tracks import ImagePoints


@dataclass(frozen=True, eq=False)
class Bundle:
    """Metres east, north and up from a local origin. What is not known is NaN."""

    rotations: np.ndarray  # (image, 3, 3), to camera axes: x right, y down, z forward
    centres: np.ndarray  # (image, 3)
    lenses: np.ndarray  # (lens, 9), as `lens_parameters` lists them
    gps_offset: np.ndarray  # (1, 3), GPS less ground control
    points: np.ndarray  # (point, 3); the ground control comes first
    lens_of: np.ndarray  # (image,)

    @property
    def oriented(self) -> np.ndarray:
        return np.isfinite(self.centres[:, 0])

    @property
    def mean_view(self) -> np.ndarray:
        """The unit vector along which the cameras look on average."""
        view = self.rotations[self.oriented, 2].mean(axis=0)
        return view / np.linalg.norm(view)

    @property
    def starts(self) -> dict[str, int]:
        """Where each kind of unknown starts in a step, counted in threes."""
        images, lenses = len(self.centres), len(self.lenses)
        sizes = [0, images, images, 3 * lenses, 1, len(self.points)]
        names = ("rotations", "centres", "lenses", "gps_offset", "points", "end")
        return dict(zip(names, np.cumsum(sizes).tolist(), strict=True))

    def stepped(self, step: np.ndarray) -> Bundle:
        """After a step (n, 3), whose rotations are rotation vectors in camera axes."""
        turns, centres, lenses, offset, points = np.split(step, list(self.starts.values())[1:-1])
        return Bundle(
            Rotation.from_rotvec(turns).as_matrix() @ self.rotations,
            self.centres + centres,
            self.lenses + lenses.reshape(-1, 9),
            self.gps_offset + offset,
            self.points + points,
            self.lens_of,
        )

    def moved(self, scale: float, rotation: np.ndarray, shift: np.ndarray) -> Bundle:
        return replace(
            self,
            rotations=self.rotations @ rotation.T,
            centres=scale * self.centres @ rotation.T + shift,
            points=scale * self.points @ rotation.T + shift,
        )

    def only(self, images: np.ndarray | bool = True, points: np.ndarray | bool = True) -> Bundle:
        """Without the images and points that the two masks leave out."""
        return replace(
            self,
            centres=np.where(np.reshape(images, (-1, 1)), self.centres, np.nan),
            points=np.where(np.reshape(points, (-1, 1)), self.points, np.nan),
        )

    def updated(self, part: Bundle) -> Bundle:
        """With all images and points that `part` knows taken from there."""
        return replace(
            self,
            rotations=np.where(part.oriented[:, None, None], part.rotations, self.rotations),
            centres=np.where(np.isnan(part.centres), self.centres, part.centres),
            points=np.where(np.isnan(part.points), self.points, part.points),
            gps_offset=part.gps_offset,
        )

    def rays(self, seen: ImagePoints) -> np.ndarray:
        """Unit vectors (n, 3) from the cameras towards the points."""
        rays = np.ones((len(seen), 3))
        for index, parameters in enumerate(self.lenses):
            rows = self.lens_of[seen.image] == index
            rays[rows, :2] = undistorted(interior_of(parameters), seen.pixels[rows])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        return np.einsum("nji,nj->ni", self.rotations[seen.image], rays)

    def errors(self, seen: ImagePoints) -> np.ndarray:
        """Reprojection errors (n, 2) in working pixels; NaN for a point behind its camera."""
        return _Projection(self, seen).pixels - seen.pixels

    def derivatives(self, seen: ImagePoints) -> tuple[np.ndarray, np.ndarray]:
        """Of `errors`: blocks (n, 6, 2, 3), and the unknown (n, 6) that each belongs to."""
        start, lens = self.starts, self.starts["lenses"] + 3 * self.lens_of[seen.image]
        poses = [start["rotations"] + seen.image, start["centres"] + seen.image]
        unknowns = [*poses, lens, lens + 1, lens + 2, start["points"] + seen.point]
        return _Projection(self, seen).derivatives(), np.column_stack(unknowns)


def lens_parameters(interior: Interior) -> np.ndarray:
    principal = interior.cx_px, interior.cy_px
    return np.array([interior.focal_px, *principal, *interior.distortion, interior.aspect])


def interior_of(parameters: np.ndarray) -> Interior:
    focal, cx, cy, *distortion, aspect = parameters.tolist()
    return Interior(focal, cx, cy, aspect, tuple(distortion))


def by_rotation(vectors: np.ndarray) -> np.ndarray:
    """The derivatives (n, 3, 3) of vectors in camera axes by a step of their camera's rotation."""
    return np.cross(vectors[:, None], np.eye(3))


class _Projection:
    """Brown's model, keeping the terms that its derivatives need."""

    def __init__(self, bundle: Bundle, seen: ImagePoints) -> None:
        self.rotations = bundle.rotations[seen.image]
        offsets = bundle.points[seen.point] - bundle.centres[seen.image]
        self.in_camera = np.einsum("nij,nj->ni", self.rotations, offsets)
        self.depth = np.where(self.in_camera[:, 2] > 0, self.in_camera[:, 2], np.nan)
        self.lens = bundle.lenses.T[:, bundle.lens_of[seen.image]]
        focal, cx, cy, k1, k2, p1, p2, k3, aspect = self.lens
        x, y = self.ideal = self.in_camera.T[:2] / self.depth
        r2 = self.r2 = x * x + y * y
        self.radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        self.by_p1 = np.array([2 * x * y, r2 + 2 * y * y])
        self.by_p2 = np.array([r2 + 2 * x * x, 2 * x * y])
        self.distorted = self.ideal * self.radial + p1 * self.by_p1 + p2 * self.by_p2
        self.focals = np.array([focal, focal * aspect])
        self.pixels = (self.focals * self.distorted + [cx, cy]).T

    def derivatives(self) -> np.ndarray:
        focal, _, _, k1, k2, p1, p2, k3, _ = self.lens
        (x, y), r2, focals = self.ideal, self.r2, self.focals
        slope = 2 * (k1 + r2 * (2 * k2 + 3 * k3 * r2))
        mixed = slope * x * y + 2 * p1 * x + 2 * p2 * y
        by_x = focals * [self.radial + slope * x * x + 2 * p1 * y + 6 * p2 * x, mixed]
        by_y = focals * [mixed, self.radial + slope * y * y + 6 * p1 * y + 2 * p2 * x]
        by_camera = (np.array([by_x, by_y, -by_x * x - by_y * y]) / self.depth).T
        by_point = by_camera @ self.rotations
        zero, one, by_k1 = np.zeros_like(x), np.ones_like(x), focals * self.ideal * r2
        by_lens = np.array(
            [
                [self.distorted * focals / focal, [one, zero], [zero, one]],
                [by_k1, by_k1 * r2, focals * self.by_p1],
                [focals * self.by_p2, by_k1 * r2**2, [zero, focal * self.distorted[1]]],
            ]
        ).transpose(0, 3, 2, 1)
        return np.stack([by_camera @ by_rotation(self.in_camera), -by_point, *by_lens, by_point], 1)
