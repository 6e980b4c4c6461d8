"""Results files: what goes in comes out, also for other programs and after a kill."""

import json
import lzma
import os
import signal
import subprocess
import sys
import time
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pygltflib
import pytest
from scipy.spatial.transform import Rotation

from tests.support import staging
from tests.support.rerun_files import logged
from topohand import HandTracker, HeldObject, InputError, Row, read_results, write_results
from topohand.geometry.box import box_corners
from topohand.images.frame import Frame
from topohand.io.results.schema import ROW, Record
from topohand.viewer import viewing

CAMERA = ("--camera", "500,500,319.5,239.5")
_MOVED = np.array([[0, -1, 0, 0.123456789], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]])
CAMERAS = [
    None,
    staging.CAMERA,
    replace(
        staging.RIG, distortion=(0.1, 0, 1e-8), depth_scale=1 / 30000, world_from_camera=_MOVED
    ),
    replace(staging.CAMERA, width=None, height=None, fisheye=True, distortion=(0.01,)),
    replace(staging.CAMERA, mirrored=True),
]
RELEASED = Path(__file__).parent / "released"
"""Three rendered frames with `--mesh --objects`, written before rows had a calibration."""


@pytest.fixture(scope="module")
def rows():
    """A right hand that closes and takes a box, a left one that leaves, and an empty frame."""
    tracker, made = HandTracker(staging.CAMERA, mesh=True), []
    for index in range(5):
        right = staging.hand((0.12, 0.08, 0.6), curl=0.2 + 0.15 * index, turn=(0, 0.1 * index, 0))
        things = [right, staging.hand((-0.15, 0.08, 0.6), left=True)][: [2, 2, 0, 1, 1][index]]
        hands = tracker.track(depth=staging.millimetres(*things))
        if index >= 3:
            pose, size = np.eye(4), np.array([0.03, 0.05, 0.08])
            pose[:3] = np.c_[Rotation.from_rotvec([index, 1, 0]).as_matrix(), [0.1, 0, 0.5]]
            corners = box_corners(pose[:3, 3], pose[:3, :3] * size / 2)
            name = "=cup" if index == 4 else None
            held = HeldObject(corners, staging.CAMERA.project(corners), pose, size, 0.9, name, 0)
            added = {"side_score": 0.8, "distance_from": "size", "pose_uncertainty": np.ones(21)}
            hands = [replace(hands[0], held_object=held, filled=index == 4, **added)]
        made.append(
            Row(index, "é" * (index + 1), 1.7e9 + index / 30, "given", hands, CAMERAS[index])
        )
    assert [len(row.hands) for row in made] == [2, 2, 0, 1, 1]
    return made


def write(path, rows):
    write_results(rows, path, objects=True)
    return path


def assert_same(found, expected):
    if is_dataclass(expected):
        assert type(found) is type(expected)
        for field in fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert (found.dtype.kind, found.shape) == (expected.dtype.kind, expected.shape)
        assert np.allclose(found, expected, rtol=1e-6, atol=1e-6)
    elif isinstance(expected, float):
        assert abs(found - expected) <= 1e-6
    else:
        assert found == expected


@pytest.mark.parametrize("suffix", ["jsonl", "NPZ", "parquet"])
def test_every_format_reads_back(tmp_path, rows, suffix):
    still = [Row(0, "a.png", None, "guessed", [])]
    for expected in (rows, still):
        assert_same(list(read_results(write(tmp_path / f"a.{suffix}", expected))), expected)
    assert len(list(tmp_path.iterdir())) == 1


def test_the_schema_has_every_field_of_every_record():
    records = [ROW]
    for record in records:
        if record is not ROW.fields["calibration"].fields["depth_camera"]:
            assert record.fields.keys() == {field.name for field in fields(record.kind)}
        members = (getattr(member, "each", member) for member in record.fields.values())
        records += [member for member in members if isinstance(member, Record)]
    assert len(records) == 6


