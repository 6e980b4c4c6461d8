"""What users of other hand trackers have tripped on, in renders whose answers are known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from tests.support.staging import CAMERA, MODEL, box, hand, photo, pixel_error_pct
from topohand import Camera, HandTracker
from topohand.hand_model import HandParameters
from topohand.images.projector_dots import without_projector_dots
from topohand.synth.content.poses import PoseSampler
from topohand.synth.dice import Dice
from topohand.synth.labelled_frames import CAMERA as RENDER_CAMERA
from topohand.synth.labelled_frames import FIELD, render_labelled_frames
from topohand.synth.stage import SceneMix

TRUTH = hand((0, 0.08, 0.45))
COLOR = photo(TRUTH)
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def detect():
    return HandTracker(CAMERA, max_hands=20).detect


def test_backs_and_palms_get_their_side_equally_often(detect):
    def share_right(about_y):
        sides = []
        for seed in range(12):
            turn = np.random.default_rng(seed).normal([0, about_y, 0], 0.25)
            truth = hand(left=seed % 2 == 1, curl=0.06 * seed, turn=turn)
            (found,) = detect(photo(truth, tone=seed / 11, seed=seed, backdrop=(150, 170, 200)))
            sides.append((found.side == "left") == (seed % 2 == 1))
        return np.mean(sides)

    assert min(share_right(0), share_right(np.pi)) > 0.9


def test_the_side_is_less_sure_where_only_an_outline_shows(detect):
    flat = photo(hand(curl=0), backdrop=(0, 0, 0))
    outline = np.where(flat.any(2, keepdims=True), np.uint8([205, 150, 120]), np.uint8(70))
    (clear,), (doubtful,) = detect(photo(hand(curl=0.4))), detect(cv2.blur(outline, (5, 5)))
    assert 0.5 <= doubtful.side_score < clear.side_score <= 1


@pytest.mark.parametrize("bend", [0, 0.7])
def test_closing_a_fist_leaves_the_distance(bend):
    tracker, distances = HandTracker(CAMERA), []
    for closed in np.r_[np.zeros(4), np.linspace(0, 1, 8), np.ones(10)]:
        truth = hand(curl=0.1 + 1.2 * closed, turn=(-bend * closed, 0, 0), bend=bend * closed)
        (found,) = tracker.track(photo(truth))
        distances.append(np.linalg.norm(found.joints[0]))
    assert np.ptp(distances) < 0.05 * distances[0]


def test_a_hand_that_comes_straight_at_the_camera_is_followed():
    tracker, ratios = HandTracker(CAMERA), []
    for distance in np.linspace(0.8, 0.5, 24):
        (found,) = tracker.track(photo(hand((0, 0, distance))))
        ratios.append(found.joints[0, 2] / distance)
    assert np.ptp(ratios) < 0.12


@pytest.mark.parametrize("finger", range(4))
def test_a_pinch_closes_the_right_finger(detect, finger):
    model = MODEL.convert(torch.as_tensor)
    poses = PoseSampler(model).pinch(Dice(0), HandParameters(torch.zeros(80, 48)))
    tips = model(HandParameters(poses)).joints[:, 4::4]
    gaps = (tips[:, 1:] - tips[:, :1]).norm(dim=2)
    is_clear = (gaps[:, finger] < 0.01) & ((gaps < 0.04).sum(1) == 1)
    found = [detect(photo(hand(pose=x, turn=(0, 0.3, 0))))[0] for x in poses[is_clear][:3].numpy()]
    seen = np.array([np.linalg.norm(x.joints[8::4] - x.joints[4], axis=1) for x in found])
    assert (seen.argmin(1) == finger).all()
    assert np.median(seen[:, finger]) < 0.015


@pytest.mark.parametrize("holding", [False, True])
def test_two_hands_that_meet_stay_two(holding):
    tracker, results = HandTracker(CAMERA), []
    held = [box((0, 0.02, 0.53), (0.03, 0.05, 0.02))] * holding
    for x in np.linspace(0.13, 0.085 if holding else 0.09, 8):
        right = hand((x, 0.1, 0.55), curl=0.4, turn=(0, 0.7, -0.2))
        left = hand((-x, 0.1, 0.55), left=True, curl=0.4, turn=(0, -0.7, 0.2))
        results.append(tracker.track(color := photo(right, left, *held)))
    assert {tuple((x.id, x.side) for x in hands) for hands in results} <= {
        ((0, "right"), (1, "left")),
        ((0, "left"), (1, "right")),
    }
    for hands in (results[-1], tracker.detect(color)):
        by_side = {each.side: each.pixels for each in hands}
        assert max(map(pixel_error_pct, (by_side["right"], by_side["left"]), (right, left))) < 10


def infrared(color):
    dots = cv2.GaussianBlur(np.float32(RANDOM.random(color.shape[:2]) < 0.005), (0, 0), 1.6)
    grey = color[..., 0] * (0.6 + 16 * dots) + RANDOM.normal(0, 5, dots.shape)
    return grey.clip(0, 255).astype("u1")


HARD_IMAGES = {
    "blurred": cv2.blur(COLOR, (27, 1)),
    "dark": (0.1 * COLOR + RANDOM.normal(0, 2, COLOR.shape)).clip(0).astype("u1"),
    "infrared": infrared(COLOR),
    "cut off": COLOR[:270],
}


@pytest.mark.parametrize("name", HARD_IMAGES)
def test_a_hand_in_a_poor_image_is_found(name):
    camera = replace(CAMERA, height=len(HARD_IMAGES[name]))
    (found,) = HandTracker(camera).detect(HARD_IMAGES[name])
    assert found.side == "right"
    assert pixel_error_pct(found.pixels, TRUTH) < 10


def test_only_projector_dots_are_removed():
    crop = cv2.resize(COLOR[100:360, 190:450], (160, 160))
    grey = np.dstack([crop[..., 0]] * 3)
    assert without_projector_dots(crop) is crop
    assert without_projector_dots(grey) is grey
    dotted = grey.copy()
    dotted[::9, ::9] = 255
    assert np.percentile(abs(without_projector_dots(dotted) - grey.astype(int))[::9, ::9], 80) < 8


def test_an_upside_down_hand_is_found(detect):
    (found,) = detect(COLOR[::-1, ::-1])
    assert found.side == "right"
    assert pixel_error_pct([639, 479] - found.pixels, TRUTH) < 5


def test_a_near_hand_does_not_hide_a_far_one():
    canvas = np.full((1080, 1920, 3), (70, 90, 110), "u1")
    canvas[:960, :1280] = cv2.resize(COLOR, (1280, 960))
    canvas[300:420, 1500:1660] = cv2.resize(
        COLOR[:, ::-1], (160, 120), interpolation=cv2.INTER_AREA
    )
    found = {each.side: each.pixels.mean(0) for each in HandTracker().detect(canvas)}
    assert found.keys() == {"left", "right"}
    assert found["left"] == pytest.approx([1580, 360], abs=15)


def test_18_hands_give_18():
    found = HandTracker(max_hands=30).detect(np.tile(COLOR[60:420, 160:480], (3, 6, 1)))
    cells = {tuple(each.pixels.mean(0) // [320, 360]) for each in found}
    assert len(found) == len(cells) == 18


@pytest.mark.parametrize("degrees", [80, 92])
def test_a_hand_at_the_edge_of_a_fisheye_is_found(degrees):
    camera = Camera(330, 330, 639.5, 479.5, 1280, 960, fisheye=True)
    turn = cv2.Rodrigues(np.radians([0.0, degrees, 0]))[0]
    v, u = np.indices((960, 1280))
    x, y = (u - 639.5) / 330, (v - 479.5) / 330
    angle = np.hypot(x, y)
    rays = np.dstack([x * np.sin(angle) / angle, y * np.sin(angle) / angle, np.cos(angle)]) @ turn
    places = 500 * rays[..., :2] / rays[..., 2:].clip(0.01) + [319.5, 239.5]
    image = cv2.remap(COLOR, places.astype("f4"), None, cv2.INTER_LINEAR, borderValue=(70, 90, 110))
    (found,) = HandTracker(camera).detect(image)
    assert pixel_error_pct(CAMERA.project(found.joints @ turn), TRUTH) < 6


def test_feet_and_heads_are_seldom_taken_for_hands():
    mix = SceneMix(empty=1, second_hands=0, lookalikes=1, rooms=False, farthest=1, field=FIELD)
    tracker, frames = HandTracker(RENDER_CAMERA), render_labelled_frames(mix, 24, 5, color=True)
    assert sum(len(tracker.detect(frame.color)) for frame in frames) <= 5


def test_pose_uncertainty_leaves_out_the_doubt_in_the_distance():
    (guessed,), (told,) = (
        x.detect(COLOR) for x in (HandTracker(CAMERA), HandTracker(CAMERA, hand_length=0.18))
    )
    assert guessed.distance_from == "size"
    assert (guessed.pose_uncertainty == told.pose_uncertainty).all()
    assert (guessed.pose_uncertainty < told.uncertainty).all()
    assert (told.uncertainty < guessed.uncertainty).all()
