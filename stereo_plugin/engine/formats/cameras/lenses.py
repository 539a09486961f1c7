"""Interior orientation: gathered from files and options, then put into one image's pixels."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ....protocol.messages import UserError
from ...core.cameras import Interior
from ..images import Image
from .options import CameraOptions

DISTORTION = ("k1", "k2", "p1", "p2", "k3")
LENS_ROLES = (
    "focal",
    "pixel_size",
    "cx",
    "cy",
    "image_width",
    "image_height",
    "pixel_aspect",
    *DISTORTION,
)
_SHORTEST_FOCAL = 0.25  # of the image's longer side: a view 127 degrees wide
_LONGEST_FOCAL = 1e4
_SIZE_ROUNDING = 1.5  # pixels by which a reduced image may miss its proportions


def camera_key(name: str) -> str:
    """The same for every spelling of one camera's name."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return plain.removeprefix("v2 ")  # OpenDroneMap writes both forms


class Length(NamedTuple):
    value: float
    unit: str = ""  # "px" or "mm"; if unstated, that of the pixel size, or pixels without one


@dataclass(frozen=True)
class Lens:
    """A partly known interior orientation.

    In pixels, cx and cy are a column and a row. In millimetres they lie right of and above the
    image centre.
    """

    focal: Length | None = None
    pixel_mm: float | None = None
    cx: Length | None = None
    cy: Length | None = None
    aspect: float | None = None
    distortion: tuple[float, ...] | None = None
    size: tuple[float, float] | None = None  # the width and height that the pixels refer to
    unsupported: str | None = None  # a distortion model that must be replaced by an option

    @classmethod
    def of_options(cls, options: CameraOptions) -> Lens:
        unit = "mm" if options.pixel_size else "px"
        cx, cy = (
            (Length(v, unit) for v in options.principal_point)
            if options.principal_point
            else [None] * 2
        )
        focal = Length(options.focal_length, unit) if options.focal_length else None
        return cls(focal, options.pixel_size, cx, cy, distortion=options.distortion)

    @classmethod
    def in_pixels(
        cls,
        size: tuple[float, float],
        focal: Iterable[float],
        principal: Iterable[float],
        distortion: Iterable[float] = (0.0,) * 5,
        unsupported: str | None = None,
    ) -> Lens:
        """From the focal lengths across and down, and the principal point's column and row."""
        across, down = map(float, focal)
        cx, cy = (Length(float(value), "px") for value in principal)
        terms = None if unsupported else tuple(map(float, distortion))
        return cls(Length(across, "px"), None, cx, cy, down / across, terms, size, unsupported)

    def over(self, other: Lens) -> Lens:
        """This lens, with its gaps filled from `other`."""
        return replace(other, **{name: v for name, v in vars(self).items() if v is not None})

    def scaled_to(self, image: Image) -> Lens:
        """For an image that was reduced after calibration."""
        if self.size is None or self.size == (image.width, image.height):
            return self
        width, height = self.size
        if min(self.size) < 1 or abs(height * image.width / width - image.height) > _SIZE_ROUNDING:
            raise UserError(
                "bad_interior",
                "{image} has {width} x {height} pixels, but its camera has {camera_width:g} x "
                "{camera_height:g}. Use frames that were neither cropped nor turned.",
                image=image.source,
                width=image.width,
                height=image.height,
                camera_width=width,
                camera_height=height,
            )
        across, down = image.width / width, image.height / height

        def scaled(length: Length | None, scale: float, edge: float) -> Length | None:
            if length is None or not self._is_in_pixels(length):
                return length
            return Length((length.value + edge) * scale - edge, "px")

        return replace(
            self,
            focal=scaled(self.focal, across, 0),
            pixel_mm=self.pixel_mm and self.pixel_mm / across,
            cx=scaled(self.cx, across, 0.5),
            cy=scaled(self.cy, down, 0.5),
            aspect=(self.aspect or 1) * down / across,
            size=(image.width, image.height),
        )

    def interior(self, image: Image) -> Interior:
        if self.focal is None:
            raise UserError(
                "no_interior",
                "Raw frames need a focal length, and {image} has none. Give --interior or "
                "--focal-length.",
                image=image.source,
            )
        if self.unsupported and self.distortion is None:
            raise UserError(
                "bad_interior",
                "The camera of {image} has a distortion model that is not supported ({model}). "
                "Calibrate it with k1, k2, k3, p1 and p2 alone, or give those with --distortion.",
                image=image.source,
                model=self.unsupported,
            )
        focal, aspect = self._pixels(self.focal, image), self.aspect or 1.0
        if (
            not _SHORTEST_FOCAL < focal / max(image.width, image.height) < _LONGEST_FOCAL
            or aspect <= 0
        ):
            raise UserError(
                "bad_interior",
                "A focal length of {focal:.4g} pixels cannot be right for {image}. Give it in "
                "pixels, or in millimetres with the pixel size in millimetres.",
                focal=focal,
                image=image.source,
            )
        cx = self._principal(self.cx, image, image.width, 1)
        cy = self._principal(self.cy, image, image.height, -aspect)
        return Interior(focal, cx, cy, aspect, self.distortion or (0.0,) * 5)

    def _is_in_pixels(self, length: Length) -> bool:
        return length.unit == "px" or not (length.unit or self.pixel_mm)

    def _pixels(self, length: Length, image: Image) -> float:
        if self._is_in_pixels(length):
            return length.value
        if not self.pixel_mm:
            raise UserError(
                "no_interior",
                "The camera of {image} is given in millimetres, without the size of a pixel. "
                "Give --pixel-size.",
                image=image.source,
            )
        return length.value / self.pixel_mm

    def _principal(self, length: Length | None, image: Image, side: int, sense: float) -> float:
        centre = (side - 1) / 2
        if length is None or not (length.value or length.unit):
            return centre
        if self._is_in_pixels(length):
            return length.value
        offset = self._pixels(length, image)
        if not length.unit and abs(offset) > centre:
            raise UserError(
                "bad_interior",
                "The principal point of {image} has no unit, and is too large for an offset on "
                "the sensor. Name its columns cx_px and cy_px, or cx_mm and cy_mm.",
                image=image.source,
            )
        return centre + sense * offset
