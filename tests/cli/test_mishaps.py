"""Slips of the user and limits of the machine: each gets what was meant, or one line."""

import json
import resource
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from topohand import HandTracker, read_results, write_results
from topohand.cli.demo import SAMPLE


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(SAMPLE, tmp_path / "set")


@contextmanager
def room_for(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("suffix", ["jsonl", "npz"])
def test_of_two_runs_on_one_output_one_wins_whole_and_the_other_is_told(topohand, sample, suffix):
    (row,), out = HandTracker().predict(sample), f"hands.{suffix}"

    def rows():
        yield row
        with ThreadPoolExecutor() as other:
            second = other.submit(topohand, "predict", sample, "--out", out).result()
        second.assert_refused(out, "another run")
        yield replace(row, frame=1)

    write_results(rows(), out)
    assert [row.frame for row in read_results(out)] == [0, 1]
    assert {path.name for path in sample.parent.iterdir()} == {"set", out}


@pytest.mark.parametrize("given", ["set", "set/depth", "set/depth/000000.png"])
def test_results_do_not_replace_the_labels_of_their_input(topohand, sample, given):
    np.savez(sample / "poses.npz", joints=np.zeros(3))
    (sample / "notes.jsonl").write_text('{"frame": 0, "hands": []}\n')
    trimesh.creation.box().export(sample / "cup.obj")
    for name in ("labels.json", "poses.npz", "notes.jsonl", "cup.obj"):
        before = (sample / name).read_bytes()
        outcome = topohand("predict", given, "--camera", "set/camera.json", "--out", sample / name)
        outcome.assert_refused(name, "other data")
        assert (sample / name).read_bytes() == before


@pytest.mark.parametrize("suffix", ["json", "npz", "parquet", "csv", "bvh", "glb", "obj"])
def test_results_replace_results(topohand, sample, suffix):
    for _ in range(2):
        assert topohand("predict", sample, "--out", sample / f"hands.{suffix}").status == 0


def test_a_dash_is_standard_output_and_names_no_folder(topohand, sample):
    assert topohand("predict", sample, "--out", "-").rows == topohand("predict", sample).rows
    for name in ("-", "x.gif", "x.avif", "x.mov", "x.3gp"):
        topohand("predict", sample, "--overlay", name).assert_refused(name, ".mp4")
    topohand("predict", sample, "--out", "/dev/null").assert_refused("/dev/null", "no folder")
    assert list(sample.parent.iterdir()) == [sample]


def test_closed_streams(topohand, sample, monkeypatch):
    with monkeypatch.context() as closed:
        closed.setattr(sys, "stdout", None)
        topohand("predict", sample).assert_refused("standard output is closed")
        assert topohand("predict", sample, "--out", "hands.jsonl").status == 0
    monkeypatch.setattr(sys, "stderr", None)
    assert json.loads(topohand("predict", sample).out)["hands"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("predict", "--mesh", "--out", "hands.jsonl"),
        ("predict", "--mesh", "--out", "hands.npz"),
        ("predict", "--out", "hands.jsonl", "--overlay", "drawn.png"),
        ("predict", "--out", "hands.jsonl", "--overlay", "drawn.mp4"),
        ("view", "--out", "hands.rrd"),
    ],
    ids=lambda arguments: arguments[-1],
)
def test_a_full_disk_gets_one_line(topohand, sample, arguments):
    if arguments[-1].endswith("mp4"):
        shutil.rmtree(sample)
        sample.mkdir()
        Image.fromarray(np.random.default_rng(0).integers(0, 255, (480, 640, 3), "u1")).save(
            "set/0.png"
        )
    with room_for(20_000):
        outcome = topohand(arguments[0], sample, *arguments[1:])
    outcome.assert_refused(arguments[-1], "make room")
    assert all(x.suffix == ".partial" for x in sample.parent.iterdir() if x != sample)


@pytest.mark.parametrize(
    "allocate",
    [lambda: np.empty(1 << 60, "u1"), lambda: cv2.resize(np.zeros((2, 2)), (1 << 27, 1 << 27))],
    ids=["NumPy", "OpenCV"],
)
def test_too_little_memory_gets_one_line(topohand, sample, monkeypatch, allocate):
    monkeypatch.setattr(Image, "open", lambda *_, **__: allocate())
    topohand("predict", sample).assert_refused("out of memory")


@pytest.mark.parametrize("name", ["hands.obj", "hands.glb"])
def test_a_mesh_file_needs_no_scipy(topohand, sample, monkeypatch, caplog, name):
    monkeypatch.setattr(trimesh.geometry, "scipy", None)
    assert topohand("predict", sample, "--out", name).status == 0
    assert not caplog.records
