"""LAS, LAZ and COPC files."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import laspy
import lazrs
import numpy as np
from laspy import DecompressionSelection as Fields
from laspy import copc

from ....protocol.messages import UserError
from ....protocol.references import ReferenceSource
from ...core.grid import Bounds
from .geokeys import las_crs
from .las_damage import check_for_blanks, check_points, check_records, refuse_blanks
from .reader import ATTRIBUTES, Columns, Header
from .subset import matches

# Below this many points, reading them all costs no more than finding out which to skip.
SMALL_FILE = 500_000
_SPOT_CHECKS = 8
_NEEDED = Fields.base() | Fields.Z | Fields.CLASSIFICATION | Fields.FLAGS
_FAULTS = (laspy.LaspyException, RuntimeError, ValueError, EOFError, struct.error)

logging.getLogger("laspy").setLevel(logging.CRITICAL)  # what matters of it is raised below


class LasReader:
    def __init__(self, source: ReferenceSource) -> None:
        self.source = source
        self._fields = Fields.all() if source.subset else _NEEDED
        self._path = Path(source.path)
        with self._reading():
            check_records(self._path)
        with self._opened(laspy.LazBackend.Lazrs) as file:
            self._stated = file.header
            self._is_copc = bool(file.header.vlrs.get("CopcInfoVlr"))
            check_points(self._path, file.header)
            crs, metres_per_z = las_crs(file.header)
            first = file.read_points(1)
        any_point = (float(first.x[0]), float(first.y[0])) if len(first) else None
        self.header = Header(crs, self._stated.point_count, any_point, metres_per_z)

    def chunks(self, bounds: Bounds, size: int) -> Iterator[Columns]:
        if self.header.point_count <= SMALL_FILE:
            records = self._records(size)
        elif self._is_copc:
            records = self._octree_records(bounds, size)
        else:
            records = iter(()) if self._lies_outside(bounds) else self._records(size)
        for record in records:
            if self.source.subset:
                record = record[matches(self.source.subset, record, self.source.path)]
            yield {name: np.asarray(record[name]) for name in ("x", "y", "z", *ATTRIBUTES)}

    def claims_same_points(self, other: "LasReader") -> bool:
        mine, theirs = self._stated, other._stated
        return mine.point_count == theirs.point_count and np.allclose(
            [mine.mins, mine.maxs], [theirs.mins, theirs.maxs], rtol=0, atol=0.02
        )

    @cached_property
    def centroid(self) -> np.ndarray:
        sums = [np.sum([part.x, part.y, part.z], axis=1) for part in self._records(SMALL_FILE)]
        return np.sum(sums, axis=0) / max(self.header.point_count, 1)

    def _records(self, size: int) -> Iterator[laspy.ScaleAwarePointRecord]:
        with self._opened(laspy.LazBackend.LazrsParallel) as file:
            check_for_blanks(self._path, self._stated)
            yield from file.chunk_iterator(size)

    def _lies_outside(self, bounds: Bounds) -> bool:
        """Headers can be wrong, so their bounds count only if points all through the file agree."""
        stated = Bounds(*self._stated.mins[:2], *self._stated.maxs[:2])
        stated = stated.padded(self._stated.scales[:2].max())
        if stated.is_empty or not stated.intersection(bounds).is_empty:
            return False
        run = min(5_000, self.header.point_count)
        with self._opened(laspy.LazBackend.Lazrs) as file:
            for start in np.linspace(0, self.header.point_count - run, _SPOT_CHECKS, dtype=int):
                file.seek(int(start))
                record = file.read_points(run)
                if stated.union(Bounds.around(record.x, record.y)) != stated:
                    return False
        return True

    def _octree_records(self, bounds: Bounds, size: int) -> Iterator[laspy.ScaleAwarePointRecord]:
        """laspy's own query would hold every point at once."""
        box = copc.Bounds(np.array([*bounds[:2], -np.inf]), np.array([*bounds[2:], np.inf]))
        with self._reading(), self._path.open("rb") as stream:
            file = copc.CopcReader(stream)
            nodes = copc.load_octree_for_query(stream, file.copc_info, file.root_page, box)
            nodes = [node for node in nodes if node.point_count > 0]
            batches = np.cumsum([node.point_count for node in nodes]) // size
            for batch in np.unique(batches):
                chosen = [nodes[index] for index in np.flatnonzero(batches == batch)]
                yield self._decompressed(file, chosen)

    def _decompressed(self, file: copc.CopcReader, nodes: list) -> laspy.ScaleAwarePointRecord:
        packed = bytearray()
        for node in nodes:
            file.source.seek(node.offset)
            packed += file.source.read(node.byte_size)
        refuse_blanks(packed)
        count = sum(node.point_count for node in nodes)
        record = laspy.ScaleAwarePointRecord.zeros(count, header=file.header)
        lazrs.decompress_points_with_chunk_table(
            packed,
            file.laszip_vlr.record_data,
            record.array.view(np.uint8),
            [(node.point_count, node.byte_size) for node in nodes],
            self._fields.to_lazrs(),
        )
        return record

    @contextmanager
    def _opened(self, backend: laspy.LazBackend) -> Iterator[laspy.LasReader]:
        with (
            self._reading(),
            laspy.open(
                self.source.path, laz_backend=backend, decompression_selection=self._fields
            ) as file,
        ):
            yield file

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # A panic in lazrs is no Exception, and its class cannot be imported.
            if not isinstance(error, _FAULTS) and type(error).__name__ != "PanicException":
                raise
            raise UserError(
                "unreadable",
                "{file} cannot be read: it is cut short, damaged or not a point cloud ({cause}). "
                "Check the file, or copy it again.",
                file=self.source.path,
                cause=str(error).partition("\n")[0][:80],
            ) from error
