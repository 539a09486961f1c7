"""Relative orientation: all that the pixels say, before anything places it on the map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....protocol.events import Report
from ....protocol.messages import Message
from ...core.cameras import Interior
from ...formats.control import Control
from ...formats.exif import Exif
from ...formats.images import Image
from .anchors import Anchors
from .bundle import Bundle, lens_parameters
from .features import extract_features
from .lenses import WorkingLens, group_lenses, resized_pixels
from .mapping import Piece, map_pieces
from .matches import match_images
from .tracks import ImagePoints, build_tracks


@dataclass(frozen=True, eq=False)
class RelativeOrientation:
    images: Sequence[Image]
    lenses: Sequence[WorkingLens]
    lens_of: np.ndarray
    ties: ImagePoints
    pieces: Sequence[Piece]
    unreadable: dict[int, Message]

    def marks_of(self, control: Control) -> ImagePoints:
        rows = []
        for number, point in enumerate(control.points):
            for index, mark in point.marks.items():
                image, lens = self.images[index], self.lenses[self.lens_of[index]]
                pixel = resized_pixels(np.array(mark), (image.width, image.height), lens.size)
                rows.append([index, number, *pixel])
        table = np.reshape(rows, (-1, 4))
        return ImagePoints(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:])

    def empty_bundle(self, control_points: int) -> Bundle:
        """With the stated lenses, and room for every image and point."""
        count, points = len(self.images), control_points + self.ties.point.max(initial=-1) + 1
        return Bundle(
            rotations=np.tile(np.eye(3), (count, 1, 1)),
            centres=np.full((count, 3), np.nan),
            lenses=np.array([lens_parameters(lens.stated) for lens in self.lenses]),
            gps_offset=np.zeros((1, 3)),
            points=np.full((points, 3), np.nan),
            lens_of=self.lens_of,
        )


def orient_relatively(
    images: Sequence[Image],
    tags: Sequence[Exif],
    interiors: Sequence[Interior],
    anchors: Anchors,
    report: Report,
) -> RelativeOrientation:
    """Takes most of the time. GPS only proposes pairs and exposes a failed mapping."""
    lenses, lens_of = group_lenses(images, interiors, [each.camera for each in tags])
    image_lenses = [lenses[index] for index in lens_of]
    features, unreadable = extract_features(images, [lens.size for lens in image_lenses], report)
    matches = match_images(features, image_lenses, anchors.gps, anchors.sequence.tolist(), report)
    ties = build_tracks(features, image_lenses, matches)
    pieces = map_pieces(ties, matches, lenses, lens_of, anchors.gps, report)
    return RelativeOrientation(images, lenses, lens_of, ties, pieces, unreadable)
