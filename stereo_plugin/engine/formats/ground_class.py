"""A copy of a point cloud with its ground class set."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import laspy
import numpy as np

from ...protocol.events import Progress, Report
from ...protocol.messages import Message, UserError
from ..core.points import GROUND, Points
from .references import ReferenceOptions
from .references.listing import open_readers
from .references.reference import CHUNK
from .references.system import ReferenceSystem

_UNCLASSIFIED = 1


class PointCloud:
    def __init__(self, source: str, crs: str) -> None:
        """Reads the header only. Points are judged in `crs`, which is theirs if they state none."""
        if Path(source).suffix.lower() not in (".laz", ".las"):
            raise UserError("bad_format", "{file} is no LAS or LAZ file. Choose one.", file=source)
        (reader,), _ = open_readers([source])
        options = ReferenceOptions(
            None if reader.header.crs else crs, "auto", "all", None, "", True
        )
        self._system = ReferenceSystem.of(reader, options, crs)
        self._source, self._crs = source, crs

    def write_classified(
        self, path: Path, is_ground: Callable[[Points], np.ndarray], report: Report
    ) -> int:
        """Returns the count of ground points. Classes above the ground's are kept."""
        done = found = 0
        try:
            with laspy.open(self._source) as reader:
                header = deepcopy(reader.header)
                header.vlrs = [vlr for vlr in header.vlrs if vlr.user_id != "copc"]
                extended = [vlr for vlr in header.evlrs or () if vlr.user_id != "copc"]
                with laspy.open(path, "w", header=header) as writer:
                    for chunk in reader.chunk_iterator(CHUNK):
                        classes = np.array(chunk.classification)
                        x, y, z = map(np.asarray, (chunk.x, chunk.y, chunk.z))
                        points = self._system.convert(Points(x, y, z, classes), self._crs)
                        ground = is_ground(self._system.on_datum(points, self._crs))
                        own = np.where(ground, GROUND, _UNCLASSIFIED)
                        chunk.classification = np.where(classes > GROUND, classes, own)
                        writer.write_points(chunk)
                        done += len(chunk)
                        found += int((ground & (classes <= GROUND)).sum())
                        report(Progress(Message("Classifying points"), done, header.point_count))
                    if extended:
                        writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(extended))
        except (RuntimeError, ValueError, laspy.LaspyException) as error:
            raise UserError(
                "unreadable",
                "{file} could not be copied ({cause}). Check the file, and the free disk space.",
                file=self._source,
                cause=str(error),
            ) from error
        return found
