"""`topohand predict` over a folder of recordings."""

import os

import pytest
from distributed import LocalCluster
from PIL import Image

from tests.support import staging
from tests.support.containers import Recorder, write_video
from topohand import read_results
from topohand.pipeline.executors import on_processes

DEPTH = staging.millimetres(staging.hand())
CAMERA = ("--camera", "500,500,319.5,239.5", "--fps", 30)
COUNTS = {"a.mkv": 2, "a.bag": 1, "día 2/clip": 3}


@pytest.fixture
def recordings(tmp_path):
    folder = tmp_path / "recordings"
    (folder / "día 2/clip/depth").mkdir(parents=True)
    for index in range(3):
        Image.fromarray(DEPTH).save(folder / f"día 2/clip/depth/{index}.png")
    write_video(folder / "a.mkv", [DEPTH] * 2)
    bag = Recorder(folder / "a.bag")
    bag.image("/depth/image", 0, DEPTH)
    bag.save()
    for stray in ("._a.mkv", "Thumbs.db", "notes.txt", "a.jpg", "día 2/poses.npy"):
        (folder / stray).write_bytes(b"\0")
    return folder


def hands_in(out, suffix="jsonl"):
    return {
        str(path.relative_to(out).with_suffix("")): sum(len(x.hands) for x in read_results(path))
        for path in out.rglob(f"*.{suffix}")
    }


def test_a_broken_recording_costs_no_other_and_a_second_run_does_only_the_rest(
    topohand, recordings
):
    out, broken = recordings / "results", recordings / "broken.mkv"
    broken.write_bytes(b"not a video")
    outcome = topohand("predict", recordings, *CAMERA, "--out", out)
    assert outcome.status == 2
    assert [str(broken) in line for line in outcome.err.splitlines()] == [True, False, False]
    assert "Passed over 4: a.jpg, notes.txt, Thumbs.db, día 2/poses.npy." in outcome.err
    assert hands_in(out) == COUNTS
    assert not list(out.rglob("*.partial"))

    finished = {path: path.stat().st_mtime_ns for path in out.rglob("*.jsonl")}
    write_video(broken, [DEPTH])
    write_video(recordings / "a.mkv", [DEPTH] * 4)
    assert (
        "2 finished, 2 already done" in topohand("predict", recordings, *CAMERA, "--out", out).err
    )
    assert hands_in(out) == COUNTS | {"broken.mkv": 1, "a.mkv": 4}
    assert [x.name for x, at in finished.items() if x.stat().st_mtime_ns != at] == ["a.mkv.jsonl"]
    topohand("predict", recordings, *CAMERA, "--out", out, "--mesh").assert_refused("--mesh")


def test_a_dask_cluster_does_the_same(topohand, recordings, tmp_path, monkeypatch):
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        monkeypatch.chdir(tmp_path)
        options = "--format", "npz", "--overlay", "drawn", "--cluster", cluster.scheduler_address
        assert topohand("predict", "recordings", *CAMERA, "--out", "out", *options).status == 0
    assert hands_in(tmp_path / "out", "npz") == COUNTS
    assert len(list((tmp_path / "drawn").rglob("*.mp4"))) == 3


def test_a_worker_that_dies_costs_one_job():
    before = dict(os.environ)
    faults = dict(on_processes(exec, ["import os; os._exit(1)", "pass", "1 / 0", "2"], 1))
    assert [bool(fault) for fault in faults.values()] == [True, False, True, False]
    assert os.environ == before


def test_bad_batches_get_one_line(topohand, recordings, tmp_path):
    out = ("--out", tmp_path / "out")
    (recordings / "a.jpg").unlink()
    topohand("predict", recordings).assert_refused(recordings, "--out a folder")
    topohand("predict", recordings, *out, "--workers", 0).assert_refused("--workers")
    topohand("predict", recordings, *out, "--camera", "gone.json").assert_refused("gone.json")
    topohand("predict", recordings, *out, "--overlay", recordings).assert_refused(
        "holds the inputs"
    )
    topohand("predict", recordings / "a.mkv", "--workers", 2).assert_refused("a folder")
    (tmp_path / "empty").mkdir()
    topohand("predict", tmp_path / "empty", *out).assert_refused("no recordings")
