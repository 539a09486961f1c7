"""Runs structure from motion on generated flights, and compares the result with their truth."""

from dataclasses import replace

import numpy as np

from benchmarks.drone_block import CRS, ORIGIN
from stereo_plugin.engine.formats.cameras import CameraOptions
from stereo_plugin.engine.formats.control import Control, ControlPoint
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.geometry.frame import FrameView, rotation_from
from stereo_plugin.engine.orientation.sfm.pipeline import orient_images
from stereo_plugin.protocol.events import ignore

DEFAULTS = CameraOptions(None, None, None, None, "auto", None, None, None, None, None)


def orient(paths, control=None, report=ignore, **options):
    images = [open_image(path) for path in paths]
    return orient_images(images, control, (), replace(DEFAULTS, **options), report)


def control_at(flight, places):
    """Points named p0, p1 and so on, marked with 0.2 px of noise."""
    noise, points = np.random.default_rng(0), []
    for number, (x, y) in enumerate(places):
        point = np.array([x, y, flight.ground(x, y)])
        pixels = {index: flight.project(index, point) for index in range(flight.count)}
        marks = {
            index: tuple(pixel + noise.normal(0, 0.2, 2))
            for index, pixel in pixels.items()
            if (pixel > 0).all() and (pixel < flight.size).all()
        }
        points.append(ControlPoint(f"p{number}", tuple(point + ORIGIN), marks))
    return Control("gcp_list.txt", CRS, tuple(points))


def centre_errors(result, flight):
    found = np.array([camera.centre for camera in result.cameras.records]) - ORIGIN
    return found - flight.centres[list(result.oriented)]


def surface(result, flight, scales=None):
    """True ground points, and where the engine's frame geometry intersects them; both (n, 3).

    `scales` says by what factor some images were resized.
    """
    grid = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 4)] * 2), -1).reshape(-1, 2) * flight.size
    truths, found = [], []
    for truth in np.concatenate([flight.ground_seen(index, grid) for index in result.oriented]):
        matrix, side, rays = np.zeros((3, 3)), np.zeros(3), 0
        for index, camera in zip(result.oriented, result.cameras.records, strict=True):
            pixel = flight.project(index, truth)
            if np.abs(truth - flight.centres[index])[:2].max() < flight.height and (
                (pixel > 0).all() and (pixel < flight.size).all()
            ):
                centre, rotation = camera.centre - ORIGIN, rotation_from(*np.radians(camera.angles))
                pixel = (pixel + 0.5) * (scales or {}).get(index, 1) - 0.5
                ray = FrameView(centre, rotation, camera.interior).pixel_to_world(pixel, 0) - centre
                across = np.eye(3) - np.outer(ray, ray) / (ray @ ray)
                matrix, side, rays = matrix + across, side + across @ centre, rays + 1
        if rays >= 2:
            truths.append(truth)
            found.append(np.linalg.solve(matrix, side))
    return np.array(truths), np.array(found)


def bending_and_tilt(result, flight, scales=None):
    """The largest height error about a plane, in pixels on the ground, and that plane's degrees."""
    truths, found = surface(result, flight, scales)
    design = np.column_stack([truths[:, :2], np.ones(len(truths))])
    errors = found[:, 2] - truths[:, 2]
    plane = np.linalg.lstsq(design, errors, rcond=None)[0]
    return np.abs(errors - design @ plane).max() / flight.gsd, np.degrees(np.hypot(*plane[:2]))
