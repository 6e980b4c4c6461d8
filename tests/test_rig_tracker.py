"""Rigs from end to end, on rendered hands."""

import pickle
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.containers import write_video
from tests.support.rerun_files import logged
from tests.support.rigs import LENS, camera_at, crossing_hands, seen
from tests.support.staging import gap_mm, hand, millimetres, photo
from topohand import InputError, RigTracker, Source, read_results
from topohand.camera.rig_files import RigCamera, write_rig
from topohand.io.sources.rig import find_rigs
from topohand.runtime import ray_check
from topohand.runtime.search import color

CAMERAS = [camera_at(0), camera_at(40, 10), camera_at(-35, 15)]
CHILD = hand((0, 0.06, 0.6), scale=0.7)
"""Taken for an adult's, as one camera would, it is 0.2 m too far away."""
BLOCKED = np.full((240, 320, 3), 30, np.uint8)


@cache
def photos():
    return [seen(photo, [CHILD], camera) for camera in CAMERAS]


def write_views(folder, views):
    for name, images in zip("abc", views, strict=False):
        (folder / name).mkdir(parents=True)
        for index, image in enumerate(images):
            cv2.imwrite(str(folder / name / f"{index}.png"), np.atleast_3d(image)[..., ::-1])
    return folder


def rig_file(folder, cameras, offsets=(0, 0, 0)):
    rig = dict(zip("abc", map(RigCamera, cameras, offsets), strict=False))
    write_rig(folder / "rig.json", rig)
    return folder / "rig.json"


def test_two_photos_measure_a_hand_of_any_size():
    (found,) = pickle.loads(pickle.dumps(RigTracker(CAMERAS[:2]))).detect(photos()[:2])
    assert (found.side, found.distance_from) == ("right", "views")
    assert gap_mm(found.joints, CHILD.joints) < 15
    for pixels, camera in zip(found.views, CAMERAS[:2], strict=True):
        in_camera = np.c_[found.joints, np.ones(21)] @ np.linalg.inv(camera.world_from_camera).T
        assert pixels == pytest.approx(LENS.project(in_camera[:, :3]))
    assert found.pixels == pytest.approx(found.views[0])


def test_colour_and_depth_of_different_sizes_are_fused():
    small = CAMERAS[1].resized((320, 240), (256, 192))
    depth = seen(millimetres, [CHILD], small)
    (found,) = RigTracker([CAMERAS[0], small]).detect([photos()[0], None], [None, depth])
    assert found.distance_from == "views"
    assert gap_mm(found.joints, CHILD.joints) < 15


def test_one_view_goes_on_at_the_measured_size_and_aims_the_others(monkeypatch):
    tracker = RigTracker(CAMERAS, max_hands=1)
    for _ in range(6):
        tracker.track(photos())
    for _ in range(6):
        (alone,) = tracker.track([None, photos()[1], BLOCKED])
    assert (alone.id, alone.distance_from) == (0, "size")
    assert gap_mm(alone.joints, CHILD.joints) < 50

    monkeypatch.setattr(color, "propose_in_color", lambda *_: iter(()))
    (again,) = tracker.track(photos())
    assert (again.id, again.distance_from) == (0, "views")


def test_a_second_view_joins_a_hand_that_the_first_had_misplaced():
    tracker = RigTracker(CAMERAS[:2])
    tracker.track([photos()[0], BLOCKED])
    frames = [tracker.track(photos()[:2]) for _ in range(12)]
    assert [[x.id for x in hands] for hands in frames] == [[0]] * 12
    assert gap_mm(frames[-1][0].joints, CHILD.joints) < 15


def test_crossing_hands_hold_with_one_camera_blocked_and_one_late(tmp_path):
    truths = [crossing_hands(share) for share in np.linspace(0, 1, 16)]
    first, blocked, late = ([seen(millimetres, x, camera) for x in truths] for camera in CAMERAS)
    blocked[3:6] = [0 * first[0]] * 3
    write_views(tmp_path, [first, blocked, late[7:]])
    tracker = RigTracker(rig_file(tmp_path, CAMERAS, (0, 0, 7 / 30)))

    rows = list(tracker.predict(Source(tmp_path, fps=30)))

    gaps, names = [], set()
    for row, (right, left) in zip(rows, truths, strict=True):
        assert len(row.hands) == 2
        names |= {(x.id, x.side) for x in row.hands}
        gaps += [gap_mm(x.joints, (left if x.side == "left" else right).joints) for x in row.hands]
    assert len(names) == 2
    assert np.mean(gaps) < 10


