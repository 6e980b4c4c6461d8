"""Tables and motion capture, from hands that the test poses itself."""

import csv
from dataclasses import replace

import numpy as np
import pyarrow.csv
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from tests.support import staging
from tests.support.rows import hand, row
from topohand import HeldObject, read_results, write_results
from topohand.geometry.skeleton import HAND
from topohand.io.results.timeline import frame_rate, steady_frames
from topohand.retargeting import joint_angles

ROWS = [
    row(0, hand(), hand(1, left=True, wrist=(-0.2, 0, 0.7), turn=(0.3, 2, 1))),
    row(1, hand(curl=0.9, turn=(0, np.pi / 2, 0))),
    row(2),
    row(3, hand(2, curl=0.6, wrist=(0.1, 0.1, 0.5), turn=(3, 0, 0))),
    row(5, hand(3, curl=0), hand(2, curl=0.5, wrist=(0.1, 0.2, 0.5))),
]


def table_of(path, rows):
    write_results(rows, path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_table_has_a_row_for_each_hand(tmp_path):
    pose = np.eye(4)
    pose[:3] = np.c_[Rotation.from_rotvec([0, 0, 1]).as_matrix(), [1, 2, 3]]
    held = HeldObject(np.ones((8, 3)), np.ones((8, 2)), pose, np.array([4, 5, 6]), 0.7, "cup", 9)
    rows = [*ROWS, row(6, replace(hand(), held_object=held))]
    write_results(rows, tmp_path / "a.csv")
    found = pyarrow.csv.read_csv(tmp_path / "a.csv").to_pylist()
    expected = [(row, hand) for row in rows for hand in row.hands]
    for cells, (its_row, its) in zip(found, expected, strict=True):
        assert (cells["frame"], cells["time"]) == (its_row.frame, its_row.time)
        assert (cells["id"], cells["side"], cells["filled"]) == (its.id, its.side, False)
        joints = [[cells[f"{name}_{part}"] for part in "xyzuv"] for name in HAND.names]
        assert np.array(joints) == pytest.approx(np.c_[its.joints, its.pixels], abs=1e-4)
        turn = Rotation.from_quat([cells[f"wrist_q{part}"] for part in "xyzw"]).as_matrix()
        assert turn == pytest.approx(its.wrist_pose[:3, :3], abs=1e-5)
        opening = np.linalg.norm(its.joints[4] - its.joints[8])
        assert cells["gripper_opening"] == pytest.approx(opening, abs=1e-5)
        angles = joint_angles(its)
        assert {name: cells[name] for name in angles} == pytest.approx(angles, abs=1e-3)
    box = [found[-1][f"object_{part}"] for part in ("id", "name", "y", "qz", "size_z")]
    assert box == [9, "cup", 2, pytest.approx(np.sin(0.5), abs=1e-5), 6]
    assert found[0]["object_x"] is None


def test_names_stay_text(tmp_path):
    risky = ["=1+1.png", "+a.png", "-a.png", "@a.png", "\t=a", "007", "1e5", "2024-01-02", "'a.png"]
    plain = ["000005.png", 'a, "é"\n=b.png', "webcam"]
    rows = [replace(ROWS[1], source=name) for name in risky + plain]
    found = [cells["source"] for cells in table_of(tmp_path / "a.csv", rows)]
    assert found == [f"'{name}" for name in risky] + plain


def played(path):
    """The frame time, and each frame's points by name, by the format's own rules."""
    head, _, motion = path.read_text().partition("MOTION\n")
    count, interval, *frames = motion.splitlines()
    assert int(count.removeprefix("Frames:")) == len(frames)

    def points(values):
        found, poses, names = {}, [np.eye(4)], []
        for word, *rest in map(str.split, head.splitlines()):
            if word in ("ROOT", "JOINT", "End"):
                names.append(f"{names[-1]}_end" if word == "End" else rest[0])
                poses.append(poses[-1].copy())
            elif word == "OFFSET":
                poses[-1][:, 3] = poses[-1] @ [*map(float, rest), 1]
            elif word == "}":
                found[names.pop()] = poses.pop()[:3, 3]
            for channel in rest[1:] if word == "CHANNELS" else ():
                step, value = np.eye(4), next(values)
                if channel.endswith("position"):
                    step["XYZ".index(channel[0]), 3] = value
                else:
                    step[:3, :3] = Rotation.from_euler(channel[0], value, degrees=True).as_matrix()
                poses[-1] = poses[-1] @ step
        assert next(values, None) is None
        return found

    return float(interval.split(":")[1]), [points(map(float, x.split())) for x in frames]


def joints_of(points, skeleton):
    names = [f"{HAND.names[i - 1]}_end" if "tip" in x else x for i, x in enumerate(HAND.names)]
    return np.array([points[f"{skeleton}_{name}"] for name in names])


@pytest.mark.parametrize(
    ("world", "upright"),
    [(None, np.diag([1, -1, -1])), (np.eye(4), [[1, 0, 0], [0, 0, 1], [0, -1, 0]])],
)
def test_bvh_plays_the_joints_with_y_up(tmp_path, world, upright):
    camera = replace(staging.CAMERA, world_from_camera=world)
    write_results([replace(x, calibration=camera) for x in ROWS], tmp_path / "a.bvh")
    interval, frames = played(tmp_path / "a.bvh")
    assert (interval, len(frames)) == (pytest.approx(1 / 30), 6)
    shown = {
        (0, "right"): ROWS[0].hands[0],
        (0, "left"): ROWS[0].hands[1],
        (1, "right"): ROWS[1].hands[0],
        (2, "right"): ROWS[1].hands[0],
        (3, "right"): ROWS[3].hands[0],
        (5, "right"): ROWS[4].hands[1],
        (5, "right2"): ROWS[4].hands[0],
        (5, "left"): ROWS[0].hands[1],
    }
    for (frame, skeleton), its in shown.items():
        assert staging.gap_mm(joints_of(frames[frame], skeleton) @ upright, its.joints) < 1


@pytest.mark.parametrize(
    ("times", "rate", "frames"),
    [
        ([7], 30, [0]),
        (1.7e9 + np.arange(4) / 29.97, 30, [0, 1, 2, 3]),
        (np.arange(6) / 60, 30, [0, 2, 4]),
        ([0, 0.1, 0.4], 10, [0, 1, 1, 2, 2]),
        ([5, 5.1, 0, 0.1, 1e9], 10, [0, 1, 2, 3, 4]),
    ],
    ids=["one frame", "nearly the rate", "twice the rate", "dropped frames", "cuts"],
)
def test_each_tick_shows_the_nearest_frame(times, rate, frames):
    assert steady_frames(times, rate).tolist() == frames


def test_a_rate_survives_rounded_times_and_dropped_frames():
    assert round(frame_rate(np.delete(np.arange(30) / 60, [7, 20]).round(3))) == 60


def test_convert_gives_what_writing_the_rows_would(topohand, tmp_path):
    write_results(ROWS, saved := tmp_path / "saved.jsonl")
    for suffix in ("jsonl", "csv", "bvh", "glb", "parquet"):
        assert topohand("convert", saved, "--out", tmp_path / f"a.{suffix}").status == 0
        write_results(ROWS, tmp_path / f"b.{suffix}")
        assert len({(tmp_path / f"{x}.{suffix}").read_bytes() for x in "ab"}) == 1


def test_a_hand_without_a_mesh_is_given_one(tmp_path):
    write_results([ROWS[1]], tmp_path / "a.obj")
    vertices = trimesh.load_mesh(tmp_path / "a.obj").vertices
    true = staging.hand(curl=0.9, turn=(0, np.pi / 2, 0)).meshes.vertices[0].numpy()
    assert np.linalg.norm(vertices[:, None] - true, axis=-1).min(1).mean() < 0.004


def test_bad_conversions_get_one_line_and_write_nothing(topohand, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_results(ROWS, "clip.npz")
    write_results([replace(x, time=None) for x in ROWS], "stills.jsonl")
    write_results([ROWS[2]], "empty.jsonl")
    write_results(ROWS, "table.csv")
    (tmp_path / "cut.jsonl").write_bytes((tmp_path / "stills.jsonl").read_bytes()[:-9])
    (tmp_path / "labels.csv").write_text("frame,x\n0,1\n")
    before = set(tmp_path.iterdir())
    for results, out, words in [
        ("clip.npz", "clip.npz", "is the input"),
        ("clip.npz", "a.xlsx", ".csv"),
        ("clip.npz", "a.obj", "one frame"),
        ("clip.npz", "labels.csv", "other data"),
        ("stills.jsonl", "a.bvh", "--fps"),
        ("empty.jsonl", "a.bvh", "no hand"),
        ("table.csv", "a.npz", "read back"),
        ("cut.jsonl", "a.npz", "line 5"),
        ("gone.jsonl", "a.npz", "No such file"),
    ]:
        topohand("convert", results, "--out", out).assert_refused(words)
    assert set(tmp_path.iterdir()) == before
    assert len(list(read_results("clip.npz"))) == len(ROWS)
