"""IGN France's camera files, which go with its OPK tables. Pixels count from the corner."""

from dataclasses import replace
from pathlib import Path

from ..lenses import Lens
from .parsing import number, number_at, numbers_at, read_text, read_xml


def read_text_camera(path: Path) -> dict[str, Lens]:
    pairs = [line.partition("=") for line in read_text(path).splitlines()]
    fields = {name.strip().casefold(): value.strip() for name, _, value in pairs}
    values = [number(fields[name]) for name in ("width", "height", "ppax", "ppay", "focal")]
    return {fields.get("name", ""): _lens(*values)}


def read_xml_camera(path: Path) -> dict[str, Lens]:
    sensor = next(read_xml(path).iter("sensor"))
    size = numbers_at(sensor, "usefull-frame/rect/w", "usefull-frame/rect/h")
    lens = _lens(*size, *numbers_at(sensor, *(f"focal/pt3d/{axis}" for axis in "xyz")))
    if any(number_at(sensor, f"distortion/{name}") for name in ("r1", "r3", "r5", "r7")):
        lens = replace(lens, distortion=None, unsupported="r1, r3, r5, r7")
    return {sensor.findtext("name", "").strip(): lens}


def _lens(width: float, height: float, x: float, y: float, focal: float) -> Lens:
    return Lens.in_pixels((width, height), (focal, focal), (x - 0.5, y - 0.5))