def assert_holds(record, stored):
    """Against what a JSON parser alone makes of the row."""
    for name, value in stored.items():
        found = getattr(record, name)
        if isinstance(value, dict):
            assert_holds(found, value)
        elif isinstance(value, list | float):
            assert np.array(found) == pytest.approx(np.array(value), rel=1e-6, abs=1e-6)
        else:
            assert found == value


@pytest.mark.parametrize("suffix", ["jsonl", "npz", "parquet"])
def test_released_results_open_whole(tmp_path, suffix):
    (tmp_path / "hands.jsonl").write_bytes(
        lzma.decompress((RELEASED / "hands.jsonl.xz").read_bytes())
    )
    stored = [*map(json.loads, (tmp_path / "hands.jsonl").read_text().splitlines())]
    found = list(read_results((tmp_path if suffix == "jsonl" else RELEASED) / f"hands.{suffix}"))
    assert [[bool(x.held_object) for x in row.hands] for row in found] == [[], [False], [True]]
    for row, values in zip(found, stored, strict=True):
        for hand, its_values in zip(row.hands, values.pop("hands"), strict=True):
            assert_holds(hand, its_values)
            assert hand.mesh.faces.shape == (3220, 3)
            assert (hand.side_score, hand.distance_from, hand.pose_uncertainty) == (None,) * 3
            assert hand.filled is False
        assert values.pop("format_version") == 1
        assert_holds(row, values | {"calibration": None})
    assert found[2].hands[0].held_object.id is None
    assert_same(list(read_results(write(tmp_path / f"again.{suffix}", found))), found)


def test_a_field_of_a_later_release_is_passed_over(tmp_path, rows):
    row = json.loads(write(tmp_path / "a.jsonl", rows[:1]).read_text())
    row["hands"][0]["gesture"] = "wave"
    (tmp_path / "a.jsonl").write_text(json.dumps(row | {"room": 3}))
    assert_same(list(read_results(tmp_path / "a.jsonl")), rows[:1])


@pytest.mark.parametrize("edit", [{"side": "Left"}, {"joints": None}, {"joints": [[0, 0, 1]] * 20}])
def test_a_hand_that_was_edited_into_nonsense_is_refused(tmp_path, rows, edit):
    row = json.loads(write(path := tmp_path / "a.jsonl", rows[:1]).read_text())
    path.write_text(json.dumps(row | {"hands": [row["hands"][0] | edit]}))
    with pytest.raises(InputError, match=r"a\.jsonl: "):
        list(read_results(path))


def test_an_npz_refuses_frames_that_it_could_not_tell_apart_and_keeps_the_rows(tmp_path, rows):
    with pytest.raises(InputError, match=r"a\.npz: frame 0 follows 4"):
        write(tmp_path / "a.npz", rows * 2)
    assert len(list(read_results(tmp_path / "a.npz.jsonl.partial"))) == 10


def test_an_unfinished_file_can_be_finished_under_its_own_name(tmp_path, rows):
    partial = write(tmp_path / "a.jsonl", rows).rename(tmp_path / "a.jsonl.partial")
    assert_same(list(read_results(write(tmp_path / "a.jsonl", read_results(partial)))), rows)


def test_the_tables_need_no_topohand(tmp_path, rows):
    with np.load(write(tmp_path / "a.npz", rows)) as arrays:
        assert (arrays["format_version"], arrays["hand_frame"].tolist()) == (1, [0, 0, 1, 1, 3, 4])
        assert arrays["joints"][4] == pytest.approx(rows[3].hands[0].joints, abs=1e-6)
        assert np.isnan(arrays["held_object.score"]).tolist() == [True] * 4 + [False] * 2
    table = pq.read_table(write(tmp_path / "a.parquet", rows))
    assert table["time"].to_pylist() == [row.time for row in rows]
    assert table["hands"][4][0]["held_object"]["name"].as_py() == "=cup"


