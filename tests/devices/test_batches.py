"""Batches of tiles, and what happens when memory runs out."""

import pytest
import torch

from benchmarks.gpu_inputs import DISPARITY, shifted_views
from stereo_plugin.engine.matching import matcher as matcher_module
from stereo_plugin.engine.matching.backends.batched_backend import BatchedBackend
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import read_model
from stereo_plugin.protocol.messages import UserError

FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
SEARCH, TILE_PIXELS = (0, 40), 32 * 288


class Card(Matcher):
    """Fails on batches of more than `pixels`, and lists the sizes of the others."""

    def __init__(self, pixels=10**9, error=FULL):
        self.pixels, self.error, self.batches, self.notes = pixels, error, [], []
        model = read_model("fast").model
        super().__init__(model, torch.device("cpu"), BatchedBackend(), self.notes.append)

    def match_tiles(self, images, search, threshold):
        if images.numel() > 2 * self.pixels:
            raise self.error
        self.batches.append(len(images) // 2)
        return super().match_tiles(images, search, threshold)

    def run(self, tile_pixels=TILE_PIXELS):
        return torch.stack(self.match(*shifted_views((32, 720)), SEARCH, tile_pixels=tile_pixels))


@pytest.fixture(scope="module")
def singly():
    card = Card()
    matches = card.run()
    assert set(card.batches) == {1}
    assert ((matches[0] - DISPARITY).abs() < 1).float().mean() > 0.9
    return matches


@pytest.fixture
def much_seems_free(monkeypatch):
    monkeypatch.setattr(matcher_module, "free_bytes", lambda device: 10**10)


def test_a_batch_gives_the_same_bits_as_its_tiles_alone(singly, much_seems_free):
    card = Card()
    torch.testing.assert_close(card.run(), singly, atol=0, rtol=0, equal_nan=True)
    assert max(card.batches) > 2


def test_a_batch_that_does_not_fit_is_split_without_a_trace(singly, much_seems_free):
    card = Card(TILE_PIXELS)
    torch.testing.assert_close(card.run(), singly, atol=0, rtol=0, equal_nan=True)
    assert card.notes == []


@pytest.mark.parametrize("error", [FULL, MemoryError()], ids=["gpu", "cpu"])
def test_a_tile_that_does_not_fit_is_cut_smaller_and_the_user_told_once(singly, error):
    card = Card(TILE_PIXELS, error)
    agrees = torch.isclose(card.run(10**6)[0], singly[0], atol=0.1, equal_nan=True)
    assert agrees.float().mean() > 0.98
    assert [note.warning for note in card.notes] == [True]


def test_no_room_for_any_tile_is_a_clear_error():
    with pytest.raises(UserError, match="smallest tile"):
        Card(100).run()


def test_another_fault_is_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="illegal"):
        Card(100, RuntimeError("CUDA error: an illegal memory access was encountered")).run()
