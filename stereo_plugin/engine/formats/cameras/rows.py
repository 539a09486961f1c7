"""The one row of an orientation file that each image has."""

from collections.abc import Sequence

from ....protocol.messages import UserError
from .names import NameIndex
from .orientation import Orientation


def match_rows(
    source: str, orientation: Orientation, images: Sequence[str], frames: bool
) -> list[int]:
    index = NameIndex(orientation.names)
    taken: dict[int, str] = {}
    for image in images:
        rows = index.rows_for(image)
        if not rows:
            raise UserError(
                "missing_camera",
                "{file} has no row for {image}; its names look like '{example}'. Add the row, or "
                "leave the image out.",
                file=source,
                image=image,
                example="".join(orientation.names[:1])[:60],
            )
        if len({orientation.exposure(row, frames) for row in rows}) > 1:
            raise UserError(
                "ambiguous_camera",
                "Several rows of {file} fit {image}: {names}. Keep one, or rename the image.",
                file=source,
                image=image,
                names=", ".join(orientation.names[row] for row in rows[:4]),
            )
        if rows[0] in taken:
            raise UserError(
                "ambiguous_camera",
                "{first} and {second} both fit the camera '{name}' in {file}. Give each exposure "
                "once.",
                first=taken[rows[0]],
                second=image,
                name=orientation.names[rows[0]],
                file=source,
            )
        taken[rows[0]] = image
    return list(taken)
