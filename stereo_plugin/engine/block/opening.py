"""The first stage: from the files that the analyst names to a block."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...protocol.messages import UserError
from ..core.cameras import CameraSet
from ..formats import crs as systems
from ..formats.cameras import CameraOptions, left_out_of, read_cameras
from ..formats.heights import open_heights
from ..formats.images import Image, list_images, open_image
from .block import Block
from .mosaics import refuse_mosaics
from .options import BlockOptions, Imagery
from .sensors import rpc_of

MOST_IMAGES = 20_000
_FEWEST_PIXELS = 64  # each way, after downscaling


def absolute(source: str) -> str:
    """So that it means the same to a worker in another folder."""
    return str(Path(source).absolute()) if Path(source.partition("|")[0]).exists() else source


def open_images(named: Iterable[str], options: BlockOptions) -> list[Image]:
    """In the order of their names, so that the order in which they were given does not matter."""
    sources = {absolute(source) for source in list_images(named)}
    if options.ortho_dem:
        sources.discard(absolute(options.ortho_dem))  # it may lie in the images' folder
    if not 2 <= len(sources) <= MOST_IMAGES:
        raise UserError(
            "image_count",
            "Stereo takes from 2 to {most} different images, and here are {count}. Choose images "
            "that overlap.",
            most=MOST_IMAGES,
            count=len(sources),
        )
    images = [open_image(source) for source in sorted(sources, key=lambda s: (Path(s).name, s))]
    most = max(1, *(min(image.width, image.height) // _FEWEST_PIXELS for image in images))
    if options.downscale > most:
        raise UserError(
            "bad_option",
            "Reduced {factor} times, these images are too small to match. Give --downscale "
            "{most} at most.",
            factor=options.downscale,
            most=most,
        )
    return images


def open_block(
    images: list[Image], options: BlockOptions, camera_options: CameraOptions, calibrating: bool
) -> Block:
    """Raw frames may lack their cameras. With `calibrating`, so may orthophotos, and their DEM."""
    imagery = _imagery(images, options, calibrating)
    dem = open_heights(absolute(options.ortho_dem)) if options.ortho_dem else None
    block, cameras = Block(imagery, images, "", options, None, dem), None
    if options.cameras:
        block = block.without(left_out_of(options.cameras, [image.source for image in images]))
        cameras = read_cameras(camera_options, block.images, imagery is Imagery.FRAMES)
        options = replace(options, earth_curvature=True) if cameras.earth_curvature else options
    elif imagery is Imagery.FRAMES:
        return block  # its CRS is found with its cameras
    has_rpcs = block.has_cameras and not (cameras and cameras.records[0].centre)
    if cameras and not (has_rpcs or cameras.records[0].centre):
        raise UserError(
            "mixed_images",
            "{file} holds corrections for RPCs, and {image} has none. Give its cameras instead.",
            file=options.cameras,
            image=next(image.source for image in images if not image.rpc),
        )
    imagery = Imagery.SATELLITE if has_rpcs and imagery is Imagery.FRAMES else imagery
    block = replace(block, imagery=imagery, options=options, cameras=cameras)
    stated = cameras.crs if cameras and systems.vertical_datum(cameras.crs) else None
    heights = systems.ELLIPSOIDAL if has_rpcs and not block.is_height_checked else stated
    crs = _map_crs(images[0], imagery, cameras, options.crs)
    return replace(block, crs=systems.with_heights(crs, options.height_crs or heights))


def _imagery(images: Sequence[Image], options: BlockOptions, calibrating: bool) -> Imagery:
    claims = [bool(options.ortho_dem), options.ortho_height is not None, options.frames]
    if sum(claims) > 1:
        raise UserError("bad_option", "Give only one of --ortho-dem, --ortho-height and --frames.")
    placed = [image for image in images if image.grid]
    has_rpcs = all(image.rpc for image in images)
    if len(placed) == len(images) and not options.frames:
        refuse_mosaics(images)
    lacks_cameras = not (options.cameras or has_rpcs)
    if lacks_cameras and any(image.rpc for image in images):
        raise UserError(
            "mixed_images",
            "{image} has no RPCs, unlike other images here. Leave it out, or copy its RPC file.",
            image=next(image.source for image in images if not image.rpc),
        )
    are_orthophotos = claims[0] or claims[1] or (placed and not options.frames)
    if lacks_cameras and are_orthophotos and not calibrating:
        raise UserError(
            "no_cameras",
            "Parallax becomes height only through the places that the images were taken from. "
            "Give the orientation file with --cameras.",
        )
    if claims[0] or claims[1] or (lacks_cameras and are_orthophotos):
        if len(placed) < len(images):
            raise UserError(
                "not_orthophotos",
                "{image} has no place on the map, so it is no orthophoto. For raw images, leave "
                "out --ortho-dem and --ortho-height.",
                image=next(image.source for image in images if not image.grid),
            )
        return Imagery.ORTHOPHOTOS
    if placed and not options.frames:
        raise UserError(
            "kind_unclear",
            "{image} is georeferenced. If it is an orthophoto, give the surface it was projected "
            "on with --ortho-dem or --ortho-height; if it is a raw image, give --frames.",
            image=placed[0].source,
        )
    return Imagery.SATELLITE if has_rpcs and not options.cameras else Imagery.FRAMES


def _map_crs(first: Image, imagery: Imagery, cameras: CameraSet | None, asked: str | None) -> str:
    own = first.grid.crs if first.grid else ""
    given = cameras.crs if cameras else systems.parse_map_crs(asked) if asked else ""
    choices = {
        Imagery.ORTHOPHOTOS: [own, given],
        Imagery.FRAMES: [given, own],
        Imagery.SATELLITE: [given],
    }
    for crs in choices[imagery]:
        if systems.is_projected(crs):
            return systems.horizontal(crs)
    if imagery is Imagery.SATELLITE and not given:
        middle, rpc = np.array([first.width, first.height]) / 2, rpc_of(first)
        return systems.utm_at(*rpc.pixel_to_geographic(middle, rpc.ground_offset[2])[:2])
    if imagery is Imagery.ORTHOPHOTOS and first.grid and own:
        x, y = systems.transform_xy(own, "EPSG:4326", *first.grid.bounds.corners())
        return systems.utm_at(x.mean(), y.mean())
    raise UserError(
        "no_crs",
        "Neither {image} nor its camera comes with a projected CRS. Give one with --crs, such as "
        "EPSG:25832.",
        image=first.source,
    )
