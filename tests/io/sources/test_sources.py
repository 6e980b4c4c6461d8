"""Folders in other layouts, bare arrays, and live cameras."""

import json
import os
import signal
import sys
import threading
import time

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support import staging
from tests.support.camera_files import SNAPSHOT
from tests.support.containers import SoftwareRealSense
from topohand import HandTracker, Source, read_results
from topohand.io.sources.prefetch import in_background

TRUTH = staging.hand()
DEPTH, DARK = staging.millimetres(TRUTH), np.zeros((480, 640, 3), np.uint8)
CAMERA = ("--camera", "500,500,319.5,239.5")


def save(path, image):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(image).save(path, compress_level=1)


def assert_all_show_the_hand(rows, count):
    assert len(rows) == count
    clean = staging.clean_hand(depth=DEPTH)
    assert max(staging.gap_mm(row["hands"][0]["joints"], clean.joints) for row in rows) < 3


def test_tum(topohand, tmp_path):
    times = {"rgb": [1305031102.175304, 1305031102.211214], "depth": [1305031102.16, 1305031102.2]}
    for name, image in {"rgb": DARK, "depth": 5 * DEPTH}.items():
        lines = ["# timestamp filename", *(f"{x} {name}/{x}.png" for x in times[name]), ""]
        (tmp_path / f"{name}.txt").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
        for each in times[name]:
            save(tmp_path / name / f"{each}.png", image)
    rows = topohand("predict", tmp_path, *CAMERA).rows
    assert_all_show_the_hand(rows, 2)
    assert [row["time"] for row in rows] == times["rgb"]
    assert topohand("predict", tmp_path).rows[0]["camera"] == "guessed"
    (tmp_path / "rgb.txt").write_text("rgb/1.png")
    topohand("predict", tmp_path).assert_refused("rgb.txt", "a time and")


def test_bop_has_a_camera_and_a_scale_for_each_image(topohand, tmp_path):
    cameras = {
        "3": {"cam_K": [500, 0, 319.5, 0, 500, 239.5, 0, 0, 1], "depth_scale": 0.1},
        "12": {"cam_K": [500, 0, 119.5, 0, 500, 139.5, 0, 0, 1], "depth_scale": 1.0},
    }
    (tmp_path / "scene_camera.json").write_text(json.dumps(cameras))
    for name, depth in {"000003": 10 * DEPTH, "000012": DEPTH[100:, 200:]}.items():
        save(tmp_path / f"depth/{name}.png", depth)
        save(tmp_path / f"rgb/{name}.jpg", np.zeros((*depth.shape, 3), np.uint8))
    assert_all_show_the_hand(topohand("predict", tmp_path).rows, 2)
    (tmp_path / "scene_camera.json").write_text(json.dumps({"3": cameras["3"]}))
    topohand("predict", tmp_path).assert_refused("scene_camera.json", "000012.png")


def test_arrays_alone_in_folders_and_stacked(topohand, tmp_path):
    for name, values in {"depth": DEPTH / 1000, "color": DARK}.items():
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "0.npy", values)
    np.save(tmp_path / "stack.npy", np.asfortranarray([DEPTH[..., None]] * 3))
    for place, count in (("depth/0.npy", 1), (".", 1), ("stack.npy", 3)):
        assert_all_show_the_hand(topohand("predict", tmp_path / place, *CAMERA).rows, count)
    save(tmp_path / "0.png", DEPTH)
    (tmp_path / "depth").rename(tmp_path / "gone")
    (tmp_path / "color").rename(tmp_path / "gone too")
    assert [row["source"] for row in topohand("predict", tmp_path, *CAMERA).rows] == ["0.png"]


def test_bad_arrays_get_one_line(topohand, tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([{"depth": 1}]))
    topohand("predict", path, *CAMERA).assert_refused(path, "array of numbers")
    np.save(path, np.zeros(5))
    topohand("predict", path, *CAMERA).assert_refused(path, "no image")
    np.lib.format.open_memmap(path, "w+", np.uint8, (15_000, 15_000))
    topohand("predict", path, *CAMERA).assert_refused(path, "megapixels")
    os.truncate(path, 1000)
    topohand("predict", path, *CAMERA).assert_refused(path, "truncated")


