"""`--format lerobot`. With TOPOHAND_LEROBOT_PYTHON, that interpreter's LeRobot loads it too."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support.containers import Recorder
from tests.support.rows import hand, row
from topohand import HandTracker, InputError, predict_many

pytestmark = pytest.mark.usefixtures("in_this_process")
VIDEO = "observation.images.camera"
FIRST, SECOND, LEFT = hand(0), hand(1, score=0.99, curl=0.8), hand(2, left=True)
HANDS = [[], [FIRST], [FIRST, SECOND, LEFT], [], [SECOND], [SECOND]]
"""By frame. The grey of each image is 40 times its number."""


@pytest.fixture(autouse=True)
def _known_hands(monkeypatch):
    def frames_and_rows(tracker, source):
        for index, (raw, frame) in enumerate(source.frames(None, None)):
            yield frame, replace(row(index, *HANDS[index]), time=raw.time)

    monkeypatch.setattr(HandTracker, "frames_and_rows", frames_and_rows)


def record(name, fps, width=64):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    bag = Recorder(path)
    for index in range(len(HANDS)):
        bag.image("/color/image_raw", 5 + index / fps, np.full((48, width, 3), 40 * index, "u1"))
    bag.save()


@pytest.fixture
def dataset(in_this_process, topohand):
    record("in/pick_up/2.mcap", 30)
    record("in/pour/10.mcap", 60, width=24)
    assert topohand("predict", "in", "--out", "set.v1", "--format", "lerobot").status == 0
    return Path("set.v1")


def column(dataset, name):
    return np.array(pq.read_table(dataset / "data")[name].to_pylist())


def episodes(dataset):
    return pq.read_table(dataset / "meta/episodes").to_pylist()


def test_states_actions_and_masks(dataset):
    info = json.loads((dataset / "meta/info.json").read_text())
    assert (info["fps"], info["total_episodes"], info["total_frames"]) == (30, 2, 9)
    state, names = column(dataset, "observation.state"), info["features"]["action"]["names"]

    def values(prefix):
        return state[:, [index for index, name in enumerate(names) if name.startswith(prefix)]]

    rights = [FIRST] * 4 + [SECOND] * 2 + [FIRST, FIRST, SECOND]
    assert values("right.joints.") == pytest.approx(
        np.array([x.joints.ravel() for x in rights]), abs=1e-5
    )
    assert values("left.wrist.y_axis")[0] == pytest.approx(LEFT.wrist_pose[:3, 1], abs=1e-5)
    opening = np.linalg.norm(SECOND.joints[4] - SECOND.joints[8])
    assert values("right.gripper.opening")[5] == pytest.approx(opening, abs=1e-5)
    assert (column(dataset, "action") == state[[1, 2, 3, 4, 5, 5, 7, 8, 8]]).all()
    assert column(dataset, "observation.hand_mask").T.tolist() == [
        [0, 0, 1, 0, 0, 0, 0, 1, 0],
        [0, 1, 1, 0, 1, 1, 0, 1, 1],
    ]
    assert column(dataset, "next.hand_mask")[:, 1].tolist() == [1, 1, 0, 1, 1, 0, 1, 1, 0]
    assert column(dataset, "index").tolist() == list(range(9))
    statistics = json.loads((dataset / "meta/stats.json").read_text())["observation.state"]
    for name, expected in {"std": state.std(0), "q90": np.quantile(state, 0.9, 0)}.items():
        assert statistics[name] == pytest.approx(expected, abs=1e-6)


def test_videos_share_a_rate_and_a_size_and_keep_step_with_the_rows(dataset):
    for episode, shown in enumerate(([0, 1, 2, 3, 4, 5], [0, 2, 4])):
        with av.open(dataset / f"videos/{VIDEO}/chunk-000/file-00{episode}.mp4") as video:
            frames = list(video.decode(video=0))
        images = np.array([frame.to_ndarray(format="rgb24") for frame in frames])
        assert [frame.time for frame in frames] == pytest.approx(np.arange(len(shown)) / 30)
        assert images.shape[1:] == (48, 64, 3)
        assert images[:, 24, 32, 1] == pytest.approx(40 * np.array(shown), abs=5)
    assert images[:, :, :8].max() < 20


def test_a_dataset_grows_and_a_broken_recording_is_left_out(dataset):
    before = (dataset / "meta/info.json").stat().st_mtime_ns
    assert {x.status for x in predict_many("in", dataset, format="lerobot")} == {"already done"}
    assert (dataset / "meta/info.json").stat().st_mtime_ns == before
    record("wipe/new.mcap", 15)
    Path("wipe/broken.mp4").write_text("no video")
    assert [x.status for x in predict_many("wipe", dataset, format="lerobot")] == [
        "failed",
        "finished",
    ]
    assert [(x["recording"], x["tasks"], x["length"]) for x in episodes(dataset)] == [
        ("new.mcap", ["wipe"], 11),
        ("pick_up/2.mcap", ["pick up"], 6),
        ("pour/10.mcap", ["pour"], 3),
    ]
    (dataset / "results/new.mcap.parquet").unlink()
    predict_many("in", dataset, format="lerobot")
    assert len(episodes(dataset)) == len(list(dataset.glob("videos/*/*/*.mp4"))) == 2


def test_no_other_data_is_replaced_or_mixed_in(dataset):
    record("wipe/new.mcap", 30)
    with pytest.raises(InputError, match="another --max-hands"):
        predict_many("wipe", dataset, format="lerobot", max_hands=1)
    (dataset / "meta/info.json").write_text("{}")
    with pytest.raises(InputError, match="changed by another program"):
        predict_many("in", dataset, format="lerobot")
    Path("mine/data").mkdir(parents=True)
    with pytest.raises(InputError, match="already has a data/"):
        predict_many("in", "mine", format="lerobot")


_LOAD = f"""
import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
chunk = {{"action": [0, 1 / 30]}}
items = LeRobotDataset("me/hands", sys.argv[1], delta_timestamps=chunk, video_backend="pyav")
print(json.dumps([
    (x["task"], round(255 * x["{VIDEO}"][1, 24, 32].item() / 40), x["action"][0].tolist())
    for x in map(items.__getitem__, range(len(items)))
]))
"""


@pytest.mark.skipif("TOPOHAND_LEROBOT_PYTHON" not in os.environ, reason="LeRobot is not given")
def test_lerobot_loads_it(dataset):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("cache").absolute())}
    command = [os.environ["TOPOHAND_LEROBOT_PYTHON"], "-I", "-c", _LOAD, dataset]
    printed = subprocess.check_output(command, env=os.environ | offline)
    tasks, frames, actions = zip(*json.loads(printed), strict=True)
    assert tasks == ("pick up",) * 6 + ("pour",) * 3
    assert frames == (0, 1, 2, 3, 4, 5, 0, 2, 4)
    assert (column(dataset, "action") == actions).all()
