"""The `learn` job as its users run it, on tiny pairs and a few steps."""

import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from stereo_plugin.engine.cli import main
from stereo_plugin.engine.commands import learn
from stereo_plugin.engine.execution import checkpoints
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.learning import self_training, validation
from stereo_plugin.engine.learning.recipes import Recipe
from stereo_plugin.engine.learning.sampling import sample, tiles_of_pairs
from stereo_plugin.engine.matching.architecture import MC_CNN_FAST
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import checksum, read_model
from stereo_plugin.protocol.events import CurvePoint, Note, Progress, decode, encode, ignore
from stereo_plugin.protocol.jobs.learn import Learn
from stereo_plugin.protocol.messages import UserError

SHIFT = 7


def texture(seed, shape=(128, 208)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 1)
    return (128 + 40 * noise / noise.std()).clip(1, 255).astype(np.uint8)


def written(folder, left, right):
    paths = str(folder / "left é.tif"), str(folder / "right é.tif")
    for path, image in zip(paths, (left, right), strict=True):
        Image.fromarray(image).save(path)
    return paths


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    scene = texture(0)
    return written(tmp_path_factory.mktemp("pair"), scene[:, :-SHIFT], scene[:, SHIFT:])


def job(pair, folder, **options):
    usual = {"model": "fast", "steps": 2, "rounds": 2, "range": (0, 16), "device": "cpu"}
    return Learn(pair=(pair,), output=str(folder / "mine.safetensors"), **usual | options)


def weights(path):
    return checksum(read_model(str(path)).model)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def accepting_all(monkeypatch):
    monkeypatch.setattr(Recipe, "keeps", lambda *metrics: True)


def test_rounds_that_do_not_help_are_dropped_reported_and_kept(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(validation.ValidationMetrics, "beats", lambda *metrics: False)
    events, folder = [], tmp_path / "pictures"
    result = learn.run(job(pair, tmp_path, picture_folder=str(folder)), events.append)
    values = decode(encode(result)).values
    assert not values["improved"] and [each["accepted"] for each in values["rounds"]] == [False] * 2
    assert str(result.summary[0]).startswith("Keep the present model")
    assert "dropped" in str(result.summary[1])
    assert weights(values["output"]) == weights("fast")
    assert len({weights("fast"), *(weights(each["model"]) for each in values["rounds"])}) == 3
    samples = [(event.curve, event.x) for event in events if isinstance(event, CurvePoint)]
    assert samples == [("loss", 1), ("kept", 1), ("loss", 2), ("kept", 2)]
    assert Image.open(values["pictures"]["after"]["kept"]).size == (201, 128)
    similarity = np.array(Image.open(values["pictures"]["before"]["similarity"]).convert("L"))
    assert similarity.diagonal().mean() > 1.5 * similarity.mean()
    assert Image.open(values["hillshade"]).width > 2 * 201
    assert not list(tmp_path.glob("*.work"))


@pytest.mark.parametrize("recipe", ["tuned", "published"])
def test_what_learns_and_the_file_says_how(pair, tmp_path, accepting_all, recipe):
    values = learn.run(job(pair, tmp_path, seed=3, range=None, recipe=recipe), ignore).values
    parent, (model, record) = read_model("fast").model, read_model(values["output"])
    assert weights(values["output"]) == weights(values["rounds"][1]["model"])
    assert checksum(model.unary) != checksum(parent.unary)
    assert (checksum(model.stages) == checksum(parent.stages)) == (recipe == "published")
    assert (record["parent"]["name"], record["parent"]["checksum"]) == ("fast", checksum(parent))
    assert record["imagery"] == ["left é.tif", "right é.tif"]
    assert (record["settings"]["seed"], record["settings"]["steps"]) == (3, 2)


@pytest.mark.long
def test_a_seed_repeats_exactly_even_across_a_cancel(pair, tmp_path, monkeypatch, accepting_all):
    monkeypatch.setattr(self_training, "_CHECKPOINT_SECONDS", 0)

    def model_of(name, report=ignore, **options):
        result = learn.run(job(pair, tmp_path / name, steps=4, **options), report)
        return Path(result.values["output"]).read_bytes()

    def cancel(event):
        if isinstance(event, Progress) and str(event.stage) == "Round 2: learning":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model_of("broken", cancel)
    assert names_in(tmp_path / "broken") == ["mine.safetensors.work"]
    events = []
    assert model_of("broken", events.append) == model_of("whole")
    assert any(isinstance(event, Note) and "Resuming" in str(event.message) for event in events)
    assert sum(isinstance(e, Progress) and "Round" in str(e.stage) for e in events) == 3

    model_of("other", seed=1)
    assert weights(tmp_path / "other/mine.safetensors") != weights(
        tmp_path / "whole/mine.safetensors"
    )


def test_a_work_folder_of_another_version_starts_again(pair, tmp_path, monkeypatch):
    def cancel(event):
        if isinstance(event, Progress) and str(event.stage) == "Round 1: learning":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "_VERSION", 1)
        learn.run(job(pair, tmp_path, steps=1), cancel)
    events = []
    learn.run(job(pair, tmp_path, steps=1), events.append)
    (note,) = [str(event.message) for event in events if isinstance(event, Note)]
    assert "starts again" in note
    assert any(isinstance(e, Progress) and "reliable matches" in str(e.stage) for e in events)


