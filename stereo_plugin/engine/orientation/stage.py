"""The orientation stage: from a block as delivered to one whose cameras fit its images."""

from dataclasses import dataclass, replace

from ...protocol.events import Note
from ...protocol.messages import UserError
from ..block.block import Block
from ..block.fingerprint import file_stamp
from ..block.options import Imagery
from ..core.calls import Caller
from ..formats.cameras import CameraOptions
from ..formats.control import Control, read_control
from ..formats.exif import read_exif
from .adjustment.stage import adjust_block
from .cache import OrientationCache
from .diagnosis import check_positions, diagnose
from .from_images import orient_from_images
from .lidar.control import LidarControl
from .placement import PlacedBlock, is_quickly_measured, is_small, place
from .report import OrientationResult

_CORRECTABLE = ("no_overlap", "cameras_misfit", "blank_image")  # by adjusting, or leaving out


@dataclass(frozen=True)
class OrientationOptions:
    control: str | None
    check_points: tuple[str, ...]
    adjust: bool
    lidar: LidarControl | None
    lens: CameraOptions  # for images without cameras
    quick: bool  # only what takes seconds, or has been kept from an earlier run


@dataclass(frozen=True, eq=False)
class OrientedBlock:
    placed: PlacedBlock
    result: OrientationResult


class MisfitError(UserError):
    """The cameras do not fit. `placed` shows where they put the images."""

    def __init__(self, cause: UserError, placed: PlacedBlock) -> None:
        super().__init__(cause.code, "{cause}", cause=cause.message)
        self.placed = placed


def orient(block: Block, options: OrientationOptions, caller: Caller) -> OrientedBlock:
    """Finds the cameras that the block lacks, or adjusts those that it has."""
    result, placed = _fitted(block, options, caller)
    return OrientedBlock(placed or _checked(place(result.block, caller)), result)


def orient_cameras(block: Block, options: OrientationOptions, caller: Caller) -> Block:
    """As `orient`, but cameras that tie points have confirmed are not tested again."""
    result, placed = _fitted(block, options, caller)
    if not (placed or result.images):
        _checked(place(result.block, caller))
    return result.block


def _fitted(
    block: Block, options: OrientationOptions, caller: Caller
) -> tuple[OrientationResult, PlacedBlock | None]:
    result, placed = OrientationResult(block), None
    if not block.has_cameras:
        # Each way of finding cameras uses one kind of control, and leaves the other.
        if options.lidar and block.imagery is not Imagery.FRAMES:
            result = _from_lidar(block, options.lidar, options, caller)
            options = replace(options, lidar=None, adjust=False)
        else:
            result = _from_photographs(block, options, caller)
            options = replace(options, control=None, adjust=False)
    check_positions(result.block)
    if options.control or options.lidar or (options.adjust and len(block.images) >= 3):
        adjusted, placed = _adjusted(result.block, options, caller)
        result = result.then(adjusted)
    for warning in result.warnings:
        caller.report(Note(warning, warning=True))
    return result, placed


def _from_photographs(
    block: Block, options: OrientationOptions, caller: Caller
) -> OrientationResult:
    control, lens = _control(block, options), options.lens
    lens_file = lens.interior and file_stamp(lens.interior)
    cache = OrientationCache(block, lens, lens_file, control, options.check_points)
    if kept := cache.load():
        return kept
    if not (control or any(read_exif(image).position for image in block.images)):
        raise UserError(
            "no_cameras",
            "{image} and the others have no GPS position in their tags, so nothing places them on "
            "the map. Give their orientation file with --cameras, or ground control with "
            "--control.",
            image=block.images[0].source,
        )
    _refuse_if_quick(options)
    found = orient_from_images(block, control, options.check_points, lens, caller.report)
    cache.store(found)
    return found


def _from_lidar(
    block: Block, lidar: LidarControl, options: OrientationOptions, caller: Caller
) -> OrientationResult:
    model = lidar.model, file_stamp(lidar.model)
    cache = OrientationCache(block, model, *_lidar_settings(block, options))
    if kept := cache.load():
        return kept
    _refuse_if_quick(options)
    from .lidar.calibration import calibrate  # needs torch, which a check otherwise spares

    found = calibrate(block, lidar, caller)
    cache.store(found)
    return found


def _refuse_if_quick(options: OrientationOptions) -> None:
    if options.quick:
        raise UserError(
            "not_oriented", "The cameras are yet to be found. Orient or reconstruct the survey."
        )


def _adjusted(
    block: Block, options: OrientationOptions, caller: Caller
) -> tuple[OrientationResult, PlacedBlock | None]:
    """Also the block as placed, if that was needed and its cameras stay as given."""
    control, lidar = _control(block, options), options.lidar
    settings = block.options.downscale, control, options.check_points
    cache = OrientationCache(block, *settings, *_lidar_settings(block, options))
    if kept := cache.load():
        return kept, None
    placed = place(block, caller)
    fault = diagnose(placed)
    if fault and fault.code not in _CORRECTABLE:
        raise MisfitError(fault, placed)
    if options.quick and not (fault or is_quickly_measured(block)):
        return OrientationResult(block), placed
    reference = lidar.open(block.crs, block.options.height_crs, caller.report) if lidar else None
    result = adjust_block(placed, control, options.check_points, reference, caller)
    if result is None and (control or lidar) and not fault:
        raise UserError(
            "too_few_ties",
            "{image} and its neighbours have too few tie points to be fitted to control. Choose "
            "images with more texture or overlap.",
            image=block.images[0].source,
        )
    if result:
        cache.store(result)
        if result.is_changed or len(result.block.images) < len(block.images):
            return result, None
    if fault:
        raise MisfitError(fault, placed)
    return result or OrientationResult(block), placed


def _checked(placed: PlacedBlock) -> PlacedBlock:
    if fault := diagnose(placed):
        raise MisfitError(fault, placed)
    return placed


def _control(block: Block, options: OrientationOptions) -> Control | None:
    control = read_control(options.control, block.images) if options.control else None
    names = [point.name for point in control.points] if control else []
    if unknown := [name for name in options.check_points if name not in names]:
        raise UserError(
            "no_check_point",
            "The ground control has no point '{name}'. Choose check points among: {names}.",
            name=unknown[0],
            names=", ".join(names[:20]) or "-",
        )
    return control


def _lidar_settings(block: Block, options: OrientationOptions) -> tuple[object, ...]:
    """With the area of interest, to which the orientation of a large block is confined."""
    area = None if is_small(block) or not block.area.inside else block.area.inside.wkt
    return area, block.options.height_crs, options.lidar and options.lidar.stamps()
