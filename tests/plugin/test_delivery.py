"""What the dock makes of the files and folders that are dropped on it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from stereo_plugin.dock.delivery import Delivery, sort_delivery
from tests.evaluation.files import write_dsm

pytestmark = pytest.mark.usefixtures("qapp")


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)


def test_a_delivery_of_orthophotos_and_frames(small_town, tmp_path):
    top = shutil.copytree(Path(small_town.cameras).parent, tmp_path / "delivery")
    (top / "orthos").mkdir()
    for image in list(top.glob("*_ortho.tif")):
        image.rename(top / "orthos" / image.name)
    write(top, {"lidar.copc.laz": "", "readme.txt": "Flown in May.", "lens.yaml": ""})
    assert sort_delivery([top]) == Delivery(
        images=[top / "orthos"],
        other_images=[top / "frames"],
        cameras=[top / "cameras.csv"],
        heights=[top / "dtm.tif", top / "true_dsm.tif"],
        clouds=[top / "lidar.laz"],
    )


def test_a_flight_in_two_folders_with_ground_control(tmp_path):
    photographs = ["100MEDIA/a1.JPG", "100MEDIA/a2.JPG", "101MEDIA/a3.JPG", "101MEDIA/a4.JPG"]
    others = {"gcp_list.txt": "a1.JPG a2.JPG", "100MEDIA/a1.JPG.aux.xml": "a1 a2", "logo.png": ""}
    write(tmp_path, dict.fromkeys(photographs, "") | others)
    assert sort_delivery([tmp_path]) == Delivery(
        images=[tmp_path / "100MEDIA", tmp_path / "101MEDIA"], control=[tmp_path / "gcp_list.txt"]
    )


def test_a_height_model_among_the_images_is_not_one_of_them(small_town, tmp_path):
    *images, dem = (Path(shutil.copy(f, tmp_path)) for f in (*small_town.frames, small_town.dtm))
    expected = Delivery(images=images, heights=[dem])
    assert sort_delivery([tmp_path]) == sort_delivery([dem, *images]) == expected


def test_images_of_floats_are_images_where_there_are_no_others(tmp_path):
    images = [Path(write_dsm(tmp_path / f"thermal_{n}.tif", np.ones((2, 2)))) for n in (1, 2)]
    assert sort_delivery([tmp_path]) == Delivery(images=[tmp_path])
    assert sort_delivery(images) == Delivery(images=images)


def test_of_two_camera_files_neither_is_chosen_but_a_dropped_one_is(analyst, dock, tmp_path):
    write(tmp_path, {"a1.jpg": "", "a2.jpg": "", "old.csv": "a1\na2", "new.csv": "a1\na2"})
    field = dock.images.form["cameras"]
    analyst.drop(tmp_path)
    assert field.value() is None and field.editor.additionalItems() == ["new.csv", "old.csv"]
    analyst.drop(tmp_path, tmp_path / "new.csv")
    assert field.value() == str(tmp_path / "new.csv")