def test_a_time_budget_is_used_and_kept(pair, tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def tick(event):
        now[0] += 10 * (isinstance(event, Progress) and "validating" not in str(event.stage))

    values = learn.run(job(pair, tmp_path, steps=None, minutes=1.5), tick).values
    assert 80 <= now[0] <= 100
    assert all(each["steps"] > 1 for each in values["rounds"])


@pytest.mark.long
def test_a_model_from_scratch_matches_and_can_be_refined(pair, tmp_path):
    first = job(pair, tmp_path, model="scratch", method="contrastive", steps=8)
    output = learn.run(first, ignore).values["output"]
    left, right = (torch.from_numpy(np.float32(Image.open(path))) for path in pair)
    disparity = Matcher.load(output, "cpu").match(left, right, (0, 16)).disparity
    assert ((disparity - SHIFT).abs() < 0.5).float().mean() > 0.9
    values = learn.run(job(pair, tmp_path / "next", model=output, steps=1), ignore).values
    record = read_model(values["rounds"][0]["model"]).record
    assert record["parent"]["record"]["parent"]["name"] == "scratch"
    assert tmp_path.parent.name.encode() not in Path(values["output"]).read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "published"},
        {"method": "contrastive"},
        {"method": "contrastive", "recipe": "published", "model": "scratch"},
    ],
)
def test_every_recipe_trains(pair, tmp_path, options):
    (done,) = learn.run(job(pair, tmp_path, steps=1, **options), ignore).values["rounds"]
    model, record = read_model(done["model"])
    assert checksum(model) != record["parent"]["checksum"]
    assert (model.architecture == MC_CNN_FAST) == ("model" in options)
    assert (record["settings"]["rate"] == 1e-4) == ("recipe" in options)


def test_a_survey_is_learned_from_on_the_command_line(small_town, tmp_path, capsys):
    geometry = ["--cameras", str(small_town.cameras), "--ortho-dem", str(small_town.dtm)]
    options = ["--model", "fast", "--steps", "1", "-o", str(tmp_path / "town.safetensors")]
    assert main(["learn", *small_town.orthophotos, *geometry, *options]) == 0
    assert "Round 1" in capsys.readouterr().out
    (done,) = read_model(str(tmp_path / "town.safetensors")).record["rounds"]
    assert done["before"]["confirmed"] > 50


@pytest.mark.parametrize("search", [None, (0, 16)])
@pytest.mark.parametrize(
    "images",
    [
        (texture(1), texture(2)),
        (texture(1), np.full((128, 208), 90, np.uint8)),
        (texture(1), np.full((128, 208), np.nan, np.float32)),
        (texture(1, (20, 30)),) * 2,
    ],
    ids=["unrelated", "constant", "nodata", "tiny"],
)
def test_imagery_without_matches_gives_an_error_and_no_model(tmp_path, images, search):
    pair = written(tmp_path, *images)
    with pytest.raises(UserError, match=r"left é.* too few reliable matches"):
        learn.run(job(pair, tmp_path, range=search), ignore)
    assert names_in(tmp_path) == ["left é.tif", "right é.tif"]


def test_bad_requests_are_refused_before_any_work(pair, tmp_path):
    damaged = tmp_path / "damaged.safetensors"
    damaged.write_bytes(b"\x80\x04not a model")
    refusals = {
        "no_weights": [{"model": "sgm"}, {"model": "scratch"}],
        "bad_model": [{"model": str(damaged)}],
        "bad_option": [{"images": pair}, {"downscale": 2}, {"reference": pair}],
        "bad_range": [{"range": (9, 2)}, {"range": (0, 5000)}, {"range": (900, 1000)}],
    }
    for code, requests in refusals.items():
        for options in requests:
            with pytest.raises(UserError) as caught:
                learn.run(job(pair, tmp_path, **options), ignore)
            assert caught.value.code == code
    with pytest.raises(UserError, match="also an input"):
        learn.run(Learn(pair=(pair,), model=str(damaged), output=str(damaged)), ignore)
    assert names_in(tmp_path) == [damaged.name]


def test_large_pairs_are_sampled_in_turn_up_to_a_limit(tmp_path):
    ramp = np.tile(np.arange(2000, dtype=np.float32), (1200, 1))
    pairs = []
    for sign in (1, -1):
        (folder := tmp_path / str(sign)).mkdir()
        pairs.append(written(folder, sign * ramp + 5000, sign * ramp + 5000))
    images = [tuple(map(open_image, pair)) for pair in pairs]
    tiles = sample(tiles_of_pairs(images, (20, 60), 6e5, 0, None, ignore), 6e5, ignore)
    assert 6e5 <= sum(tile.images[0].numel() for tile in tiles) < 8e5
    assert sum(tile.images[0, 0].diff().mean().sign() for tile in tiles) == 0
    for tile in tiles:
        # The images are equal, so the right cut lags by what the search was moved.
        assert tile.search == (-20, 20)
        torch.testing.assert_close(tile.images[0, :, :-40], tile.images[1, :, 40:])
