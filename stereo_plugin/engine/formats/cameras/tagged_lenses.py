"""The lenses of images that come without an orientation file."""

from collections.abc import Sequence

from ....protocol.messages import UserError
from ...core.cameras import Interior
from ..exif import Exif
from ..images import Image
from .lenses import Lens
from .options import CameraOptions
from .reading import read_lens_file


def stated_interiors(
    options: CameraOptions, images: Sequence[Image], tags: Sequence[Exif]
) -> list[Interior]:
    """One for each image: from the options, else the interior file, else the image's tags."""
    lenses = read_lens_file(options.interior) if options.interior else {"": Lens()}
    if len(lenses) != 1:
        raise UserError(
            "no_interior",
            "{file} holds {count} cameras, and nothing says which took each image. Keep one.",
            file=options.interior,
            count=len(lenses),
        )
    given, (filed,) = Lens.of_options(options), lenses.values()
    return [
        given.over(filed.scaled_to(image)).over(_tagged(image, exif)).interior(image)
        for image, exif in zip(images, tags, strict=True)
    ]


def _tagged(image: Image, exif: Exif) -> Lens:
    unsupported = "fisheye" if exif.is_fisheye else None
    if not (lens := exif.interior):
        return Lens(unsupported=unsupported)
    focal, principal = (lens.focal_px, lens.focal_px * lens.aspect), (lens.cx_px, lens.cy_px)
    size = image.width, image.height
    return Lens.in_pixels(size, focal, principal, lens.distortion, unsupported)
