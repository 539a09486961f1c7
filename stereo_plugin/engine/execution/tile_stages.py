"""The stages that plan and match tiles. Each task's result waits in the work folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ...protocol.events import Note, Progress
from ...protocol.messages import Message
from ..block.fingerprint import fingerprint
from ..core.grid import Grid
from ..orientation.selection import PairSelection
from ..surface.coarse_match import CoarseMatch
from .tasks import CoarseTask, StoredTile, Task, TileTask
from .work_folder import WorkFolder, is_finished
from .workers import Workers


@dataclass(frozen=True, eq=False)
class TilePlan:
    pairs: list[CoarseTask]  # each has stored its pair's tiles
    with_points: bool

    def tasks(self) -> Iterator[list[TileTask]]:
        """By pair. They are made anew rather than kept, as each holds its pair's seed surface."""
        return (pair.tiles(self.with_points) for pair in self.pairs)

    def second_tasks(self) -> Iterator[list[TileTask]]:
        """Likewise, once those are finished."""
        return (pair.second_tiles(self.with_points) for pair in self.pairs)


@dataclass(frozen=True, eq=False)
class MatchedTiles:
    by_pair: list[list[StoredTile]]  # where a pair's tiles overlap, the later one counts
    resumed: int  # how many of them an earlier run had left


def plan_tiles(
    selection: PairSelection, grid: Grid, with_points: bool, work: WorkFolder, workers: Workers
) -> TilePlan:
    """A coarse match of each pair gives its tiles and their search ranges."""
    ties = selection.placed.ties
    tasks = [CoarseTask(CoarseMatch.of(p, ties[p.indices]), grid, work) for p in selection.pairs]
    done = sum(is_finished(task.path) for task in tasks)
    _finish(Message("Finding heights"), tasks, done, len(tasks), workers)
    return TilePlan(tasks, with_points)


def match_tiles(plan: TilePlan, workers: Workers) -> MatchedTiles:
    """Matches the planned tiles, and then searches again where they left gaps."""
    first = _match(Message("Matching"), plan.tasks, workers)
    second = _match(Message("Searching the gaps"), plan.second_tasks, workers)
    by_pair = [own + more for own, more in zip(first.by_pair, second.by_pair, strict=True)]
    return MatchedTiles(by_pair, first.resumed + second.resumed)


def tile_digest(selection: PairSelection, grid: Grid, with_points: bool, weights: str) -> str:
    """Of everything that a tile depends on."""
    regions = [(pair.indices, pair.region.wkt) for pair in selection.pairs]
    block = selection.placed.block
    return fingerprint(
        block, block.options.downscale, regions, grid.transform, with_points, weights
    )


def _match(
    stage: Message, tasks: Callable[[], Iterator[list[TileTask]]], workers: Workers
) -> MatchedTiles:
    stored = [[task.stored for task in own] for own in tasks()]
    resumed = sum(is_finished(tile.path) for own in stored for tile in own)
    if resumed:
        workers.report(Note(Message("Resuming. Finished tiles: {count}.", count=resumed)))
    if total := sum(map(len, stored)):
        _finish(stage, (task for own in tasks() for task in own), resumed, total, workers)
    return MatchedTiles(stored, resumed)


def _finish(stage: Message, tasks: Iterable[Task], done: int, total: int, workers: Workers) -> None:
    workers.report(Progress(stage, done, total))
    for count, _ in enumerate(workers.run(t for t in tasks if not is_finished(t.path)), 1):
        workers.report(Progress(stage, done + count, total))
