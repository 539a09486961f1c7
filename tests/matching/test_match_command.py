import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from stereo_plugin.engine.cli import main
from stereo_plugin.engine.formats.images import open_image


@pytest.fixture
def folder(tmp_path, monkeypatch):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((100, 220)), 1)
    grey = np.clip(128 + 120 * noise, 1, 254).astype(np.uint8)
    images = {
        "left": grey[:, 20:],
        "right": grey[:, 8:-12],
        "small": grey[:50],
        "blank": grey[:, 20:] * 0 + 9,
    }
    for name, image in images.items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_match_writes_signed_disparities_and_confidence(folder, capsys):
    assert main("match left.png right.png -o d.tif --confidence c.tif --json".split()) == 0  # noqa: SIM905
    disparity, confidence = (open_image(name).read_grey() for name in ("d.tif", "c.tif"))
    assert np.nanmedian(disparity) == pytest.approx(-12, abs=0.1)
    assert np.isnan(disparity[:, -8:]).mean() > 0.95
    assert confidence[np.isfinite(disparity)].min() > 0.25
    assert not (confidence[np.isnan(disparity)] > 0.25).any()
    printed = capsys.readouterr()
    assert json.loads(printed.out)["kept"] == pytest.approx(100 * np.isfinite(disparity).mean())
    assert "Device: " in printed.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("left.png small.png", "differ in size"),
        ("left.png blank.png", "blank.png"),
        ("left.png absent.png", "absent.png"),
        ("left.png right.png --model best", "no model best"),
        ("left.png right.png --range 9 -9", "lower one first"),
    ],
)
def test_bad_input_gets_one_line_and_spares_the_output(folder, capsys, arguments, cause):
    (folder / "d.tif").write_text("earlier")
    assert main(["match", *arguments.split(), "-o", "d.tif"]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert (folder / "d.tif").read_text() == "earlier"
