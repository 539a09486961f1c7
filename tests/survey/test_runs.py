"""Tiles, interruptions and clusters: however the work is done, the DSM is the same."""

import errno
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from stereo_plugin.engine.execution import tasks
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.protocol.events import Progress
from stereo_plugin.protocol.messages import UserError


@pytest.fixture(scope="module")
def tiled(build, frames):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "TILE_SIZE", 180)
        yield build(**frames)


def heights(values):
    return open_heights(values["output"]).read()


def after_tiles(count, act):
    def report(event):
        if isinstance(event, Progress) and str(event.stage) == "Matching" and event.done == count:
            act()

    return report


def cancel():
    raise KeyboardInterrupt


def test_tiles_leave_no_seams(tiled, build, frames, monkeypatch):
    monkeypatch.setattr(tasks, "TILE_SIZE", 1024)
    whole, pieced = heights(build(**frames)), heights(tiled)
    assert np.mean(np.isnan(whole) != np.isnan(pieced)) < 0.03
    assert np.nanpercentile(np.abs(whole - pieced), 95) < 0.8  # a pixel of disparity


def test_a_full_disk_fails_by_name_and_the_run_resumes(tiled, build, frames, tmp_path, monkeypatch):
    options = {**frames, "output": tmp_path / "dsm.tif", "scratch": str(tmp_path / "scratch")}
    save = tasks.save

    def save_three(path, **arrays):
        if "_4." in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, **arrays)

    monkeypatch.setattr(tasks, "save", save_three)
    with pytest.raises(UserError, match=r"Tile 4 of 1_01 and 1_02 failed\. The disk .* is full"):
        build(**options)
    monkeypatch.setattr(tasks, "save", save)
    assert not options["output"].exists()
    first, *_ = sorted((tmp_path / "scratch" / "dsm.tif.work").glob("tile_*"))
    first.write_bytes(first.read_bytes()[:500])  # as after a power cut

    resumed = build(**options)
    assert resumed["resumed_tiles"] == 2
    np.testing.assert_array_equal(heights(resumed), heights(tiled))
    assert not any((tmp_path / "scratch").iterdir())


def test_changed_inputs_are_never_mixed_with_old_tiles(tiled, build, frames, copy_images, tmp_path):
    options = {**frames, "images": copy_images(frames["images"]), "output": tmp_path / "dsm.tif"}
    with pytest.raises(KeyboardInterrupt):
        build(after_tiles(1, cancel), **options)
    assert any((tmp_path / "dsm.tif.work").glob("tile_*"))
    before = Path(options["images"][0]).stat()
    with gdal.Open(options["images"][0], gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).WriteArray(np.full((2, 2), 99), 5, 150)
    os.utime(options["images"][0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build(**options)["resumed_tiles"] == 0


def test_a_lost_tile_fails_the_run(tiled, build, frames, tmp_path):
    def lose_one():
        next((tmp_path / "dsm.tif.work").glob("tile_*.npz")).unlink()

    with pytest.raises(UserError, match="damaged or gone"):
        build(after_tiles(2, lose_one), **frames, output=tmp_path / "dsm.tif")
    assert not (tmp_path / "dsm.tif").exists()


def test_two_runs_do_not_share_a_work_folder(build, frames, tmp_path):
    (tmp_path / "dsm.tif.work").mkdir()
    with (
        FileLock(tmp_path / "dsm.tif.work" / "stereo_dsm_run.lock"),
        pytest.raises(UserError, match="Another run"),
    ):
        build(**frames, scratch=str(tmp_path))


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_same_dsm(tiled, build, frames, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {**frames, "output": tmp_path / "dsm.tif"}
    # Workers would plan tiles of the usual size, so the small ones are planned here.
    with pytest.raises(KeyboardInterrupt):
        build(after_tiles(0, cancel), **options)
    settings = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, local_directory=tmp_path, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())
        kill = getattr(signal, "SIGKILL", signal.SIGTERM)  # as abrupt on Windows
        report = after_tiles(1, lambda: os.kill(victim, kill))
        values = build(report, **options, scheduler=cluster.scheduler_address)
        assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert values["resumed_tiles"] == 0
    np.testing.assert_allclose(heights(values), heights(tiled), atol=1e-4)


def test_a_bad_scheduler_address_is_named(build, frames):
    pytest.importorskip("distributed")
    with pytest.raises(UserError, match="nonsense://here"):
        build(**frames, scheduler="nonsense://here")


def test_the_tiles_of_an_earlier_release_are_never_used(build, frames, tmp_path):
    options, notes = {**frames, "output": tmp_path / "dsm.tif"}, []
    with pytest.raises(KeyboardInterrupt):
        build(after_tiles(1, cancel), **options)
    manifest = tmp_path / "dsm.tif.work" / "stereo_dsm_run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 1}))
    assert build(notes.append, **options)["resumed_tiles"] == 0
    assert any("Another release" in str(note) for note in notes)
