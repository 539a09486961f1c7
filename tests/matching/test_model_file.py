import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from stereo_plugin.engine.matching.architecture import ACCURATE, FAST, MC_CNN_FAST
from stereo_plugin.engine.matching.cnn_crf import CnnCrf
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import model_path, read_model, write_model
from stereo_plugin.protocol.messages import UserError


def test_a_model_comes_back_whole(tmp_path):
    model = CnnCrf(MC_CNN_FAST)
    write_model(tmp_path / "é model.safetensors", model, {"parent": None})
    stored = read_model(str(tmp_path / "é model.safetensors"))
    assert (stored.model.architecture, stored.record) == (MC_CNN_FAST, {"parent": None})
    torch.testing.assert_close(stored.model.state_dict(), model.state_dict())


def test_a_model_learned_with_the_first_release_opens_whole_and_matches(tmp_path):
    path = Path(__file__).parents[1] / "fixtures" / "release_1" / "learned.safetensors"
    model, record = read_model(str(path))
    assert record["imagery"] == ["left.tif", "right.tif"] and record["rounds"][0]["steps"] == 8
    write_model(tmp_path / "again.safetensors", model, record)
    assert (tmp_path / "again.safetensors").read_bytes() == path.read_bytes()
    noise = torch.rand(1, 66, 137, generator=torch.Generator().manual_seed(0))
    scene = torch.nn.functional.avg_pool2d(noise, 3, 1)[0]
    found = Matcher.load(str(path), "cpu").match(scene[:, :-7], scene[:, 7:], (0, 16)).disparity
    assert ((found[:, 7:] - 7).abs() < 0.5).float().mean() > 0.95


def test_mc_cnn_fast_has_its_published_size():
    assert sum(each.numel() for each in CnnCrf(MC_CNN_FAST).unary.parameters()) == 111_424


@pytest.mark.parametrize(("name", "architecture"), [("accurate", ACCURATE), ("fast", FAST)])
def test_the_shipped_models_are_what_training_would_build(name, architecture):
    assert read_model(name).model.architecture == architecture


def rewritten(path, change):
    with safe_open(model_path("fast"), "pt") as file:
        ((key, text),) = file.metadata().items()
    save_file(load_file(model_path("fast")), path, {key: json.dumps(change(json.loads(text)))})


def with_architecture(old, new):
    return lambda path: rewritten(
        path, lambda h: h | {"architecture": h["architecture"].replace(old, new)}
    )


def with_flipped_bit(path):
    content = bytearray(model_path("fast").read_bytes())
    content[-1001] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(model_path("fast").read_bytes()[:-100]),
        lambda path: torch.save({"weight": torch.ones(1)}, path),
        lambda path: save_file({"weight": torch.ones(1)}, path),
        with_flipped_bit,
        with_architecture("48", "4800000"),
        with_architecture("sweep", "guess"),
        with_architecture('"labels": 32', '"labels": 31'),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, damage):
    damage(tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="damaged or is not a Stereo DSM model"):
        read_model(str(tmp_path / "model.safetensors"))


def test_a_newer_format_asks_for_an_update(tmp_path):
    rewritten(tmp_path / "model.safetensors", lambda header: header | {"version": 3})
    with pytest.raises(UserError, match="newer Stereo DSM"):
        read_model(str(tmp_path / "model.safetensors"))
