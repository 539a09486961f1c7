"""Where an orthophoto's pixels come from, on a generated town.

python -m benchmarks.orthophoto [--publish]

The frames hold, after their colours, the height of what each pixel shows and whether it is a
building. So the orthophoto can be held against the town as seen from straight above.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from stereo_plugin.engine.commands import orthophoto, reconstruct
from stereo_plugin.engine.commands.sample import camera_set
from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.cameras import write_cameras
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.images import open_image, with_all_bands
from stereo_plugin.engine.synthetic.survey import ORIGIN, Survey, SurveyPlan
from stereo_plugin.engine.synthetic.town import LasClass, from_above
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.orthophoto import Orthophoto
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

from .tables import publish

PLAN = SurveyPlan(seed=11, size=110, images=3, strips=2, overlap=0.95, base_to_height=0.3)
HEADER = ["DSM", "Seen, %", "Hidden surface, %", "Roof edge within a pixel, %", "Mean distance, px"]
WRONG_M = 1.0
BELOW_M = 20  # keeps the heights positive, as brightness is


class Errors(NamedTuple):
    seen: float  # shares of the pixels
    hidden: float
    edge_distances: np.ndarray  # from each pixel of a true roof edge to the orthophoto's


def write_survey(survey: Survey, folder: Path) -> dict:
    """Returns the options that name it."""
    mesh, images = survey.town.mesh, []
    for index, exposure in enumerate(survey.exposures):
        points, faces = exposure.camera.visible_points(mesh.during(0))
        truth = [points[..., 2] + BELOW_M, 1 + (mesh.kinds[faces] == LasClass.BUILDING)]
        bands = np.float32([*survey.frame(index), *truth])
        images.append(str(folder / f"{exposure.name}.tif"))
        write_cog(images[-1], Grid.of_pixels(*faces.shape[::-1]), bands, nodata=None)
    write_cameras(folder / "cameras.csv", camera_set(survey.exposures))
    return {"images": tuple(images), "cameras": str(folder / "cameras.csv")}


def errors_of(survey: Survey, path: str) -> Errors:
    """Within the middle of the frames, which all of them cover."""
    image, mesh = with_all_bands(open_image(path)), survey.town.mesh
    middle = Bounds(*ORIGIN[:2], *ORIGIN[:2]).padded(0.3 * survey.plan.size)
    window = image.grid.window_of(middle)
    *_, heights, building = image.read_bands(window)
    truth, faces = from_above(mesh.during(0), image.grid.subgrid(window).shifted(*-ORIGIN[:2]))
    seen, truth = np.isfinite(heights), truth + BELOW_M
    is_hidden = heights > ndimage.maximum_filter(truth, 3) + WRONG_M
    is_hidden |= heights < ndimage.minimum_filter(truth, 3) - WRONG_M
    roofs, shown = mesh.kinds[faces] == LasClass.BUILDING, building > 1.5
    true_edge, edge = (
        mask & ~ndimage.binary_erosion(mask, border_value=1) for mask in (roofs, shown)
    )
    distances = ndimage.distance_transform_cdt(~edge)[true_edge]
    return Errors(seen.mean(), is_hidden[seen].mean(), distances)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--publish", action="store_true")
    survey, rows = Survey(PLAN), []
    with TemporaryDirectory() as name:
        options = write_survey(survey, Path(name))
        dsms = {"True": f"{name}/true.tif", "Reconstructed": f"{name}/dsm.tif"}
        write_cog(dsms["True"], *survey.true_dsm(PLAN.pixel))
        reconstruct.run(Reconstruct(output=dsms["Reconstructed"], max_pairs=3, **options), ignore)
        for title, dsm in dsms.items():
            job = Orthophoto(dsm=dsm, output=f"{name}/ortho.tif", **options)
            orthophoto.run(job, ignore)
            seen, hidden, distances = errors_of(survey, job.output)
            shares = (f"{100 * each:.2f}" for each in (seen, hidden, np.mean(distances <= 1)))
            rows.append([title, *shares, f"{distances.mean():.2f}"])
    if parser.parse_args().publish:
        publish("products.md", "orthophoto", HEADER, rows)
    else:
        print(*rows, sep="\n")


if __name__ == "__main__":
    main()