def test_a_snapshot_of_realsenses_viewer(topohand, tmp_path):
    raw, described = tmp_path / "x_Depth.raw", tmp_path / "x_Depth_metadata.csv"
    DEPTH.astype("<u2").tofile(raw)
    topohand("predict", raw, *CAMERA).assert_refused(raw, described.name)
    described.write_text(SNAPSHOT)
    save(tmp_path / "x_Depth.png", cv2.applyColorMap((DEPTH // 8).astype("u1"), cv2.COLORMAP_JET))
    for place in (raw, tmp_path):
        assert_all_show_the_hand(topohand("predict", place).rows, 1)
    os.truncate(raw, 1000)
    topohand("predict", raw).assert_refused(raw, "truncated")


def test_a_slow_reader_gets_every_frame_of_a_recording():
    def numbers():
        for number in range(20):
            made.append(number)
            yield number
        raise OSError("cut")

    made, taken = [], []
    with pytest.raises(OSError, match="cut"):  # noqa: PT012
        for number in in_background(numbers(), newest_only=False):
            time.sleep(0.002)
            taken.append(number)
            assert len(made) <= len(taken) + 3
    assert taken == list(range(20))


class FakeWebcam:
    """Gives a frame for each permit, whose blue is its number."""

    def __init__(self, permits):
        self.permits, self.count, self.is_open = threading.Semaphore(permits), 0, True
        self.is_waiting = threading.Event()

    def read(self):
        if not self.permits.acquire(blocking=False):
            self.is_waiting.set()
            self.permits.acquire()
        self.count += 1
        return True, np.full((48, 64, 3), (self.count % 256, 0, 0), np.uint8)

    def release(self):
        self.is_open = False


def test_a_slow_reader_gets_only_the_newest_frame_of_a_webcam(monkeypatch):
    webcam = FakeWebcam(1)
    monkeypatch.setattr(cv2, "VideoCapture", {2: webcam}.get)
    frames = Source("webcam:2").frames(None, None)
    assert next(frames)[1].color.values[0, 0].tolist() == [0, 0, 1]
    webcam.is_waiting.wait()
    webcam.permits.release(9)
    while webcam.count < 10:
        time.sleep(0.01)
    webcam.is_waiting.clear()
    webcam.permits.release()
    webcam.is_waiting.wait()
    assert next(frames)[1].color.values[0, 0, 2] == 11
    webcam.permits.release(10**6)
    frames.close()
    assert not webcam.is_open


def test_ctrl_c_finishes_a_live_run(topohand, tmp_path, monkeypatch):
    def read():
        # A camera that never waits would keep the interpreter's lock from the tracker.
        time.sleep(0.01)
        journal = tmp_path / "a.npz.jsonl.partial"
        if not pressed and journal.exists() and len(list(read_results(journal))) >= 3:
            pressed.append(os.kill(os.getpid(), signal.SIGINT))
        return plain_read()

    webcam, pressed = FakeWebcam(10**9), []
    plain_read, webcam.read = webcam.read, read
    monkeypatch.setattr(cv2, "VideoCapture", {0: webcam}.get)
    assert topohand("predict", "webcam", "--out", tmp_path / "a.npz").status == 0
    assert len(list(read_results(tmp_path / "a.npz"))) >= 3
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def test_a_webcam_that_gives_nothing_is_named(topohand, monkeypatch):
    webcam = FakeWebcam(0)
    webcam.read = lambda: (False, None)
    monkeypatch.setattr(cv2, "VideoCapture", {1: webcam}.get)
    outcome = topohand("predict", "webcam:1")
    assert outcome.status == 2
    assert "webcam:1: gives no image" in outcome.err


def test_a_live_realsense(tmp_path, monkeypatch):
    """The SDK plays a recording as if it were a camera."""
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    images = 4 * staging.millimetres_beside(TRUTH), DARK
    path = SoftwareRealSense(rs, staging.RIG, 0.00025).record(tmp_path, [images] * 6)
    config = rs.config()
    config.enable_device_from_file(str(path))
    monkeypatch.setattr(rs, "config", lambda: config)
    rows = HandTracker().predict("realsense")
    assert staging.gap_mm(next(rows).hands[0].joints, staging.clean_hand(depth=DEPTH).joints) < 5
    rows.close()


@pytest.mark.parametrize(
    ("module", "ours", "arguments", "extra"),
    [
        ("av", "io.video", ["predict", "a.mp4"], "video"),
        (
            "mcap.reader",
            "io.sources.rosbag.reader io.sources.rosbag.stream",
            ["predict", "a.bag"],
            "ros",
        ),
        ("pyarrow", "io.results.parquet", ["predict", "a.mp4", "--out", "a.parquet"], "parquet"),
        ("rerun", "viewer cli.view", ["view", "a.mp4"], "view"),
        ("pyrealsense2", "", ["predict", "realsense"], "realsense"),
        ("distributed", "", ["predict", ".", "--out", "x", "--cluster", "127.0.0.1:1"], "dask"),
    ],
)
def test_a_missing_extra_is_named(topohand, tmp_path, monkeypatch, module, ours, arguments, extra):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.mp4").touch()
    (tmp_path / "a.bag").touch()
    monkeypatch.setitem(sys.modules, module, None)
    for name in ours.split():
        monkeypatch.delitem(sys.modules, f"topohand.{name}", raising=False)
    outcome = topohand(*arguments)
    assert outcome.status == 2
    assert f"pip install 'topohand[{extra}]'" in outcome.err
