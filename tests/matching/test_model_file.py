import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from stereo_plugin.engine.matching.architecture import ACCURATE, FAST, MC_CNN_FAST
from stereo_plugin.engine.matching.model import Model
from stereo_plugin.engine.matching.model_file import model_path, read_model, write_model
from stereo_plugin.protocol.messages import UserError


def test_a_model_comes_back_whole(tmp_path):
    model = Model(MC_CNN_FAST)
    write_model(tmp_path / "é model.safetensors", model, {"parent": None})
    stored = read_model(str(tmp_path / "é model.safetensors"))
    assert (stored.model.architecture, stored.record) == (MC_CNN_FAST, {"parent": None})
    torch.testing.assert_close(stored.model.state_dict(), model.state_dict())


def test_mc_cnn_fast_has_its_published_size():
    assert sum(each.numel() for each in Model(MC_CNN_FAST).unary.parameters()) == 111_424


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
    rewritten(tmp_path / "model.safetensors", lambda header: header | {"version": 2})
    with pytest.raises(UserError, match="newer Stereo DSM"):
        read_model(str(tmp_path / "model.safetensors"))
