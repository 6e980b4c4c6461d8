"""One rig as every tool saves it. OpenCV's projection says where each camera must see a point."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from tests.support.camera_files import BENT, D, K
from topohand import InputError
from topohand.camera.rig_files import RigCamera, read_rig, write_rig

MATRIX = np.reshape(K, (3, 3))
TURNS = np.array([[0, 0, 0], [0.1, 0.8, -0.05], [-0.3, -0.7, 0.2]])
SHIFTS = np.array([[0, 0, 0], [-0.45, 0.05, 0.2], [0.4, -0.1, 0.25]])
POINTS = np.random.default_rng(0).uniform([-0.1, -0.1, 0.5], [0.1, 0.1, 0.7], (12, 3))


def seen(index, points=POINTS):
    return cv2.projectPoints(points, TURNS[index], SHIFTS[index], MATRIX, np.array(D))[0][:, 0]


def assert_projects(rig, distortion=D):
    for index, view in enumerate(rig.values()):
        assert view.camera == replace(BENT, distortion=distortion)
        camera = replace(view.camera, distortion=D)
        assert camera.project(camera.from_world(POINTS)) == pytest.approx(seen(index), abs=0.05)


def anipose(per_metre=1000, metadata="adjusted = false"):
    cameras = [
        f'[cam_{index}]\nname = "{name}"\nsize = [ 640, 480,]\nmatrix = {MATRIX.tolist()}\n'
        f"distortions = {D}\nrotation = {TURNS[index].tolist()}\n"
        f"translation = {(SHIFTS[index] * per_metre).tolist()}\n"
        for index, name in enumerate("ABC")
    ]
    return "\n".join([*cameras, f"[metadata]\n{metadata}\n"])


def kalibr():
    poses = np.tile(np.eye(4), (3, 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = [cv2.Rodrigues(turn)[0] for turn in TURNS], SHIFTS
    lens = {"camera_model": "pinhole", "distortion_model": "radtan", "distortion_coeffs": D[:4]}
    lens |= {"intrinsics": [600.5, 601, 320, 241.5], "resolution": [640, 480], "cam_overlaps": [0]}
    chain = {f"cam{i}": lens | {"timeshift_cam_imu": 0.01 * (i + 1)} for i in range(3)}
    for i in (1, 2):
        chain[f"cam{i}"]["T_cn_cnm1"] = (poses[i] @ np.linalg.inv(poses[i - 1])).tolist()
    return chain


def storage(path, **entries):
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in entries.items():
        file.write(name, value)
    file.release()


@pytest.fixture(scope="module")
def stereo():
    """What cv2.stereoCalibrate itself gives, for a board measured in millimetres."""
    board = np.float32([[x, y, 0] for x in range(5) for y in range(4)]) * 30
    places = [board / 1000 @ cv2.Rodrigues(turn / 2)[0].T + [0, 0, 0.6] for turn in TURNS]
    pixels = [[np.float32(seen(index, x)) for x in places] for index in (0, 1)]
    lenses = [MATRIX, np.array([D])] * 2
    *_, rotation, translation, _, _ = cv2.stereoCalibrate([board] * 3, *pixels, *lenses, (640, 480))
    return lenses, {"R": rotation, "T": translation, "image_width": 640, "image_height": 480}


def read(tmp_path, text, *views, encoding="utf-8"):
    (path := tmp_path / "my rig").write_text(text, encoding, newline="\r\n")
    return read_rig(path, *views)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_anipose(tmp_path, encoding, caplog):
    rig = read(tmp_path, anipose(), encoding=encoding)
    assert [*rig] == ["A", "B", "C"]
    assert_projects(rig)
    assert "read in mm" in caplog.text


@pytest.mark.parametrize(
    ("per_metre", "metadata"),
    [
        (1, ""),
        (1000, "charuco_square_size = 39"),
        (1, "charuco_square_size = 0.039"),
        (100, 'unit = "cm"'),
        (25, "charuco_square_size = 1\nunit = 0.04"),
    ],
)
def test_the_unit_is_stated_or_evident(tmp_path, per_metre, metadata):
    assert_projects(read(tmp_path, anipose(per_metre, metadata)))


def test_kalibrs_chain_and_clocks(tmp_path):
    rig = read(tmp_path, yaml.dump(kalibr()))
    assert_projects(rig, D[:4])
    assert [view.time_offset for view in rig.values()] == pytest.approx([0, 0.01, 0.02])


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json", ".npz"])
@pytest.mark.parametrize(
    "names",
    [
        "M1 D1 M2 D2",
        "cameraMatrix1 distCoeffs1 cameraMatrix2 distCoeffs2",
        "K_left D_left K_right D_right",
        "left_camera_matrix left_dist right_camera_matrix right_dist",
        "mtxL distL mtxR distR",
        "K0 D0 K1 D1",
    ],
)
def test_opencvs_pair(tmp_path, stereo, names, suffix):
    entries = dict(zip(names.split(), stereo[0], strict=True)) | stereo[1]
    (np.savez if suffix == ".npz" else storage)(tmp_path / f"pair{suffix}", **entries)
    assert_projects(read_rig(tmp_path / f"pair{suffix}"))


@pytest.mark.parametrize("name", ["intrinsics.yml", "extrinsics.yml"])
def test_the_two_files_of_opencvs_sample(tmp_path, stereo, name):
    lenses, pose = stereo
    rectified = cv2.stereoRectify(*lenses, (640, 480), pose["R"], pose["T"])
    rectified = dict(zip(["R1", "R2", "P1", "P2", "Q"], rectified, strict=False))
    storage(tmp_path / "intrinsics.yml", M1=lenses[0], D1=lenses[1], M2=lenses[2], D2=lenses[3])
    storage(tmp_path / "extrinsics.yml", **pose, **rectified)
    assert_projects(read_rig(tmp_path / name))


def test_a_pair_with_four_coefficients_must_name_its_lens(tmp_path, stereo):
    entries = {"K1": MATRIX, "K2": MATRIX, "D1": np.array(D[:4]), "D2": np.array(D[:4])} | stereo[1]
    np.savez(path := tmp_path / "pair.npz", **entries)
    with pytest.raises(InputError, match="fisheye, of true or false"):
        read_rig(path)
    np.savez(path, **entries, fisheye=True)
    assert all(view.camera.fisheye for view in read_rig(path).values())


def test_ours_keeps_everything(tmp_path):
    rig = read(tmp_path, anipose())
    sensor = {"depth_camera": BENT, "color_from_depth": rig["B"].pose, "depth_scale": 0.0001}
    rig["B"] = RigCamera(replace(rig["B"].camera, **sensor), time_offset=-0.25)
    write_rig(tmp_path / "rig.json", dict(reversed(rig.items())))
    again = read_rig(tmp_path / "rig.json")
    assert [*again.items()] == [*rig.items()]
    assert all(np.array_equal(again[name].pose, rig[name].pose) for name in rig)
    assert np.array_equal(again["B"].camera.color_from_depth, rig["B"].pose)


@pytest.mark.parametrize(
    ("views", "expected"),
    [("C A", "CA"), ("take-camB take-camA", "BA"), ("front side top", "ABC")],
)
def test_views_find_their_cameras(tmp_path, views, expected):
    whole, found = read(tmp_path, anipose()), read(tmp_path, anipose(), views.split())
    assert [*found] == views.split()
    for view, name in zip(found.values(), expected, strict=True):
        assert np.array_equal(view.pose, whole[name].pose)


@pytest.mark.parametrize("views", ["front side", "B C D"])
def test_views_of_other_names_are_refused(tmp_path, views):
    with pytest.raises(InputError, match="name each recording after its camera"):
        read(tmp_path, anipose(), views.split())


FAULTS = {
    "apart, which suits several; add an entry named unit": anipose(100),
    "square is 1, which suits several": anipose(1, "charuco_square_size = 1"),
    "unit must be": anipose(1, 'unit = "ell"'),
    "A and B are in one place": anipose(0),
    "cam_1: another is also named A": anipose().replace('"B"', '"A"'),
    "cam_0: the rotation must be 3 or 9": anipose().replace("rotation", "turn"),
    "cannot be parsed": anipose()[:300],
    "no cam1": yaml.dump({name: x for name, x in kalibr().items() if name != "cam1"}),
    "T_cn_cnm1 must be 16": yaml.dump(kalibr()).replace("T_cn", "T"),
    "fewer than two cameras": yaml.dump({"cam0": kalibr()["cam0"]}),
    "lens model 'omni'": yaml.dump(kalibr()).replace("pinhole", "omni"),
    "camera a: has no world_from_camera": json.dumps({"cameras": {"a": {"K": K}}}),
    "not a rig": json.dumps({"K": K}),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faults_are_named(tmp_path, cause):
    with pytest.raises(InputError, match=f"my rig: .*{cause}"):
        read(tmp_path, FAULTS[cause])
