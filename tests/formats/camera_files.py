"""Reads camera files as the engine does, and projects with what was read."""

from types import SimpleNamespace

from stereo_plugin.engine.block.sensors import frame_view
from stereo_plugin.engine.formats.cameras import CameraOptions, read_cameras
from stereo_plugin.protocol.jobs.survey import SurveyJob


def read(path, names, size=(400, 300), frames=True, **options):
    images = [SimpleNamespace(source=n, width=size[0], height=size[1], grid=None) for n in names]
    job = SurveyJob(images=(), cameras=str(path), **options)
    return read_cameras(job.unpack(CameraOptions), images, frames)


def views(cameras):
    crs = cameras.crs or "EPSG:25832"
    return [frame_view(each, cameras, crs, cameras.earth_curvature) for each in cameras.records]
