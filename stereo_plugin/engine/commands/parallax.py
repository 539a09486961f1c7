"""`stereo-dsm parallax`: the displacement between two orthophotos whose cameras are unknown."""

import math
from dataclasses import replace

import numpy as np

from ...protocol.events import Progress, Report, Result
from ...protocol.jobs.parallax import Parallax
from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import Message, UserError
from ..block.opening import open_block
from ..block.options import BlockOptions
from ..core.calls import Caller
from ..core.grid import Grid
from ..formats.cameras import CameraOptions
from ..formats.cog import CogWriter
from ..formats.crs import metres_per_unit, unit_name
from ..formats.heights import resample
from ..formats.outputs import Outputs
from ..formats.records import portable
from ..geometry.parallax_axis import chip
from ..matching.matcher import Matcher
from ..matching.memory import forget_shapes
from ..orientation.parallax import Direction, OrthoPair, ortho_pairs
from .survey import images_of

_TILE = 1024
_CONTEXT = 32  # pixels round a tile
_SAMPLE = 200_000  # cells, for the statistics


def run(job: Parallax, report: Report) -> Result:
    forget_shapes()
    survey = SurveyJob(images=job.images)
    images = images_of(survey)
    if len(images) != 2:
        raise UserError(
            "image_count",
            "A parallax map takes two orthophotos, and here are {count}. Choose two that overlap.",
            count=len(images),
        )
    with Outputs(inputs=[*(image.source for image in images), job.model]) as outputs:
        draft = outputs.claim(job.output)
        block = open_block(images, survey.unpack(BlockOptions), survey.unpack(CameraOptions), True)
        (pair,) = ortho_pairs(block, Caller(report)).values()
        direction = pair.direction()
        if direction is None:
            raise _no_parallax(pair)
        matcher = Matcher.load(job.model, job.device, report)
        grid = Grid.covering(pair.overlap.bounds, pair.gsd, block.crs)
        unit = unit_name(metres_per_unit(grid.crs))
        degrees = round(math.degrees(math.atan2(*direction.axis)) % 360, 1)
        record = {
            "kind": "parallax",
            "images": [image.source for image in images],
            "model": job.model,
            "direction_degrees": degrees,
        }
        record = portable(record, job.output)
        tiles, samples = list(grid.window.tiles(_TILE)), []
        stride = math.ceil((grid.width * grid.height / _SAMPLE) ** 0.5)
        with CogWriter(draft, grid, ("parallax",), unit=unit, record=record) as writer:
            for done, tile in enumerate(tiles):
                report(Progress(Message("Matching"), done, len(tiles)))
                parallax = _tile(pair, direction, grid.subgrid(tile), matcher)
                writer.write(tile, parallax)
                samples.append(parallax[::stride, ::stride].flatten())
        sample = np.concatenate(samples)
        if np.isnan(sample).all():
            raise _no_parallax(pair)
    low, high = np.nanpercentile(sample, [2, 98]).tolist()
    summary = Message(
        "Parallax runs towards {degrees:.0f}° from grid north and is mostly between {low:.2f} and "
        "{high:.2f} {unit}. It is not height: that needs the cameras, or LiDAR to calibrate on.",
        degrees=degrees,
        low=low,
        high=high,
        unit=unit,
    )
    values = {
        "output": job.output,
        "direction_degrees": degrees,
        "range": [low, high],
        "unit": unit,
    }
    return Result(values, [summary])


def _tile(pair: OrthoPair, direction: Direction, tile: Grid, matcher: Matcher) -> np.ndarray:
    centre = np.mean(tile.bounds.corners(), axis=1)
    cos, sin = np.abs(direction.axis)
    rows = math.ceil(tile.width * sin + tile.height * cos) + 2 * _CONTEXT
    columns = math.ceil(tile.width * cos + tile.height * sin) + 4 * direction.margin
    turned = replace(chip(centre, direction.axis, pair.gsd, (rows, columns)), crs=tile.crs)
    return resample(pair.parallax(turned, matcher), turned, tile, "near")


def _no_parallax(pair: OrthoPair) -> UserError:
    return UserError(
        "no_parallax",
        "{first} and {second} show no parallax along one line. The land is flat, or they are not "
        "one orthophoto per frame. Ask the supplier for the raw frames.",
        first=pair.photos[0].image.source,
        second=pair.photos[1].image.source,
    )
