"""Damaged files of every kind that topohand reads end in a result or in an `InputError`."""

import json
import random
import re

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support.camera_files import FILES, SNAPSHOT
from tests.support.containers import Recorder, write_video
from tests.support.topics import COLOR, INFO, MILLIMETRES, RAW_DEPTH, RGB, TINY
from topohand import Camera, InputError, Source, read_results
from topohand.cli.demo import SAMPLE

ODD_NUMBERS = [b"0", b"-1", b"1e999", b"nan", b"1e-320", b"9" * 400, b"[]", b"{}", b'"x"', b"null"]


def damaged(data, rng):
    at, numbers = rng.randrange(len(data)), list(re.finditer(rb"-?\d[\d.e-]*", data))
    match rng.randrange(5):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + data[at + rng.randrange(1, 20) :]
        case 2 | 3 if numbers:
            start, end = rng.choice(numbers).span()
            return data[:start] + rng.choice(ODD_NUMBERS) + data[end:]
    changed = bytearray(data)
    for _ in range(rng.randrange(1, 5)):
        changed[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(changed)


def assert_survives(file, read, rounds=80):
    original, rng, refusals = file.read_bytes(), random.Random(0), 0
    assert read()
    for _ in range(rounds):
        file.write_bytes(damaged(original, rng))
        try:
            read()
        except InputError:
            refusals += 1
    assert refusals


def frames_of(place, camera=None):
    return lambda: list(Source(place, threaded=False).frames(camera, None))


@pytest.mark.parametrize("name", FILES)
def test_cameras(tmp_path, name):
    (file := tmp_path / name).write_text(FILES[name][0])
    assert_survives(file, lambda: Camera.load(file).unproject(np.ones((1, 3))).size)


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "sqlite"])
def test_bags(tmp_path, name):
    bag = Recorder(tmp_path / name)
    bag.camera(INFO, TINY.resized((64, 48), (8, 6)))
    bag.camera("/camera/depth/camera_info", TINY.resized((64, 48), (4, 3)), "depth")
    bag.link("color", "depth", Rotation.identity(), [0.02, 0, 0])
    bag.compressed(f"{COLOR}/compressed", 0, RGB[:6, :8])
    bag.image(RAW_DEPTH, 0, MILLIMETRES[:3, :4])
    path = bag.save()
    assert_survives(next(path.glob("*.db3"), path), frames_of(path))


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_videos(tmp_path, name):
    path = write_video(tmp_path / name, [RGB.copy()] * 2, degrees=90)
    assert_survives(path, frames_of(path))


@pytest.mark.parametrize("name", ["depth.txt", "scene_camera.json", "a.npy", "a_metadata.csv"])
def test_folders_and_arrays(tmp_path, name):
    (tmp_path / "depth").mkdir()
    Image.fromarray(MILLIMETRES).save(tmp_path / "depth/1.png")
    np.save(tmp_path / "a.npy", np.ones((2, 6, 8), np.uint16))
    MILLIMETRES.tofile(tmp_path / "a.raw")
    texts = {
        "depth.txt": "# depth\n1.5 depth/1.png\n1.6 depth/1.png\n",
        "scene_camera.json": json.dumps({1: {"cam_K": TINY.matrix().tolist(), "depth_scale": 1}}),
        "a_metadata.csv": SNAPSHOT.replace("640", "64").replace("480", "48"),
    }
    if name in texts:
        (tmp_path / name).write_text(texts[name])
    place = tmp_path / {"a.npy": name, "a_metadata.csv": "a.raw"}.get(name, ".")
    camera = {"a.npy": TINY.resized((64, 48), (8, 6)), "depth.txt": TINY}.get(name)
    assert_survives(tmp_path / name, frames_of(place, camera))


@pytest.mark.parametrize("suffix", ["jsonl", "npz", "parquet"])
def test_results(topohand, tmp_path, suffix):
    topohand(
        "predict",
        SAMPLE / "depth",
        "--camera",
        SAMPLE / "camera.json",
        "--out",
        tmp_path / f"a.{suffix}",
    )
    assert_survives(tmp_path / f"a.{suffix}", lambda: list(read_results(tmp_path / f"a.{suffix}")))
