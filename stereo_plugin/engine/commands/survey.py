"""What the commands that work on a survey share: from their job to an oriented block."""

from ...protocol.jobs.survey import SurveyJob
from ..block.block import Block
from ..block.opening import open_block, open_images
from ..block.options import BlockOptions
from ..core.calls import Caller
from ..formats.cameras import CameraOptions
from ..formats.images import Image, list_images
from ..formats.references import ReferenceOptions
from ..formats.references.listing import open_readers
from ..orientation.lidar.control import LidarControl
from ..orientation.stage import OrientedBlock, orient


def source_files(job: SurveyJob) -> list[str]:
    named = [job.cameras, job.ortho_dem, job.interior, job.area, job.exclude, job.model]
    readers = open_readers(job.calibrate_on)[0] if job.calibrate_on else []
    return [*list_images(job.images), *filter(None, named), *(r.source.path for r in readers)]


def images_of(job: SurveyJob) -> list[Image]:
    return open_images(job.images, job.unpack(BlockOptions))


def block_of(job: SurveyJob, images: list[Image] | None = None) -> Block:
    options = job.unpack(BlockOptions), job.unpack(CameraOptions)
    return open_block(images or images_of(job), *options, bool(job.calibrate_on))


def orient_block(job: SurveyJob, block: Block, caller: Caller) -> OrientedBlock:
    lidar = LidarControl(job.calibrate_on, job.unpack(ReferenceOptions), job.model, job.device)
    return orient(block, lidar if job.calibrate_on else None, caller)
