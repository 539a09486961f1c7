"""Files that people take for camera files, but that are not read: what each is, and what to do."""

import re
from pathlib import Path

from .....protocol.messages import Message, UserError

_TABLE = Message("Export a text table of name, x, y, z, omega, phi and kappa instead.")
_METASHAPE = Message("Export the cameras as Agisoft XML instead.")
_PIX4D = Message("Choose calibrated_camera_parameters.txt in 1_initial/params instead.")
_COLMAP = Message("Export a COLMAP model instead.")
_UNPACK = Message("Unpack it first.")
_NUMBER = r"-?\d+\.\d+"

# By a regular expression for the file's name, a line break and the start of its content.
_UNREAD = {
    r"\A.*\.ps[xz]\n": (Message("a Metashape project"), _METASHAPE),
    r"\A.*\.p4[dm]\n": (Message("a Pix4D project"), _PIX4D),
    rf"\A.*pmatrix.*\n\S+( +{_NUMBER}){{12}}": (Message("Pix4D's projection matrices"), _PIX4D),
    r"application/opf-": (Message("an Open Photogrammetry Format file"), _TABLE),
    r"\A.*\n# Bundle file": (Message("a Bundler file"), _COLMAP),
    r"\A.*\nNVM_V3": (Message("a VisualSFM model"), _COLMAP),
    r"xcr:Position|\A.*\.r[cs]proj\n": (Message("a RealityCapture file"), _COLMAP),
    r'"(sfm_data_version|poseId|transform_matrix)"': (
        Message("an openMVG, Meshroom or NeRF scene"),
        _COLMAP,
    ),
    r"begin photo_parameters": (Message("an ImageStation file"), _TABLE),
    r"SUPPORT_FILE": (Message("a SOCET support file"), _TABLE),
    r"\A.*\.blk\n": (Message("an ERDAS block file"), _TABLE),
    r"\A(.*sbet.*\.out|.*\.mrk)\n": (Message("a trajectory without image names"), _TABLE),
    r"\A.*\.(zip|xmlz|gz|7z|rar|kmz)\n": (Message("an archive"), _UNPACK),
    r"\A.*\.xls\n": (Message("an Excel 97 workbook"), Message("Save it as .xlsx or CSV.")),
    r"\A.*\.(pdf|docx?)\n": (Message("a document"), Message("Ask for the same table as text.")),
    r"\A.*\.(tiff?|jpe?g|jp2|png|la[sz])\n": (
        Message("an image or a point cloud"),
        Message("Choose the orientation file."),
    ),
    r"\A.*\.prj\n": (
        Message("a coordinate system"),
        Message("Choose the orientation file of the same name."),
    ),
    r"\A.*\n(?:.*\n)?(?:-?[\d.]+[ \t]+){5}\S+\.(?:jpe?g|tiff?)\b": (
        Message("a list of ground control"),
        Message("Give it with --control."),
    ),
    r"\A.*\.xml\n": (Message("XML of an unknown kind"), _TABLE),
    r'\A.*\.json\n(?![\s\S]*"Feature)': (Message("JSON of an unknown kind"), _TABLE),
}


def refuse_unread(path: Path, head: str) -> None:
    if not head.strip():
        return
    for signature, (what, remedy) in _UNREAD.items():
        if re.search(signature, f"{path.name}\n{head}", re.IGNORECASE):
            raise UserError(
                "unread_format",
                "{file} is {what}, from which no cameras can be read. {remedy}",
                file=path,
                what=what,
                remedy=remedy,
            )
