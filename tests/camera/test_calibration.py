"""One camera as every tool saves it; lenses; and depth that is not registered."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support import staging
from tests.support.camera_files import BARE, BENT, FILES, SIZE, SIZED, D, K
from topohand import Camera, HandTracker, InputError

TRUTH = staging.hand((0.22, 0.16, 0.55))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", FILES)
def test_every_format_as_people_save_it(tmp_path, name, encoding):
    text, expected = FILES[name]
    (path := tmp_path / f"ma caméra {name}").write_text(text, encoding, newline="\r\n")
    assert Camera.load(path) == expected


def load(tmp_path, content):
    (tmp_path / "camera").write_text(content if isinstance(content, str) else json.dumps(content))
    return Camera.load(tmp_path / "camera")


def test_open3ds_extrinsic_goes_by_columns_from_the_world(tmp_path):
    intrinsic = SIZE | {"intrinsic_matrix": np.reshape(K, (3, 3)).T.ravel().tolist()}
    extrinsic = [0, 1, 0, 0, -1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 1]
    content = {"class_name": "PinholeCameraParameters", "intrinsic": intrinsic}
    camera = load(tmp_path, content | {"extrinsic": extrinsic})
    assert camera == SIZED
    assert camera.to_world(np.array([[0.0, 1, 2]]))[0] == pytest.approx([1, 0, 0])


FOUR = "fx: 600.5\nfy: 601\ncx: 320\ncy: 241.5\n"
FISHEYE, TERMS = replace(BARE, distortion=D[:4], fisheye=True), ("k1", "k2", "p1", "p2", "k3")
FROM_ONE = [[600.5, 0, 0], [0, 601, 0], [321, 242.5, 1]]
MATLAB = {
    "RadialDistortion": [*D[:2], D[4]],
    "TangentialDistortion": D[2:4],
    "ImageSize": [480, 640],
}
KALIBR = {
    "intrinsics": [600.5, 601, 320, 241.5],
    "resolution": [640, 480],
    "camera_model": "pinhole",
}
WHOLE_SENSOR = {"k": [1201, 0, 740, 0, 1202, 503, 0, 0, 1], "width": 1600, "height": 1200}
REGION = {"x_offset": 100, "y_offset": 20, "width": 1280, "height": 960}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        *((f"{FOUR}fisheye: {x}\ndistortion: {D[:4]}", FISHEYE) for x in ("True", "yes", "ON", 1)),
        (f"{FOUR}camera_model: OPENCV_FISHEYE\nk1: -0.2\nk2: 0.05\nk3: 1e-5\nk4: -0.002", FISHEYE),
        ({"K": K, "fisheye_coeffs": D[:4]}, FISHEYE),
        ({"K": K, "distortion": {"model": "KannalaBrandt4", "coeffs": D[:4]}}, FISHEYE),
        (f"{FOUR}world_from_camera: null\ndistortion: ~\ndepth_scale:\nfisheye: No", BARE),
        ({"K": K, "distortion": None, "depth_camera": None, "fisheye": None}, BARE),
        ({"K": K, "quaternion": [0.5] * 4, "roi": [0, 0, 9, 9], "min_distance": 0.2}, BARE),
        ({"K": K, "per_view_errors": [0.2] * 5, "K_depth": K, "D_depth": D}, BARE),
        (SIZE | {"M1": K, "D1": [D]}, BENT),
        (SIZE | {"K1": K, "D1": D, "P1": [0.5] * 12}, BENT),
        (SIZE | {"K": K, "camera_distortion": D, "model": "D435"}, BENT),
        (SIZE | {"K": K, "distCoeffs": str(D)}, BENT),
        (SIZE | {"K": K, "D": [*D, 0, 0, 0]} | dict(zip(TERMS, D, strict=True)), BENT),
        (SIZE | {"K": K, "lens": dict(zip(TERMS, D, strict=True))}, BENT),
        (MATLAB | {"IntrinsicMatrix": FROM_ONE}, BENT),
        (MATLAB | {"K": np.transpose(FROM_ONE).tolist()}, BENT),
        (MATLAB | {"FocalLength": [600.5, 601], "PrincipalPoint": [321, 242.5], "Skew": 0}, BENT),
        ({"cam0": KALIBR | {"distortion_model": "radtan", "distortion_coeffs": D}}, BENT),
        (WHOLE_SENSOR | {"d": D, "binning_x": 2, "binning_y": 2, "roi": REGION}, BENT),
    ],
)
def test_a_calibration_is_read_whole(tmp_path, content, expected):
    assert load(tmp_path, content) == expected


@pytest.mark.parametrize(("stated", "metres"), [(0.00025, 0.00025), (4000, 0.00025), (0.1, 1e-4)])
def test_a_files_depth_scale_in_each_tools_sense(tmp_path, stated, metres):
    assert load(tmp_path, {"K": K, "depth_scale": stated}).depth_scale == pytest.approx(metres)


def test_a_cameras_depth_scale_is_for_integers():
    tracker, depth = (
        HandTracker(replace(staging.CAMERA, depth_scale=0.00025)),
        staging.metres(TRUTH),
    )
    clean = staging.clean_hand(depth=depth)
    for values in (depth, (4000 * depth).round().astype(np.uint16)):
        assert staging.gap_mm(tracker.detect(depth=values)[0].joints, clean.joints) < 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"M1": K, "M2": K}, "several cameras"),
        ({"K": [0] * 9}, "all zeros"),
        ({"K": K, "D": [0.1] * 12}, "12 coefficients"),
        ({"K": K, "D": ["a", 1]}, "list of numbers"),
        ({"K": K, "D": [0.9], "distortion_model": "fov"}, "lens model"),
        ({"K": K, "D": D, "distortion_model": "mine"}, "lens model 'mine'"),
        ({"K": K, "D": D, "distortion_model": "none"}, "lens model 'none'"),
        (KALIBR | {"camera_model": "omni"}, "lens model 'omni'"),
        ({"cam0": KALIBR, "cam1": KALIBR}, "several cameras"),
        ({"K": K, "D1": D, "D2": D[::-1]}, "several distortions"),
        ({"K": K, "D": D, "k1": 0.3}, "several distortions"),
        ({"K": K, "kappa": D}, "kappa may be"),
        ({"K": K, "k": D}, "may be the lens"),
        ({"K": K, "k1": 0.1, "s1": 0.01}, "terms s1"),
        ({"K": K, "k1": 0.1, "p1": 0.01, "fisheye": True}, "terms p1"),
        ({"K": K, "k1": "0,1"}, "list of numbers"),
        ({"K": K, "fisheye": "maybe"}, "true or false"),
        ({"K": K, "skew": 30}, "skew"),
        ({"K": K, "depth_camera": {"K": K}}, "go together"),
        ("<a><b></a>", "cannot be parsed"),
        ("a: [", "cannot be parsed"),
        ("K: !!python/object/apply:os.getcwd []", "camera matrix must be"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
            + "fx: *a30\nfy: 1\ncx: 1\ncy: 1",
            "fx must be a number",
        ),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"camera: .*{cause}"):
        load(tmp_path, content)


LENSES = {
    "barrel": replace(staging.CAMERA, distortion=(-0.33, 0.1, 0.002, -0.001)),
    "rational": replace(staging.CAMERA, distortion=(0.5, -2.6, 7e-4, -1e-4, 1.5, 0.4, -2.4, 1.45)),
    "fisheye": replace(staging.CAMERA, distortion=(-0.05, 0.02, -0.01, 0.002), fisheye=True),
}


@pytest.mark.parametrize("name", LENSES)
def test_projection_agrees_with_opencv_and_lifting_undoes_it(name):
    camera, points = (
        LENSES[name],
        np.random.default_rng(0).uniform(-0.5, 0.5, (50, 3)) + np.eye(3)[2] * 1.5,
    )
    project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
    zero, distortion = np.zeros(3), np.array(camera.distortion)
    expected = project(points[None], zero, zero, camera.matrix(), distortion)[0].reshape(-1, 2)
    assert camera.project(points) == pytest.approx(expected, abs=1e-6)
    assert camera.unproject(np.c_[expected, points[:, 2]]) == pytest.approx(points, abs=1e-6)


def test_what_lies_far_outside_does_not_fold_back_into_the_image():
    points = np.c_[np.linspace(0, 5, 200), np.zeros(200), np.ones(200)]
    assert (np.diff(replace(SIZED, distortion=[-0.3]).project(points)[:, 0]) > 0).all()


def through(camera, image):
    """What a lens makes of a straight image, by OpenCV."""
    pixels = np.indices((480, 640), float)[::-1].reshape(2, -1).T[None].copy()
    undo = cv2.fisheye.undistortPoints if camera.fisheye else cv2.undistortPoints
    where = undo(pixels, camera.matrix(), np.array(camera.distortion), P=camera.matrix())
    return cv2.remap(image, where.reshape(480, 640, 2).astype("f4"), None, cv2.INTER_NEAREST)


@pytest.mark.parametrize("name", ["barrel", "fisheye"])
@pytest.mark.parametrize("kinds", [["depth"], ["color", "depth"]])
def test_a_hand_in_the_corner_of_a_bent_image(name, kinds):
    images = {"color": staging.photo(TRUTH), "depth": staging.millimetres(TRUTH)}
    (expected,) = HandTracker(staging.CAMERA).detect(**{x: images[x] for x in kinds})
    bent = {kind: through(LENSES[name], images[kind]) for kind in kinds}
    (found,), (naive,) = (HandTracker(x).detect(**bent) for x in (LENSES[name], staging.CAMERA))
    assert staging.gap_mm(found.joints, expected.joints) < 5
    assert staging.gap_mm(naive.joints, expected.joints) > 7
    assert found.pixels == pytest.approx(LENSES[name].project(found.joints))


def test_depth_from_a_sensor_beside_the_colour_and_a_world_frame(topohand, tmp_path):
    truth, world = staging.hand(), np.eye(4)
    world[:3] = np.c_[Rotation.from_rotvec([0.4, -1, 2]).as_matrix(), [1, 2, 3]]
    np.savetxt(tmp_path / "world.txt", world)
    described = {"K": staging.CAMERA.matrix().tolist(), **SIZE}
    described["depth_camera"] = {"K": staging.RIG.depth_camera.matrix().tolist()}
    described["color_from_depth"] = staging.RIG.color_from_depth.tolist()
    (tmp_path / "CAMERA.JSON").write_text(json.dumps(described))
    images = {"color": staging.photo(truth), "depth": staging.millimetres_beside(truth)}
    for name, image in images.items():
        (tmp_path / name).mkdir()
        Image.fromarray(image).save(tmp_path / name / "0.png")
    (row,) = topohand("predict", tmp_path, "--world-from-camera", tmp_path / "world.txt").rows
    (hand,) = row["hands"]
    registered = staging.clean_hand(images["color"], staging.millimetres(truth))
    assert staging.gap_mm(hand["joints"], registered.joints @ world[:3, :3].T + world[:3, 3]) < 3
    assert np.abs(hand["pixels"] - registered.pixels).mean() < 1
    topohand("predict", tmp_path, "--world-from-camera", tmp_path / "CAMERA.JSON").assert_refused(
        "CAMERA.JSON", "4 x 4"
    )
