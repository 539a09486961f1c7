"""Writes a generated survey as the files that a supplier would deliver."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import laspy

from ...protocol.events import Progress, Report, Result, ignore
from ...protocol.jobs.sample import MakeSample
from ...protocol.messages import Message, UserError
from ..core.cameras import CameraRecord, CameraSet, Interior
from ..core.grid import Grid
from ..formats.cameras import write_cameras
from ..formats.cog import read_record, write_cog
from ..formats.outputs import Outputs
from ..formats.references.geokeys import set_las_crs
from ..synthetic.laser import Scan
from ..synthetic.survey import CRS, ORIGIN, Survey, SurveyPlan, TrueExposure

SAMPLE = SurveyPlan(seed=5, size=130, pixel=0.15, overlap=0.9)
_GENERATED = {"generated": True}
_RGB: dict[str, Any] = {"bands": ("red", "green", "blue"), "driver": "GTiff"}


@dataclass(frozen=True)
class SurveyFiles:
    """Where the files of a survey are. Those that were not asked for do not exist."""

    orthophotos: tuple[str, ...]
    frames: tuple[str, ...]
    cameras: str
    dtm: str
    lidar: str
    true_dsm: str

    @classmethod
    def of(cls, survey: Survey, folder: Path) -> "SurveyFiles":
        names = [exposure.name for exposure in survey.exposures]
        return cls(
            tuple(str(folder / f"{name}_ortho.tif") for name in names),
            tuple(str(folder / "frames" / f"{name}.tif") for name in names),
            *(
                str(folder / name)
                for name in ("cameras.csv", "dtm.tif", "lidar.laz", "true_dsm.tif")
            ),
        )


def run(job: MakeSample, report: Report) -> Result:
    folder, survey = Path(job.output).resolve(), Survey(SAMPLE)
    _refuse_to_replace_real_data(SurveyFiles.of(survey, folder))
    files = write_survey(folder, survey, report=report)
    values = {name: asdict(files)[name] for name in ("orthophotos", "cameras", "dtm", "lidar")}
    summary = Message("The sample survey is in {folder}.", folder=folder)
    return Result({"output": folder, **values}, [summary])


def write_survey(
    folder: Path, survey: Survey, frames: bool = False, truth: bool = False, report: Report = ignore
) -> SurveyFiles:
    """Orthophotos, cameras, DTM and LiDAR; on request the raw `frames` and the true DSM too."""
    files = SurveyFiles.of(survey, folder)
    stage, steps = Message("Generating a town"), len(survey.exposures) + 1
    with Outputs() as outputs:
        write_cog(outputs.claim(files.dtm), *survey.dtm, record=_GENERATED)
        write_cameras(outputs.claim(files.cameras), camera_set(survey.exposures))
        for index in range(len(survey.exposures)):
            report(Progress(stage, index, steps))
            frame = survey.frame(index)
            ortho = survey.orthophoto(index, frame)
            write_cog(outputs.claim(files.orthophotos[index]), *ortho, nodata=0, **_RGB)
            if frames:
                grid = Grid.of_pixels(frame.shape[2], frame.shape[1])
                write_cog(outputs.claim(files.frames[index]), grid, frame, nodata=None, **_RGB)
        write_lidar(outputs.claim(files.lidar), survey.lidar())
        if truth:
            write_cog(outputs.claim(files.true_dsm), *survey.true_dsm(survey.plan.pixel))
    report(Progress(stage, steps, steps))
    return files


def camera_set(exposures: Sequence[TrueExposure]) -> CameraSet:
    records = [
        CameraRecord(
            each.name,
            tuple(each.centre.round(3)),
            each.angles,
            Interior(each.camera.focal, each.camera.cx, each.camera.cy),
        )
        for each in exposures
    ]
    return CameraSet(records, CRS, "degrees", angle_unit_stated=False)


def write_lidar(path: Path, scan: Scan) -> None:
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets, header.scales = ORIGIN.copy(), [0.001] * 3
    set_las_crs(header, CRS)
    cloud = laspy.LasData(header)
    cloud.xyz = scan.xyz
    cloud.classification = scan.classes
    cloud.return_number, cloud.number_of_returns = scan.return_numbers, scan.return_counts
    cloud.write(path)


def _refuse_to_replace_real_data(files: SurveyFiles) -> None:
    """Names such as dtm.tif are common, so only an earlier sample is written over."""
    if Path(files.dtm).exists() and read_record(files.dtm) == _GENERATED:
        return
    projection = str(Path(files.cameras).with_suffix(".prj"))
    for name in (*files.orthophotos, files.cameras, projection, files.dtm, files.lidar):
        if Path(name).exists():
            raise UserError(
                "folder_in_use",
                "The sample would replace {file}. Choose an empty folder.",
                file=name,
            )