def test_videos_of_different_rates_give_every_output(topohand, tmp_path):
    (views := tmp_path / "views").mkdir()
    write_video(views / "a.mp4", [photos()[0]] * 5)
    write_video(views / "b.mp4", [photos()[1]] * 3, times=[0, 1 / 15, 2 / 15])
    given = views, "--rig", "--camera", rig_file(tmp_path, CAMERAS[:2]), "--mesh", "--objects"

    rows = topohand("predict", *given, "--overlay", tmp_path / "drawn").rows
    assert [(x["source"], x["hands"][0]["distance_from"]) for x in rows] == [("a.mp4", "views")] * 5
    tiles = np.hsplit(cv2.imread(str(tmp_path / "drawn" / "000004.png")), 2)
    for tile, pixels in zip(tiles, rows[4]["hands"][0]["views"], strict=True):
        x, y = np.round(2 * np.array(pixels[10]) + 0.5).astype(int)
        around = tile[y - 3 : y + 4, x - 3 : x + 4].astype(int)
        assert (around[..., 1] - around[..., 2]).max() > 50, "the middle finger is drawn in green"
    for file in (tmp_path / "hands.npz", tmp_path / "hands.parquet"):
        assert topohand("predict", *given, "--out", file).status == 0
        (last,) = list(read_results(file))[4].hands
        assert last.views == pytest.approx(np.array(rows[4]["hands"][0]["views"]), abs=1e-3)
    saved = file, "--recording", *given
    assert topohand("view", *saved, "--out", tmp_path / "hands.rrd").status == 0
    shown = logged(tmp_path / "hands.rrd")
    for name, camera in zip("ab", CAMERAS, strict=False):
        place = shown[f"/world/camera/{name}", "Transform3D:translation"][0]
        assert np.ravel(place) == pytest.approx(camera.world_from_camera[:3, 3], abs=1e-6)
        assert len(shown[f"/world/camera/{name}/picture/color", "EncodedImage:blob"]) == 5
    assert len(shown["/world/hands/0/mesh", "Mesh3D:vertex_positions"]) == 5


def test_the_whole_rig_moves_with_its_first_camera():
    pose = camera_at(70, 20).world_from_camera
    (still,), (moved,) = (
        RigTracker(CAMERAS[:2]).track(photos()[:2], world_from_camera=x) for x in (None, pose)
    )
    assert gap_mm(moved.joints, still.joints @ pose[:3, :3].T + pose[:3, 3]) < 1


def tilted(camera):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("x", 6, degrees=True).as_matrix()
    return replace(camera, world_from_camera=camera.world_from_camera @ turn)


@pytest.mark.parametrize(
    ("cameras", "words"),
    [
        ([CAMERAS[0], tilted(CAMERAS[1]), CAMERAS[2]], "camera b disagrees"),
        ([RigCamera(x).scaled(10).camera for x in CAMERAS[:2]], "cameras a and b disagree"),
    ],
)
def test_a_rig_whose_rays_do_not_meet_gives_no_row(topohand, tmp_path, cameras, words):
    views = write_views(tmp_path / "views", [[x] * 3 for x in photos()[: len(cameras)]])
    file = rig_file(tmp_path, cameras)
    outcome = topohand("predict", views, "--rig", "--fps", 30, "--camera", file)
    outcome.assert_refused(views, words, "topohand calibrate")
    assert not outcome.out


def test_a_camera_that_is_moved_later_is_named(monkeypatch):
    for name, value in (
        ("FRAMES_TRUSTED", 4),
        ("FRAMES_BETWEEN", 1),
        ("FAILURES_AFTER_PASSING", 2),
    ):
        monkeypatch.setattr(ray_check, f"_{name}", value)
    tracker, moved = RigTracker(CAMERAS), [*photos()[:2], np.roll(photos()[2], 40, axis=0)]
    for images in (photos(), photos(), photos(), moved, moved):
        tracker.track(images)
    with pytest.raises(InputError, match="camera 2 disagrees"):
        tracker.track(moved)


def test_each_take_in_a_folder_is_an_episode(topohand, tmp_path):
    for take in ("first", "second"):
        write_views(tmp_path / "takes" / take, [[x] * 3 for x in photos()[:2]])
    options = "--rig", "--fps", 30, "--camera", rig_file(tmp_path, CAMERAS[:2]), "--workers", 1
    dataset = "--out", tmp_path / "dataset", "--format", "lerobot"
    assert "2 finished" in topohand("predict", tmp_path / "takes", *options, *dataset).err
    rows = read_results(tmp_path / "dataset" / "results" / "second.parquet")
    assert [[x.distance_from for x in row.hands] for row in rows] == [["views"]] * 3
    one = tmp_path / "takes" / "first"
    assert find_rigs(one, [one / "a", one / "b"]) == [one]


def test_what_is_no_rig_is_refused(topohand, tmp_path):
    views = write_views(tmp_path / "views", [[BLOCKED], [BLOCKED]])
    apart = rig_file(tmp_path, CAMERAS[:2], (0, 60))
    for options, words in (
        ((), "no world_from_camera for camera b"),
        (("--camera", apart, "--fps", 30), "no frame of b"),
        (("--depth", views), "--depth is for one camera"),
    ):
        topohand("predict", views, "--rig", *options).assert_refused(words)
    with pytest.raises(InputError, match="list of 2 images"):
        RigTracker(CAMERAS[:2]).track(BLOCKED)
    with pytest.raises(InputError, match="two or more"):
        RigTracker(CAMERAS[0])