def test_rows_without_a_version_open_and_newer_ones_are_refused(tmp_path):
    row = {"frame": 0, "source": "a.png", "time": None, "camera": "given", "hands": []}
    (path := tmp_path / "a.jsonl").write_text(json.dumps(row) + "\n\n", "utf-16", newline="\r\n")
    assert list(read_results(path)) == [Row(**row)]
    path.write_text(json.dumps(row | {"format_version": 2}))
    with pytest.raises(InputError, match=r"a\.jsonl: .*newer"):
        list(read_results(path))


def test_only_a_partial_file_may_end_in_half_a_row(tmp_path, rows):
    path = write(tmp_path / "a.jsonl", rows)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="line 5 is truncated"):
        list(read_results(path))
    assert len(list(read_results(path.rename(tmp_path / "a.jsonl.partial")))) == 4


@pytest.mark.parametrize(("how", "suffix"), [(signal.SIGINT, "npz"), (signal.SIGKILL, "jsonl")])
def test_an_interrupted_run_keeps_its_rows_and_does_not_pass_for_finished(tmp_path, how, suffix):
    np.save(first := tmp_path / "0.npy", staging.millimetres(staging.hand()))
    for index in range(1, 3000):
        (tmp_path / f"{index}.npy").hardlink_to(first)
    out = tmp_path / "out" / f"a.{suffix}"
    command = [sys.executable, "-m", "topohand", "predict", tmp_path, *CAMERA, "--out", out]
    # A shell's background job, as the tests may be, hands on its deafness to Ctrl-C.
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while sum(path.stat().st_size for path in out.parent.glob("*")) < 10_000:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(how)
        assert process.stderr.read() == b""
    (partial,) = out.parent.glob("[!.]*")
    kept = list(read_results(partial))
    assert (partial.suffix, process.returncode != 0) == (".partial", True)
    assert [row.frame for row in kept] == list(range(max(len(kept), 3)))
    write_results(kept, out)
    assert list(out.parent.iterdir()) == [out]


def played(gltf, seconds):
    """Each mesh's vertices at a keyframe's time, by glTF's own rules; hidden ones are left out."""

    def values(index):
        accessor = gltf.accessors[index]
        view, dtype = gltf.bufferViews[accessor.bufferView], {5126: "f4", 5123: "u2"}
        data = gltf.binary_blob()[view.byteOffset :][: view.byteLength]
        return np.frombuffer(data, dtype[accessor.componentType]).reshape(accessor.count, -1)

    parts = [{"translation": 0, "rotation": [0, 0, 0, 1], "scale": 1} for _ in gltf.nodes]
    (animation,) = gltf.animations
    for channel in animation.channels:
        sampler = animation.samplers[channel.sampler]
        key = max(np.searchsorted(values(sampler.input)[:, 0], seconds + 1e-4) - 1, 0)
        parts[channel.target.node][channel.target.path] = values(sampler.output)[key].astype(float)
    parents = {child: index for index, node in enumerate(gltf.nodes) for child in node.children}

    def matrix(node):
        own = np.eye(4)
        own[:3, :3] = Rotation.from_quat(parts[node]["rotation"]).as_matrix() * parts[node]["scale"]
        own[:3, 3] = parts[node]["translation"]
        return matrix(parents[node]) @ own if node in parents else own

    shown = {}
    for index, node in enumerate(gltf.nodes):
        if node.mesh is None:
            continue
        attributes, moves = gltf.meshes[node.mesh].primitives[0].attributes, matrix(index)
        if node.skin is not None:
            skin = gltf.skins[node.skin]
            unbind = values(skin.inverseBindMatrices).reshape(-1, 4, 4).mT
            bones = (np.array([matrix(x) for x in skin.joints]) @ unbind)[
                values(attributes.JOINTS_0)
            ]
            moves = (values(attributes.WEIGHTS_0)[..., None, None] * bones).sum(1)
        rest = values(attributes.POSITION)
        if (points := (moves @ np.c_[rest, np.ones(len(rest))][..., None])[:, :3, 0]).any():
            shown[node.name] = points
    return shown


