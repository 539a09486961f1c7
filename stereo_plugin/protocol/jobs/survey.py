"""The options of every job that works on a survey: images and their geometry."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ..options import Kind, option
from .calibration import CalibrationJob
from .match import MatcherJob

J = TypeVar("J", bound="SurveyJob")


@dataclass(frozen=True)
class ImageryJob(MatcherJob):
    images: tuple[str, ...] = option(
        Kind.RASTER,
        "Images",
        "Overlapping orthophotos, raw frames or satellite images with RPCs, or their folder.",
        positional=True,
        many=True,
    )
    cameras: str | None = option(
        Kind.CAMERAS,
        "Cameras",
        "The orientation file or point layer. Orthophotos need it too: parallax becomes height "
        "only through the places they were taken from.",
        None,
    )
    ortho_dem: str | None = option(
        Kind.RASTER,
        "Orthophotos' DEM",
        "The very DEM that the orthophotos were projected on. Any other gives wrong heights.",
        None,
    )
    ortho_height: float | None = option(
        Kind.NUMBER,
        "Orthophotos' plane",
        "The height of the level plane that the orthophotos were projected on.",
        None,
    )
    frames: bool = option(
        Kind.FLAG,
        "Raw frames",
        "The images are raw frames, although they carry a rough georeference.",
        False,
    )
    crs: str | None = option(
        Kind.CRS,
        "Cameras' CRS",
        "The CRS of the camera positions, if their file does not state it. For raw satellite "
        "images, the CRS of the result, which is otherwise their UTM zone.",
        None,
    )
    height_crs: str | None = option(
        Kind.CRS,
        "Cameras' height datum",
        "The vertical CRS of the camera heights. Without it the datum is recorded as unknown. "
        "The ellipsoidal heights of RPCs are converted to it.",
        None,
        advanced=True,
    )
    angle_unit: str = option(
        Kind.CHOICE,
        "Angle unit",
        "The unit of omega, phi and kappa; auto takes what the file states, else degrees.",
        "auto",
        choices=("auto", "degrees", "gon", "radians"),
        advanced=True,
    )
    columns: str | None = option(
        Kind.TEXT,
        "Columns",
        "What each column of the orientation file holds, as in name,x,y,z,omega,phi,kappa. "
        "Write - for a column to skip.",
        None,
        advanced=True,
    )
    interior: str | None = option(
        Kind.FILE,
        "Interior orientation",
        "A file with the frames' focal length, principal point and distortion.",
        None,
    )
    focal_length: float | None = option(
        Kind.NUMBER,
        "Focal length",
        "In pixels, or in millimetres if the pixel size is given.",
        None,
        minimum=1e-3,
        advanced=True,
    )
    pixel_size: float | None = option(
        Kind.NUMBER,
        "Pixel size",
        "The size of one image pixel on the sensor, in millimetres.",
        None,
        minimum=1e-5,
        maximum=1,
        advanced=True,
        unit="mm",
    )
    principal_point: tuple[float, float] | None = option(
        Kind.NUMBER,
        "Principal point",
        "Column and row, with the first pixel's centre at 0 0; or, if the pixel size is given, "
        "millimetres right of and above the image centre. The centre if left out.",
        None,
        parts=("CX", "CY"),
        advanced=True,
    )
    distortion: tuple[float, float, float, float, float] | None = option(
        Kind.NUMBER,
        "Lens distortion",
        "Brown's coefficients, as OpenCV defines them.",
        None,
        parts=("K1", "K2", "P1", "P2", "K3"),
        advanced=True,
    )
    earth_curvature: bool = option(
        Kind.FLAG,
        "Correct for earth curvature",
        "Allow for the earth's curvature and the projection's scale. Choose this if the "
        "orientations were adjusted on the ellipsoid rather than in flat map coordinates.",
        False,
        advanced=True,
    )
    area: str | None = option(
        Kind.POLYGONS, "Area", "Work only inside these polygons, in any CRS.", None, advanced=True
    )
    exclude: str | None = option(
        Kind.POLYGONS,
        "Exclude",
        "Leave out these polygons, such as water or cloud, in any CRS. They stay empty when holes "
        "are filled, and no change is reported in them.",
        None,
        advanced=True,
    )
    extent: tuple[float, float, float, float] | None = option(
        Kind.NUMBER,
        "Extent",
        "Work only inside this rectangle.",
        None,
        parts=("XMIN", "YMIN", "XMAX", "YMAX"),
        advanced=True,
    )
    extent_crs: str | None = option(
        Kind.CRS, "Extent's CRS", "The survey's own if left out.", None, advanced=True
    )
    downscale: int = option(
        Kind.INTEGER,
        "Downscale",
        "Match on images reduced by this factor: 2 takes a quarter of the time, 4 a sixteenth.",
        1,
        minimum=1,
        maximum=16,
    )
    max_pairs: int = option(
        Kind.INTEGER,
        "Pairs per place",
        "How many pairs measure each place, where there are that many. Time grows with it.",
        6,
        minimum=1,
        maximum=16,
        advanced=True,
    )


@dataclass(frozen=True)
class SurveyJob(CalibrationJob, ImageryJob):
    """Images with their geometry, and what that may be fitted to."""

    def with_oriented(self: J, cameras: Path, ground: Path) -> J:
        """With the table that an earlier run wrote, taken as it is, and its `ground` if any."""
        return replace(
            self,
            cameras=str(cameras),
            ortho_dem=self.ortho_dem or (str(ground) if ground.is_file() else None),
            angle_unit="auto",
            columns=None,
            interior=None,
            focal_length=None,
            pixel_size=None,
            principal_point=None,
            distortion=None,
            calibrate_on=(),
            control=None,
            check_points=None,
            adjust=False,
        )


@dataclass(frozen=True)
class SurfaceJob(SurveyJob):
    """A survey and the grid of its surface model."""

    resolution: float | None = option(
        Kind.NUMBER,
        "Cell size",
        "In the units of the CRS. About two image pixels if left out, which leaves no pinholes.",
        None,
        minimum=1e-4,
    )
