"""`HandTracker` on colour and on colour with depth, on scenes whose answers are known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support.staging import (
    CAMERA,
    MODEL,
    box,
    gap_mm,
    hand,
    millimetres,
    photo,
    pixel_error_pct,
)
from topohand import Camera, HandTracker
from topohand.hand_model import HandParameters
from topohand.images.color import ColorImage
from topohand.images.crop import Crop, CropRule
from topohand.images.depth import DepthImage
from topohand.runtime.depth_fusion import fuse_depth
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.networks import ModelSet

TRUTH = hand()
COLOR, DEPTH = photo(TRUTH), millimetres(TRUTH)


def length_of(joints):
    return np.linalg.norm(np.diff(joints[[0, 9, 10, 11, 12]], axis=0), axis=1).sum()


def only_hand(color, depth=None, camera=CAMERA, **options):
    (found,) = HandTracker(camera, **options).detect(color, depth)
    return found


@pytest.fixture(scope="module")
def plain():
    return only_hand(COLOR)


@pytest.mark.parametrize("zoom", [1, 2, 5])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_colour_crop_shows_a_point_where_it_encodes_it(zoom, mirrored):
    camera, point = CAMERA.resized((640, 480), (640 * zoom, 480 * zoom)), np.array([0.2, -0.1, 0.5])
    v, u = np.ogrid[: camera.height, : camera.width]
    x, y = camera.project(point)
    spot = 255 * np.exp(-((u - x) ** 2 + (v - y) ** 2) / (4 * zoom) ** 2)
    image = ColorImage(np.dstack([spot.astype("u1")] * 3), camera)
    roi = np.array([0.17, -0.06, 0.5]), np.array([1.0, 2, 0]), np.array(mirrored)
    crop = Crop.look_at(CropRule(112, 0.22), *roi)
    moments = cv2.moments(crop.cut_color(image)[..., 0].copy())
    expected = (crop.encode(point[None])[0, :2] + 1) * 56 - 0.5
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(
        expected, abs=0.1
    )


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(
    ("turn", "tone"),
    [((0, 0, 0), 0.0), ((0, 0, 2.5), 0.4), ((0, 3, 0), 0.7), ((0.5, 0.4, -1), 1.0)],
)
def test_one_hand_gives_one_result_on_its_own_side(left, turn, tone):
    truth = hand((0.0, 0.02, 0.6), left, turn=turn)
    found = only_hand(photo(truth, tone=tone, backdrop=(150, 170, 200)))
    assert found.side == ("left" if left else "right")
    assert pixel_error_pct(found.pixels, truth) < 5


@pytest.mark.parametrize("distance", [0.2, 0.45, 1.2, 2.6])
def test_hands_from_filling_the_image_to_20_pixels_wide(distance):
    truth = hand((0.0, 0.09, distance))
    assert pixel_error_pct(only_hand(photo(truth)).pixels, truth) < 7


def test_several_hands_and_the_limit_on_them():
    places = {(-0.25, 0.0, 0.6): True, (0.0, 0.3, 1.1): False, (0.25, 0.1, 0.55): False}
    truths = [hand(wrist, left) for wrist, left in places.items()]
    color = photo(*truths)
    found = sorted(HandTracker(CAMERA, max_hands=5).detect(color), key=lambda x: x.pixels[0, 0])
    assert [each.side for each in found] == ["left", "right", "right"]
    assert max(map(pixel_error_pct, [each.pixels for each in found], truths)) < 6
    assert len(HandTracker(CAMERA).detect(color)) == 2


@pytest.mark.parametrize(
    "color",
    [
        np.zeros((480, 640, 3), "u1"),
        np.full((480, 640, 3), (224, 172, 140), "u1"),
        np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype="u1"),
        np.zeros((1, 1), "u1"),
        np.zeros((2, 3000, 3), "u1"),
    ],
    ids=["black", "skin", "noise", "a pixel", "a line"],
)
def test_no_hand(color):
    assert HandTracker().detect(color) == []


@pytest.mark.parametrize("scale", [0.75, 1.05])
def test_a_known_hand_length_sets_the_distance(scale):
    truth = hand(scale=scale)
    color, true_length = photo(truth), float(length_of(truth.joints))
    assumed, told = only_hand(color), only_hand(color, hand_length=true_length)
    assert length_of(assumed.joints) == pytest.approx(0.18, rel=0.06)
    assert told.joints[:, 2].mean() == pytest.approx(truth.joints[:, 2].mean(), rel=0.06)
    assert told.pixels == pytest.approx(assumed.pixels, abs=0.5)


def test_uncertainty_owns_up_to_what_is_not_known(plain):
    measured, told = only_hand(COLOR, DEPTH), only_hand(COLOR, hand_length=0.18)
    doubts = [x.uncertainty.mean() for x in (measured, told, plain, only_hand(COLOR, camera=None))]
    assert np.diff(doubts).min() > 0.01


@pytest.mark.parametrize("focal", [320, 600, 900])
def test_every_lens_gives_the_same_joints(plain, focal):
    camera = replace(CAMERA, fx=focal, fy=focal, cx=280)
    found = only_hand(photo(TRUTH, camera=camera), camera=camera)
    assert gap_mm(found.joints, plain.joints) < 20
    assert found.pixels == pytest.approx(camera.project(found.joints))


def test_a_mirrored_photo_swaps_the_side_and_negates_x(plain):
    mirrored = only_hand(COLOR[:, ::-1])
    assert mirrored.side == "left"
    assert np.abs(mirrored.pixels * [-1, 1] + [639, 0] - plain.pixels).mean() < 1.5


def test_other_array_layouts(plain):
    with_alpha = np.dstack([COLOR, np.full((480, 640), 200, "u1")])
    for color in (with_alpha, np.asfortranarray(COLOR), COLOR[..., ::-1].copy()[..., ::-1]):
        assert (only_hand(color).joints == plain.joints).all()
    grey = cv2.cvtColor(COLOR, cv2.COLOR_RGB2GRAY)
    assert pixel_error_pct(only_hand(grey).pixels, TRUTH) < 5


@pytest.mark.parametrize("scale", [0.7, 0.92, 1.15])
def test_depth_gives_the_true_distance_and_size(scale):
    truth = hand((0.05, 0.08, 0.7), turn=(0.4, 0.3, 0), scale=scale)
    found = only_hand(photo(truth), millimetres(truth))
    assert gap_mm(found.joints, truth.joints) < 15


@pytest.mark.parametrize("axis", range(3))
def test_with_depth_the_wrist_moves_with_the_hand(axis):
    step = 0.1 * np.eye(3)[axis]
    moved = hand(TRUTH.joints[0] + step)
    before, after = only_hand(COLOR, DEPTH), only_hand(photo(moved), millimetres(moved))
    assert gap_mm(after.joints[0] - before.joints[0], step) < 10


@pytest.mark.parametrize(
    "camera", [CAMERA, Camera(500, 500, 319.5, 239.5), Camera(250, 250, 159.5, 119.5)]
)
def test_depth_may_be_smaller_than_colour_and_the_camera_be_that_of_either(camera):
    small = millimetres(TRUTH, camera=Camera(250, 250, 159.5, 119.5, 320, 240))
    found = only_hand(COLOR, small, camera)
    assert gap_mm(found.joints, only_hand(COLOR, DEPTH).joints) < 2
    assert found.pixels == pytest.approx(camera.project(found.joints))


def spoilt_depths():
    holes = DEPTH * (np.random.default_rng(0).random(DEPTH.shape) > 0.7)
    table = millimetres(TRUTH, box((0, 0, 0.66), (1, 1, 0.02)))
    return {
        "clean": DEPTH,
        "holes": holes.astype("u2"),
        "smear": cv2.GaussianBlur(table, (0, 0), 4),
        "held thing": millimetres(TRUTH, box((0, 0.04, 0.53), (0.06, 0.04, 0.02))),
        "fingers lost to the wall": np.where(np.arange(480)[:, None] < 215, 1900, DEPTH),
    }


@pytest.mark.parametrize(("fault", "depth"), spoilt_depths().items(), ids=list(spoilt_depths()))
def test_placement_survives_spoilt_depth(fault, depth):
    """A hand with perfect pixels starts 8% too far away, and tilted."""
    joints = TRUTH.joints.astype(float)
    joints = joints * (1.08 + 0.15 * joints[:, 1:2])
    estimate = HandEstimate(joints, np.full(21, 0.01), 0.197, 9.0, False, 9.0, True, False, None)
    placed = fuse_depth(estimate, DepthImage.checked(depth, CAMERA), ModelSet())
    assert placed.is_measured
    assert gap_mm(placed.joints, TRUTH.joints) < (3 if fault == "clean" else 10)
    assert CAMERA.project(placed.joints) == pytest.approx(CAMERA.project(joints))


@pytest.mark.parametrize("depth", [0 * DEPTH, millimetres()], ids=["no readings", "only a wall"])
def test_depth_that_misses_the_hand_leaves_it_to_colour(plain, depth):
    found = only_hand(COLOR, depth)
    assert (found.joints == plain.joints).all()
    assert (found.uncertainty == plain.uncertainty).all()


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("with_depth", [False, True])
def test_the_mesh_agrees_with_the_joints(left, with_depth):
    truth = hand(left=left, curl=0.5, turn=(0.2, 0.3, 0.4))
    found = only_hand(photo(truth), millimetres(truth) if with_depth else None, mesh=True)
    mesh = found.mesh
    fields = mesh.pose, mesh.shape, mesh.translation, np.array(mesh.scale), mesh.bone_lengths
    rebuilt = MODEL.without_forearm()(HandParameters(*fields, is_left=np.array(left)))
    assert rebuilt.vertices == pytest.approx(mesh.vertices, abs=1e-5)
    assert np.linalg.norm(rebuilt.joints - found.joints, axis=1).max() < 0.003


@pytest.mark.parametrize("with_depth", [False, True])
def test_two_moving_hands_keep_their_ids_and_their_size(with_depth):
    tracker, results = HandTracker(CAMERA), []
    for frame in range(12):
        truths = hand((0.25 - 0.01 * frame, 0.08, 0.6)), hand((-0.2, 0.012 * frame, 0.7), left=True)
        found = tracker.track(photo(*truths), millimetres(*truths) if with_depth else None)
        results.append(sorted(found, key=lambda each: each.side, reverse=True))
        assert max(map(pixel_error_pct, [each.pixels for each in results[-1]], truths)) < 6
    assert len({(each.id, each.side) for hands in results for each in hands}) == 2
    assert length_of(results[-1][0].joints) == pytest.approx(
        length_of(results[0][0].joints), rel=0.04
    )


def test_a_track_carries_on_in_depth_when_the_lights_go_out():
    tracker = HandTracker(CAMERA)
    results = [tracker.track(color, DEPTH) for color in (COLOR, 0 * COLOR, COLOR)]
    assert [[each.id for each in hands] for hands in results] == [[0]] * 3
    assert gap_mm(results[1][0].joints, TRUTH.joints) < 10


def test_tracking_halves_the_jitter_of_stills():
    noises = np.random.default_rng(0).normal(0, 6, (20, *COLOR.shape))
    clip, tracker = (COLOR + noises).clip(0, 255).astype("u1"), HandTracker(CAMERA)
    stills, followed = (
        np.array([find(color)[0].joints for color in clip])[5:]
        for find in (tracker.detect, tracker.track)
    )
    assert gap_mm(followed[1:], followed[:-1]) < 0.5 * gap_mm(stills[1:], stills[:-1])
