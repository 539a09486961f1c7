"""Relative orientation by pycolmap's incremental mapper, with a bounded effort for each image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ....protocol.events import Progress, Report
from ....protocol.messages import Message
from .colmap import pycolmap
from .lenses import WorkingLens, pinhole, pinhole_pixels
from .matches import LEAST_MATCHES
from .pairs import IndexPair
from .tracks import ImagePoints

_SUSPECT_MISFIT = 0.2
_LEAST_FIXES = 5


@dataclass(frozen=True, eq=False)
class Piece:
    """Images that are oriented to each other, in axes and a scale of their own."""

    images: np.ndarray
    rotations: np.ndarray  # (n, 3, 3), to camera axes: x right, y down, z forward
    centres: np.ndarray
    added_k1: dict[int, float]  # by lens


def map_pieces(
    tracks: ImagePoints,
    pairs: Iterable[IndexPair],
    lenses: Sequence[WorkingLens],
    lens_of: np.ndarray,
    gps: np.ndarray,
    report: Report,
) -> list[Piece]:
    """The pieces of a block, largest first. They may share images. `gps` is (image, 3)."""
    with pycolmap.Database.open(":memory:") as database:
        _fill(database, tracks, pairs, lenses, lens_of)
        pieces = _run(database, True, report)
        # Under a rolling shutter, a free k1 can curl the whole block up.
        if (misfit := _gps_misfit(pieces, gps)) > _SUSPECT_MISFIT:
            with_stated_lens = _run(database, False, report)
            if _gps_misfit(with_stated_lens, gps) < misfit / 2:
                return with_stated_lens
    return pieces


def _gps_misfit(pieces: Sequence[Piece], gps: np.ndarray) -> float:
    """The largest piece's median distance from its GPS, as a share of its size; NaN if unknown."""
    known = np.isfinite(gps[pieces[0].images, 0]) if pieces else np.zeros(0, bool)
    if known.sum() < _LEAST_FIXES:
        return np.nan
    centres, fixes = pieces[0].centres[known], gps[pieces[0].images[known]]
    if not (similarity := pycolmap.estimate_sim3d(centres, fixes)):
        return np.nan
    distances = np.linalg.norm([similarity * centres - fixes, fixes - fixes.mean(axis=0)], axis=2)
    off, size = np.median(distances, axis=1)
    return float(off / size) if size else np.nan


def _run(database: pycolmap.Database, frees_k1: bool, report: Report) -> list[Piece]:
    pycolmap.set_random_seed(0)
    models = pycolmap.ReconstructionManager()
    added, total = 0, database.num_images()

    def count_image() -> None:  # being Python, it also lets a cancellation through
        nonlocal added
        added += 1
        report(Progress(Message("Orienting images"), min(added, total), total))

    mapper = pycolmap.IncrementalPipeline(_options(frees_k1), database, models)
    steps = pycolmap.IncrementalPipelineCallback
    mapper.add_callback(steps.INITIAL_IMAGE_PAIR_REG_CALLBACK, count_image)
    mapper.add_callback(steps.NEXT_IMAGE_REG_CALLBACK, count_image)
    mapper.run()
    pieces = [_piece(models.get(index)) for index in range(models.size())]
    return sorted(pieces, key=lambda piece: -len(piece.images))


def _options(frees_k1: bool) -> pycolmap.IncrementalPipelineOptions:
    """Only a start is needed here: the block is adjusted again once it is placed."""
    options = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
        num_threads=1,  # sums in another order would give other results
        extract_colors=False,
        min_model_size=2,
        max_model_overlap=3,
        max_num_models=1000,
        ba_refine_focal_length=False,  # a flat block would let it drift
        ba_refine_extra_params=frees_k1,
        ba_local_max_num_iterations=5,
        ba_local_max_refinements=1,
        ba_global_max_num_iterations=15,
        ba_global_max_refinements=1,
        ba_global_function_tolerance=1e-4,
        # The whole is adjusted whenever it has grown by half, which adds up to linear time.
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
    )
    options.triangulation.ignore_two_view_tracks = False  # most tracks, where overlap is small
    options.mapper.init_min_num_inliers = 50
    options.mapper.init_min_tri_angle = 8
    # Two views of a plane have a second, wrong solution, in which the camera flies straight at it.
    options.mapper.init_max_forward_motion = 0.8
    options.mapper.abs_pose_min_num_inliers = LEAST_MATCHES
    options.mapper.abs_pose_refine_focal_length = False
    options.mapper.abs_pose_refine_extra_params = False
    return options


def _fill(
    database: pycolmap.Database,
    tracks: ImagePoints,
    pairs: Iterable[IndexPair],
    lenses: Sequence[WorkingLens],
    lens_of: np.ndarray,
) -> None:
    """pycolmap's ids are the indices plus one."""
    for lens in lenses:
        database.write_camera(pinhole(lens))
    points = []
    for image, lens_index in enumerate(lens_of.tolist()):
        seen = tracks[tracks.image == image]
        database.write_image(pycolmap.Image(name=str(image), camera_id=lens_index + 1))
        keypoints = pinhole_pixels(lenses[lens_index], seen.pixels)
        database.write_keypoints(image + 1, keypoints.astype(np.float32))
        points.append(seen.point)
    for first, second in pairs:
        _, *shared = np.intersect1d(points[first], points[second], return_indices=True)
        geometry = pycolmap.TwoViewGeometry(
            config=pycolmap.TwoViewGeometryConfiguration.CALIBRATED,
            inlier_matches=np.column_stack(shared).astype(np.uint32),
        )
        database.write_two_view_geometry(first + 1, second + 1, geometry)


def _piece(model: pycolmap.Reconstruction) -> Piece:
    images = [model.image(image_id) for image_id in sorted(model.reg_image_ids())]
    return Piece(
        np.array([image.image_id - 1 for image in images]),
        np.array([image.cam_from_world().rotation.matrix() for image in images]),
        np.array([image.projection_center() for image in images]),
        {image.camera_id - 1: float(model.camera(image.camera_id).params[3]) for image in images},
    )