def test_an_animated_glb_plays_the_meshes_and_boxes(tmp_path, rows):
    gltf = pygltflib.GLTF2().load(write(tmp_path / "a.glb", rows))
    for index, row in enumerate(rows):
        expected = {f"{x.side}_hand_{x.id}": x.mesh.vertices for x in row.hands}
        for hand in filter(lambda hand: hand.held_object, row.hands):
            expected[f"held_object_{hand.id}_box"] = hand.held_object.corners
        shown = played(gltf, index / 30)
        assert shown.keys() == expected.keys()
        assert all(staging.gap_mm(shown[name], expected[name]) < 1.5 for name in shown)


def test_rerun_gets_everything_on_one_timeline(tmp_path, rows):
    color = np.full((480, 640, 3), 90, np.uint8)
    with viewing(tmp_path / "a.rrd") as viewer:
        for row in rows:
            viewer.show(Frame.checked(color, np.full((480, 640), 0.7), staging.CAMERA), row)
    found, (last,) = logged(tmp_path / "a.rrd"), rows[4].hands
    hand = f"/world/hands/{last.id}"
    assert len(found["/world/camera/picture/color", "EncodedImage:blob"]) == 5
    assert np.array(found["/world/points", "Points3D:positions"][4])[:, 2] == pytest.approx(0.7)
    assert found[f"{hand}/skeleton", "LineStrips3D:strips"][4][0][0] == pytest.approx(
        last.joints[0]
    )
    vertices = found[f"{hand}/mesh", "Mesh3D:vertex_positions"][4]
    assert np.allclose(vertices, last.mesh.vertices, atol=1e-6)
    assert found[f"{hand}/object", "LineStrips3D:strips"].keys() == {3, 4}
    assert found[f"{hand}/skeleton", "Clear:is_recursive"].keys() == {2}


def test_a_window_opens_with_usage_statistics_off(monkeypatch):
    seen = []
    monkeypatch.setattr(os, "environ", {"DISPLAY": ":0"})
    monkeypatch.setattr("rerun.RecordingStream.spawn", lambda *_, **__: seen.extend(os.environ))
    with viewing(None):
        assert "CI" in seen


def test_view_saves_a_file(topohand, tmp_path):
    np.save(path := tmp_path / "a.npy", [staging.millimetres(staging.hand())] * 2)
    assert topohand("view", path, *CAMERA, "--fps", 30, "--out", tmp_path / "a.rrd").status == 0
    assert len(logged(tmp_path / "a.rrd")["/world/hands/0/mesh", "Mesh3D:vertex_positions"]) == 2
    topohand("view", path, *CAMERA, "--out", path).assert_refused("one of the inputs")


def test_view_shows_saved_results_alone_or_on_their_recording(topohand, tmp_path, rows):
    depth, out = np.full((480, 640), 700, np.uint16), tmp_path / "a.rrd"
    np.save(recording := tmp_path / "a.npy", [depth + index for index in range(5)])
    camera = replace(staging.CAMERA, world_from_camera=_MOVED)
    saved = [replace(row, source="a.npy", calibration=camera) for row in rows[3:]]
    saved, wrist = write(tmp_path / "a.npz", saved), rows[4].hands[0].joints[0]
    skeleton = f"/world/hands/{rows[4].hands[0].id}/skeleton", "LineStrips3D:strips"
    for results in (write(tmp_path / "old.jsonl", [replace(rows[4], calibration=None)]), saved):
        assert topohand("view", results, "--out", out).status == 0
        assert logged(out)[skeleton][4][0][0] == pytest.approx(wrist, abs=1e-6)
    assert topohand("view", saved, "--recording", recording, "--out", out).status == 0
    points = logged(out)["/world/points", "Points3D:positions"]
    assert {frame: x[0][2] for frame, x in points.items()} == pytest.approx({3: 2.703, 4: 2.704})
    other = recording.rename(tmp_path / "b.npy")
    topohand("view", saved, "--recording", other, "--out", out).assert_refused(other, "a.npy")
