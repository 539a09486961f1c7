"""Tie points across images: one image's corners, found again in every other that shows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from ....protocol.messages import Message
from ...block.photos import Photo
from ...core.calls import Caller
from ...core.grid import Grid
from ...formats.polygons import Polygons
from ...geometry.terrain import Terrain
from ...geometry.ties import find_ties
from ..tie_search import MapPlane, resampled

_MOST_VIEWS = 8  # of one site
_FEWEST_TIES = 3  # between two windows, before a wider search is tried
_REFERENCES_TRIED = 2


@dataclass(frozen=True, eq=False)
class TieTracks:
    """One row for each observation of a point in an image."""

    image: np.ndarray
    point: np.ndarray
    pixels: np.ndarray  # (n, 2)
    points: np.ndarray  # (m, 3), roughly

    @classmethod
    def joined(cls, parts: Sequence[TieTracks]) -> TieTracks:
        starts = np.cumsum([0, *(len(part.points) for part in parts)])
        return cls(
            np.concatenate([np.empty(0, int), *(part.image for part in parts)]),
            np.concatenate([np.empty(0, int), *(p.point + starts[i] for i, p in enumerate(parts))]),
            np.concatenate([np.empty((0, 2)), *(part.pixels for part in parts)]),
            np.concatenate([np.empty((0, 3)), *(part.points for part in parts)]),
        )

    def where(self, chosen: np.ndarray) -> TieTracks:
        """The chosen observations, less the points that then have fewer than two."""
        views = np.bincount(self.point[chosen], minlength=len(self.points))
        chosen = chosen & (views[self.point] >= 2)
        kept, point = np.unique(self.point[chosen], return_inverse=True)
        return TieTracks(self.image[chosen], point, self.pixels[chosen], self.points[kept])

    def counts(self, images: int) -> np.ndarray:
        return np.bincount(self.image, minlength=images)


@dataclass(frozen=True)
class Search:
    """Lengths are in pixels of the images, once those are reduced."""

    reduction: int | None  # None takes the thumbnails
    side: int  # of the reference image's window
    spacing: int  # between its corners
    reaches: tuple[int, ...]  # from where the cameras put a corner; tried in turn


def images_at(sites: np.ndarray, footprints: Sequence[Polygons]) -> list[list[int]]:
    """For each site (x, y), the images whose footprints hold it."""
    shown: list[list[int]] = [[] for _ in sites]
    tree = shapely.STRtree(shapely.points(sites[:, :2]))
    for image, site in tree.query([each.shape for each in footprints], "contains").T.tolist():
        shown[site].append(image)
    return shown


def measure_tracks(
    photos: Sequence[Photo],
    sites: np.ndarray,
    shown: Sequence[Sequence[int]],
    ground: Terrain,
    search: Search,
    caller: Caller,
) -> tuple[TieTracks, np.ndarray]:
    """The tracks round sites (n, 3) that are `shown` by images, and each image's count of sites."""
    tried, calls = np.zeros(len(photos), int), {}
    for number, (site, images) in enumerate(zip(sites, shown, strict=True)):
        if len(images) >= 2:
            chosen = sorted(images, key=tried.__getitem__)[:_MOST_VIEWS]
            tried[chosen] += 1
            own = {index: photos[index] for index in chosen}
            calls[number] = partial(_at_site, own, site, ground, search)
    found = caller.each(Message("Tracking tie points"), calls)
    return TieTracks.joined(list(found.values())), tried


def _at_site(
    photos: Mapping[int, Photo], site: np.ndarray, ground: Terrain, search: Search
) -> TieTracks:
    gsds = [
        photo.view.gsd_at(site) * (search.reduction or photo.thumbnail_reduction)
        for photo in photos.values()
    ]
    gsd = float(np.median(gsds))
    if not np.isfinite(gsd):
        return TieTracks.joined([])
    west, north = site[:2] + np.array([-1, 1]) * gsd * search.side / 2
    grid = Grid((west, gsd, 0, north, 0, -gsd), search.side, search.side)
    plane = MapPlane(grid, ground, float(site[2] - ground.height_at(site)))
    steepest = sorted(photos, key=lambda index: np.hypot(*photos[index].view.ray_slope(site)))
    # The reference may be the very image whose camera is wrong, or be under a cloud.
    for reference in steepest[: min(_REFERENCES_TRIED, len(photos) - 1)]:
        tracks = _from_reference(photos, reference, plane, search)
        if len(tracks.points):
            break
    return tracks


def _from_reference(
    photos: Mapping[int, Photo], reference: int, plane: MapPlane, search: Search
) -> TieTracks:
    window, is_thumbnail = plane.grid.window, search.reduction is None
    template = resampled(photos[reference], plane, window, is_thumbnail)
    images, corners, places = [], [], []
    for index in photos.keys() - {reference}:
        for reach in search.reaches:
            around = resampled(photos[index], plane, window.padded(reach), is_thumbnail)
            ties = find_ties(template, around, search.spacing).agreeing(rectified=False)
            if len(ties.left) >= _FEWEST_TIES:
                images += [index] * len(ties.left)
                corners.append(ties.left)
                places.append(ties.right - reach)
                break
    if not images:
        return TieTracks.joined([])
    own, point = np.unique(np.concatenate(corners), axis=0, return_inverse=True)
    image = np.array([*images, *[reference] * len(own)])
    seen = plane.to_ground(np.concatenate([*places, own]))
    pixels = np.empty((len(image), 2))
    for index, photo in photos.items():
        pixels[image == index] = photo.view.world_to_pixel(seen[image == index])
    tracks = TieTracks(image, np.append(point, range(len(own))), pixels, plane.to_ground(own))
    return tracks.where(np.isfinite(pixels.sum(axis=1)))
