"""`HandTracker.detect` with the shipped weights, on scenes whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

from tests.support.staging import CAMERA, box, gap_mm, hand, metres, millimetres
from topohand import Camera, HandTracker, InputError
from topohand.synth import labelled_frames
from topohand.train.rendered_scores import TEST_SETS

TRUTH = hand()
DEPTH = millimetres(TRUTH)


def only_hand(depth, camera=CAMERA, **options):
    (found,) = HandTracker(camera, **options).detect(depth=depth)
    return found


@pytest.fixture(scope="module")
def plain():
    return only_hand(DEPTH)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("turn", [(0, 0, 0), (0, 0, 2.5), (0, 3, 0), (0.7, 0.6, -1)])
def test_one_hand_gives_one_result_on_its_own_side(left, turn):
    truth = hand((0.0, 0.02, 0.7), left, turn=turn)
    found = only_hand(millimetres(truth))
    assert found.side == ("left" if left else "right")
    assert found.score > 0.8
    assert gap_mm(found.joints, truth.joints) < 8


@pytest.mark.parametrize("axis", range(3))
def test_the_wrist_moves_with_the_hand(plain, axis):
    step = 0.1 * np.eye(3)[axis]
    moved = only_hand(millimetres(hand(TRUTH.joints[0] + step)))
    assert gap_mm(moved.joints[0] - plain.joints[0], step) < 10


@pytest.mark.parametrize("distance", [0.3, 1.5])
def test_near_and_far_hands(distance):
    truth = hand((0.0, 0.08, distance))
    assert gap_mm(only_hand(millimetres(truth)).joints, truth.joints) < 10


@pytest.mark.parametrize("focal", [320, 600, 900])
def test_every_lens_gives_the_same_joints(plain, focal):
    camera = replace(CAMERA, fx=focal, fy=focal)
    assert gap_mm(only_hand(millimetres(TRUTH, camera=camera), camera).joints, plain.joints) < 3


def test_oblong_pixels(plain):
    squeezed = Camera(250, 500, 159.75, 239.5)
    assert gap_mm(only_hand(DEPTH[:, ::2], squeezed).joints, plain.joints) < 3


def test_pixels_follow_an_off_centre_principal_point():
    camera = replace(CAMERA, cx=200, cy=300)
    found = only_hand(millimetres(TRUTH, camera=camera), camera)
    assert found.pixels == pytest.approx(
        500 * found.joints[:, :2] / found.joints[:, 2:] + [200, 300]
    )
    assert gap_mm(found.joints, TRUTH.joints) < 8


@pytest.mark.parametrize(
    ("depth", "scale"),
    [
        (DEPTH / 1000, None),
        ((DEPTH / 1000).astype("f4"), None),
        (DEPTH * 4, 0.00025),
        (DEPTH.astype("f4"), 0.001),
        (DEPTH.astype(">u2"), None),
        (DEPTH.astype("i8")[..., None], None),
        (np.asfortranarray(DEPTH), None),
    ],
)
def test_units_and_layouts_agree(plain, depth, scale):
    assert gap_mm(only_hand(depth, depth_scale=scale).joints, plain.joints) < 0.1


def test_the_hand_need_not_be_the_nearest_thing(plain):
    nearer, torso = box((-0.17, 0.05, 0.4), (0.05, 0.07, 0.04)), box((0, 0.2, 1), (0.2, 0.4, 0.1))
    assert gap_mm(only_hand(millimetres(TRUTH, nearer, torso)).joints, plain.joints) < 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("no_reading", [0, np.nan, np.inf, -np.inf, -1, np.finfo("f4").max])
def test_holes_and_padding_change_nothing(plain, no_reading):
    depth = np.pad(DEPTH / 1000, ((60, 0), (100, 0)))
    depth[(depth == 0) | ((depth > 1) & (np.random.default_rng(0).random(depth.shape) < 0.3))] = (
        no_reading
    )
    assert gap_mm(only_hand(depth, Camera(500, 500, 419.5, 299.5)).joints, plain.joints) < 2


def test_a_mirrored_frame_swaps_the_side_and_negates_x(plain):
    mirrored = only_hand(DEPTH[:, ::-1])
    assert mirrored.side == "left"
    assert gap_mm(mirrored.joints * [-1, 1, 1], plain.joints) < 2


def test_two_hands_and_the_limit_on_them():
    right, left = hand((0.15, 0.08, 0.6)), hand((-0.15, 0.08, 0.8), left=True)
    depth = millimetres(right, left)
    found = {each.side: each for each in HandTracker(CAMERA, max_hands=4).detect(depth=depth)}
    assert sorted(each.id for each in found.values()) == [0, 1]
    assert gap_mm(found["right"].joints, right.joints) < 8
    assert gap_mm(found["left"].joints, left.joints) < 8
    assert len(HandTracker(CAMERA, max_hands=1).detect(depth=depth)) == 1


@pytest.mark.parametrize(
    "depth",
    [
        np.zeros((480, 640), "u2"),
        np.full((480, 640), np.nan),
        np.random.default_rng(0).integers(300, 3000, (480, 640)),
        metres(box((0, 0, 0.6), (0.05, 0.09, 0.015))),
    ],
    ids=["zeros", "nan", "noise", "hand-sized box"],
)
def test_no_hand(depth):
    assert HandTracker(CAMERA).detect(depth=depth) == []


def test_hidden_joints_are_less_certain(plain):
    screen = box((0, -0.085, 0.5), (0.1, 0.04, 0.005))
    hidden = only_hand(millimetres(TRUTH, screen))
    tips = [8, 12, 16]
    assert hidden.uncertainty[tips].mean() > 1.5 * plain.uncertainty[tips].mean()


def test_uncertainty_predicts_the_error():
    tracker, errors, doubts = HandTracker(labelled_frames.CAMERA, max_hands=1), [], []
    for frame in labelled_frames.render_labelled_frames(TEST_SETS["air"].mix, 24, seed=5):
        for found, truth in zip(tracker.detect(depth=frame.depth), frame.hands, strict=False):
            errors += list(np.linalg.norm(found.joints - truth.joints, axis=1))
            doubts += list(found.uncertainty)
    assert spearmanr(errors, doubts).statistic > 0.4
    assert np.median(doubts) == pytest.approx(np.median(errors), rel=0.3)


def test_the_world_frame_moves_everything_but_pixels(plain):
    world_from_camera = np.eye(4)
    rotation = Rotation.from_rotvec([0.4, -1.0, 2.0])
    world_from_camera[:3] = np.c_[rotation.as_matrix(), [1, 2, 3]]
    found = only_hand(DEPTH, replace(CAMERA, world_from_camera=world_from_camera))
    assert found.joints == pytest.approx(rotation.apply(plain.joints) + np.array([1, 2, 3]))
    assert found.wrist_pose == pytest.approx(world_from_camera @ plain.wrist_pose)
    assert found.pixels == pytest.approx(plain.pixels)


@pytest.mark.parametrize(
    ("camera", "images", "cause"),
    [
        (None, {"depth": DEPTH}, "needs a camera"),
        (CAMERA, {}, "no image"),
        (CAMERA, {"color": np.zeros((480, 640, 3))}, "uint8.*float64"),
        (CAMERA, {"color": DEPTH}, "pass it as depth"),
        (None, {"color": "photo.jpg"}, "not str"),
        (None, {"color": np.zeros((3, 480, 640), "u1")}, "shape"),
        (None, {"color": np.zeros((0, 640, 3), "u1")}, "shape"),
        (CAMERA, {"color": np.zeros((240, 320, 3), "u1")}, "320 x 240.*640 x 480"),
        (CAMERA, {"color": np.zeros((360, 640, 3), "u1"), "depth": DEPTH}, "aspect"),
        (CAMERA, {"depth": (DEPTH // 8).astype("u1")}, "8-bit"),
        (CAMERA, {"depth": np.zeros((480, 640, 3), "u1")}, "colourised"),
        (CAMERA, {"depth": np.zeros((480, 640, 3), "u2")}, "shape"),
        (CAMERA, {"depth": "depth.png"}, "array of numbers"),
        (CAMERA, {"depth": DEPTH[::2, ::2]}, "320 x 240.*640 x 480"),
        (Camera(500, 500, 320, 240), {"depth": DEPTH[::2, ::2]}, "another image size"),
        (Camera(250, 250, 160, 120), {"depth": DEPTH}, "another image size"),
        (Camera(3.6, 3.6, 320, 240), {"depth": DEPTH}, "in pixels"),
    ],
)
def test_bad_images_are_refused(camera, images, cause):
    with pytest.raises(InputError, match=cause):
        HandTracker(camera).detect(**images)


@pytest.mark.parametrize(
    "option",
    [{"max_hands": 0}, {"depth_scale": 0.0}, {"depth_scale": np.nan}, {"hand_length": 18.0}],
)
def test_bad_options_are_refused(option):
    with pytest.raises(InputError, match=next(iter(option))):
        HandTracker(CAMERA, **option)
