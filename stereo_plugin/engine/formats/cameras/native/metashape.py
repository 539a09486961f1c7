"""Agisoft Metashape's camera XML and calibration XML."""

from pathlib import Path

import numpy as np

from ... import crs as systems
from ...table_crs import known_crs
from ..lens_fit import brown, fit_lens
from ..lenses import Lens
from ..orientation import Angles, Exposure, Orientation
from ..poses import FLIP_YZ, from_geocentric
from .parsing import Element, number, number_at, numbers, numbers_at, posed, read_xml

_BEYOND_BROWN = ("k4", "b2", "skew", "p3", "p4")
_IDENTITY = "1 0 0 0 1 0 0 0 1"


def read_cameras(path: Path) -> Orientation:
    """A camera's transform leads to its component's axes, and that one's to geocentric ones."""
    chunk = next(read_xml(path).iter("chunk"))
    sensors = {each.attrib["id"]: each for each in chunk.iterfind("sensors/sensor")}
    lenses = {id: _sensor_lens(sensor) for id, sensor in sensors.items()}
    cameras = {each.attrib["id"]: each for each in chunk.iterfind("cameras//camera")}
    transforms = {each.get("id"): each.find("transform") for each in chunk.iter("component")}
    own = chunk.find("transform")
    active = next((each.get("active_id") for each in chunk.iter("components")), None)
    if own is not None:
        transforms |= {None: own, active: own}
    crs = known_crs(chunk.findtext("reference", "")) if own is not None else ""
    poses = {}
    for id, camera in cameras.items():
        master = cameras[camera.get("master_id", id)]
        to_world = transforms.get(master.get("component_id"))
        if master.find("transform") is not None and (to_world is not None or not crs):
            poses[id] = _pose(master, sensors[camera.attrib["sensor_id"]], to_world)
    centres, rotations = (np.array(each) for each in zip(*poses.values(), strict=True))
    is_on_map = bool(crs) and not systems.is_geocentric(crs)
    if is_on_map:
        centres, rotations = from_geocentric(crs, centres, rotations)
    exposures = {}
    for id, centre, rotation in zip(poses, centres, rotations, strict=True):
        sensor = cameras[id].attrib["sensor_id"]
        exposures[id] = posed(centre, rotation, sensors[sensor].get("label", ""), lenses[sensor])
    return Orientation.of(
        [(each.attrib["label"], exposures.get(id, Exposure())) for id, each in cameras.items()],
        crs=crs,
        metres_per_z=1.0,
        angles=Angles.ON_HORIZON if is_on_map else Angles.ON_MAP,
        is_crs_certain=bool(crs),
        # Without a geoid, Metashape passes heights through, whatever they were measured from.
        is_ellipsoidal=bool(systems.vertical(crs)),
    )


def read_calibration(path: Path) -> dict[str, Lens]:
    calibration = read_xml(path)
    width, height = numbers_at(calibration, "width", "height")
    return {"": _lens(calibration, (width, height), calibration.findtext("projection", "frame"))}


def _pose(
    master: Element, sensor: Element, to_world: Element | None
) -> tuple[np.ndarray, np.ndarray]:
    """In a rig, each sensor is turned and shifted against the master camera."""
    matrix = numbers_at(master, "transform").reshape(4, 4)
    in_rig = numbers(sensor.findtext("rotation", _IDENTITY)).reshape(3, 3)
    centre, rotation = matrix[:3, 3], matrix[:3, :3]
    if to_world is not None:
        turn = numbers(to_world.findtext("rotation", _IDENTITY)).reshape(3, 3)
        shift = numbers(to_world.findtext("translation", "0 0 0"))
        centre, rotation = number_at(to_world, "scale", 1) * turn @ centre + shift, turn @ rotation
    lever_arm = numbers(sensor.findtext("location", "0 0 0"))
    return centre + rotation @ lever_arm, rotation @ in_rig @ FLIP_YZ


def _sensor_lens(sensor: Element) -> Lens:
    by_class = {each.get("class"): each for each in sensor.iterfind("calibration")}
    calibration = by_class.get("adjusted", by_class.get("initial"))
    if calibration is None:
        return Lens()
    resolution = next(calibration.iter("resolution")).attrib
    size = number(resolution["width"]), number(resolution["height"])
    is_film = sensor.find("fiducials") is not None
    return _lens(calibration, size, "film" if is_film else calibration.get("type", "frame"))


def _lens(calibration: Element, size: tuple[float, float], model: str) -> Lens:
    """Its p1 and p2 are OpenCV's p2 and p1. Pixels are counted from the image's corner."""
    k1, k2, k3, k4, p1, p2, p3, p4 = (
        number_at(calibration, f"{letter}{order}") for letter in "kp" for order in (1, 2, 3, 4)
    )
    b1, b2, skew, cx, cy = (number_at(calibration, tag) for tag in ("b1", "b2", "skew", "cx", "cy"))
    if calibration.find("fx") is not None:  # before version 1.3
        (across, down), principal = numbers_at(calibration, "fx", "fy"), np.array([cx, cy]) - 0.5
    else:
        (down,) = numbers_at(calibration, "f")
        across, principal = down + b1, np.add(size, -1) / 2 + (cx, cy)
    if model != "frame":
        return Lens.in_pixels(size, (across, down), principal, unsupported=model)
    terms = [name for name in _BEYOND_BROWN if number_at(calibration, name)]
    if not terms:
        return Lens.in_pixels(size, (across, down), principal, (k1, k2, p2, p1, k3))

    def project(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        r2 = x * x + y * y
        decentring = np.subtract(brown(x, y, 0, 0, p2, p1), (x, y)) * (1 + p3 * r2 + p4 * r2**2)
        x, y = brown(x, y, k1, k2, 0, 0, k3, k4) + decentring
        return principal[0] + across * x + (b2 + skew) * y, principal[1] + down * y

    return fit_lens(size, project, ", ".join(terms))
