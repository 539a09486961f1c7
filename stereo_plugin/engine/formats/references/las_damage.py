"""Finds damage in a LAS or LAZ file, and raises ValueError for it.

laspy returns what there is of a file that was cut short, and believes any count in a header. So
does lazrs, which ends the process when it cannot have the memory that a count asks for.
"""

from pathlib import Path
from typing import BinaryIO

import lazrs
import numpy as np
from laspy import LasHeader

_MINOR_VERSION_AT, _POINTS_AT, _VLR_COUNT_AT, _EVLRS_AT, _EVLR_COUNT_AT = 25, 96, 100, 235, 243
_VLR_HEAD, _EVLR_HEAD, _EVLR_LENGTH_AT = 54, 60, 20  # bytes
_USUAL_CHUNK = 10_000_000  # points, at most
_BLANK = bytes(2048)


def check_records(path: Path) -> None:
    """Those before and after the points, which laspy reads as it opens the file."""
    length = path.stat().st_size
    with path.open("rb") as stream:
        if stream.read(4) != b"LASF":
            raise ValueError("it has no LAS header")
        if not _VLR_HEAD * _read(stream, _VLR_COUNT_AT) <= _read(stream, _POINTS_AT) <= length:
            raise ValueError("its first records are missing")
        if _read(stream, _MINOR_VERSION_AT, 1) < 4:
            return
        end = _read(stream, _EVLRS_AT, 8)
        for _ in range(_read(stream, _EVLR_COUNT_AT)):
            end += _EVLR_HEAD + _read(stream, min(end, length) + _EVLR_LENGTH_AT, 8)
            if end > length:
                raise ValueError("its last records are missing")


def check_points(path: Path, header: LasHeader) -> None:
    """As far as that is quick. `header` must not have been used to read points yet."""
    if not (np.abs([header.scales, header.offsets]) < 1e12).all() or not header.scales.all():
        raise ValueError("its scales or offsets are impossible")
    room = path.stat().st_size - header.offset_to_point_data
    if not header.are_points_compressed:
        if (stored := room // header.point_format.size) < header.point_count:
            raise ValueError(f"{stored} of {header.point_count} points")
    elif header.point_count:
        _check_chunks(path, header, room)
    check_for_blanks(path, header, last=2 * len(_BLANK))


def check_for_blanks(path: Path, header: LasHeader, last: int | None = None) -> None:
    """In all of the points' bytes, or in the `last` ones."""
    start = header.offset_to_point_data
    with path.open("rb") as stream:
        end = start + header.point_count * header.point_format.size
        if header.are_points_compressed:
            end = _chunk_table_at(stream, start)
        position = stream.seek(max(start, end - last) if last else start)
        while position < end and (block := stream.read(min(end - position, 1 << 23))):
            refuse_blanks(block)
            position += len(block)


def refuse_blanks(data: bytes | bytearray) -> None:
    """A download that broke off may leave zeros in a file of full size, and they decode."""
    if _BLANK in data:
        raise ValueError("part of it is blank")


def _check_chunks(path: Path, header: LasHeader, room: int) -> None:
    start = header.offset_to_point_data
    (record,) = header.vlrs.get("LasZipVlr")
    layout = lazrs.LazVlr(record.record_data)
    with path.open("rb") as stream:
        table = _chunk_table_at(stream, start)
        if not start < table <= start + room - 8 or _read(stream, table + 4) > room:
            raise ValueError("its table of chunks is missing")
        stream.seek(start)
        chunks = np.array(lazrs.read_chunk_table(stream, layout), float).reshape(-1, 2)
    points, sizes = chunks.T
    if points.max() > max(header.point_count, _USUAL_CHUNK) or sizes.sum() > room:
        raise ValueError("its table of chunks is wrong")


def _chunk_table_at(stream: BinaryIO, start: int) -> int:
    """Compressed points start with where they end; a writer that cannot seek puts that last."""
    stated = _read(stream, start, 8)
    return _read(stream, stream.seek(-8, 2), 8) if stated == 2**64 - 1 else stated


def _read(stream: BinaryIO, position: int, size: int = 4) -> int:
    stream.seek(position)
    return int.from_bytes(stream.read(size), "little")
