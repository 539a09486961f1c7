"""A small survey to try everything on."""

from dataclasses import dataclass

from ..options import Job, Kind, option


@dataclass(frozen=True)
class MakeSample(Job):
    command = "sample"
    title = "Make a sample survey"
    description = "Generates a small town: two orthophotos, their cameras, a DTM and LiDAR."

    output: str = option(Kind.FOLDER_OUTPUT, "Folder", "Where to write the files.", short="-o")
