import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.support import staging
from topohand import Camera
from topohand.geometry import (
    nearest_rotation,
    rotation_from_vector,
    rotvec_from_rotation,
    twist_and_swing,
    unit,
)
from topohand.geometry.skeleton import hand_centre, hand_heading
from topohand.hand import wrist_pose
from topohand.images.crop import Crop, CropRule
from topohand.images.depth import DepthImage
from topohand.synth.render.raster import Views, rasterise

RULE = CropRule(size=96, cube=0.3)
UP = np.array([0.0, -1, 0])


def vectors(limit):
    return st.tuples(*[st.floats(-limit, limit)] * 3).map(np.array)


@given(vectors(4))
def test_rotations_match_scipy(vector):
    expected = Rotation.from_rotvec(vector).as_matrix()
    assert rotation_from_vector(vector) == pytest.approx(expected, abs=1e-9)
    assert rotation_from_vector(torch.tensor(vector)).numpy() == pytest.approx(expected, abs=1e-9)
    again = Rotation.from_rotvec(rotvec_from_rotation(expected)).as_matrix()
    assert again == pytest.approx(expected, abs=1e-9)
    assert nearest_rotation(expected * [3, 2, -1]) == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 10**6), st.floats(-3, 3))
def test_a_twist_is_kept_under_another_swing(seed, angle):
    start, end, elsewhere = unit(np.random.default_rng(seed).normal(size=(3, 1, 3)))
    twist = Rotation.from_rotvec(angle * start)
    like, expected = (Rotation.align_vectors(x, start)[0] * twist for x in (elsewhere, end))
    turn = twist_and_swing(start, end, like.as_rotvec())
    assert turn == pytest.approx(expected.as_rotvec(), abs=1e-6)


def test_crop_units_worked_by_hand():
    points = np.array([[0, 0, 1], [0.15, 0, 1], [0, -0.075, 1], [0.0575, 0, 1.15]])
    plain, mirrored = (Crop.look_at(RULE, points[0], UP, np.array(flag)) for flag in (False, True))
    expected = np.array([[0, 0, 0], [1, 0, 0], [0, -0.5, 0], [1 / 3, 0, 1]])
    assert plain.encode(points) == pytest.approx(expected)
    assert mirrored.encode(points) == pytest.approx(expected * [-1, 1, 1])
    assert plain.focal == pytest.approx(320)


@given(vectors(0.4), vectors(0.1), st.floats(0, 6.3), st.booleans())
def test_crop_then_uncrop(place, offset, roll, mirrored):
    centre, heading = place + np.array([0, 0, 1]), np.array([np.cos(roll), np.sin(roll), 0])
    crop = Crop.look_at(RULE, centre, heading, np.array(mirrored))
    points = np.stack([centre + offset, centre + 0.05 * heading])
    assert crop.decode(crop.encode(points)) == pytest.approx(points)
    x, y, _ = crop.encode(points)[1]
    assert x == pytest.approx(0, abs=1e-9)
    assert y < 0


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
def test_a_turned_crop_recomputes_depth(convert):
    """Turned 45 degrees, a crop sees the wall z = 1 as depth sqrt(2) / (1 - x / f)."""
    camera = Camera(150, 200, 319.5, 239.5)
    crop = Crop.look_at(RULE, *map(convert, (np.array([1.0, 0, 1]), UP, np.array(False))))
    cut = np.asarray(crop.cut(DepthImage(convert(np.ones((480, 640), "f4")), 1.0, camera)))
    depth = 2**0.5 / (1 - (np.arange(96) - 47.5) / float(crop.focal))
    assert cut == pytest.approx(np.tile(((depth - 2**0.5) / 0.15).clip(-1, 1), (96, 1)), abs=1e-4)


@pytest.mark.parametrize("left", [False, True])
def test_cutting_a_frame_shows_what_training_renders(left):
    hand = staging.hand((0.2, 0.1, 0.6), left, turn=(0.3, 0.2, 1.0))
    joints = torch.tensor(hand.joints)[None]
    crop = Crop.look_at(RULE, hand_centre(joints), hand_heading(joints), torch.tensor([left]))
    views = Views(crop.crop_from_camera, crop.focal, torch.full((1, 2), 47.5), 96, 96)
    rendered = crop.encode_depth(rasterise([hand.meshes], views)[0])
    cut = crop.cut(DepthImage(torch.tensor(staging.metres(hand)), 1.0, staging.CAMERA))
    on_both = (cut < 1) & (rendered < 1)
    assert on_both.sum() > 0.93 * ((cut < 1) | (rendered < 1)).sum()
    assert (cut - rendered)[on_both].abs().median() * 150 < 0.3


@pytest.mark.parametrize("left", [False, True])
def test_wrist_pose_of_a_palm_shown_to_the_camera(left):
    joints = staging.hand((0.1, 0.2, 0.6), left).joints.astype(float)
    pose = wrist_pose(joints, left)
    assert pose[:, 3] == pytest.approx([0.1, 0.2, 0.6, 1])
    assert pose[:3, 0] == pytest.approx([0, -1, 0], abs=0.1)
    assert pose[:3, 2] == pytest.approx([0, 0, 1], abs=0.1)
    assert np.linalg.det(pose) == pytest.approx(1)
