"""What the commands that work on a survey share: from their job to an oriented block."""

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import UserError
from ..block.block import Block
from ..block.opening import open_block, open_images
from ..block.options import BlockOptions
from ..core.calls import Caller
from ..formats.cameras import CameraOptions
from ..formats.images import Image, list_images
from ..formats.outputs import Outputs
from ..formats.references import ReferenceOptions
from ..orientation.lidar.control import LidarControl
from ..orientation.stage import OrientationOptions, OrientedBlock, orient
from ..orientation.writing import OrientationFiles


def source_files(job: SurveyJob) -> list[str]:
    named = [
        job.cameras,
        job.ortho_dem,
        job.interior,
        job.area,
        job.exclude,
        job.model,
        job.control,
    ]
    lidar = _lidar(job)
    return [*list_images(job.images), *filter(None, named), *(lidar.files if lidar else [])]


def images_of(job: SurveyJob) -> list[Image]:
    return open_images(job.images, job.unpack(BlockOptions))


def block_of(job: SurveyJob, images: list[Image] | None = None) -> Block:
    options = job.unpack(BlockOptions), job.unpack(CameraOptions)
    return open_block(images or images_of(job), *options, bool(job.calibrate_on))


def orient_block(
    job: SurveyJob, block: Block, caller: Caller, quick: bool = False
) -> OrientedBlock:
    return orient(block, orientation_options(job, quick), caller)


def orientation_options(job: SurveyJob, quick: bool = False) -> OrientationOptions:
    if job.check_points and not job.control:
        raise UserError("bad_option", "--check-points names points of --control. Give that too.")
    names = tuple(filter(None, (name.strip() for name in (job.check_points or "").split(","))))
    lens = job.unpack(CameraOptions)
    return OrientationOptions(job.control, names, job.adjust, _lidar(job), lens, quick)


def claim_orientation_files(
    job: SurveyJob, outputs: Outputs, cameras: str | None, ground: str
) -> OrientationFiles:
    """`ground` is written only for orthophotos that come without their DEM."""
    lacks_ground = job.calibrate_on and not job.ortho_dem and job.ortho_height is None
    return OrientationFiles.claim(
        outputs, cameras=cameras, ortho_dem=ground if lacks_ground else None
    )


def _lidar(job: SurveyJob) -> LidarControl | None:
    control = LidarControl(job.calibrate_on, job.unpack(ReferenceOptions), job.model, job.device)
    return control if job.calibrate_on else None
