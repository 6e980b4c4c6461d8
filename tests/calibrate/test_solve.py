"""The solver, on what cameras would say of hands if their errors were plain noise."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import waving
from tests.support.rigs import camera_at
from tests.support.staging import CAMERA
from topohand import Camera, InputError
from topohand.calibrate.observations import Track, ViewTracks
from topohand.calibrate.recording import outvoted_views
from topohand.calibrate.solve import solve
from topohand.geometry.skeleton import hand_length

HAND = waving.open_hand().joints.astype(float)
LENGTH = float(hand_length(HAND))
A, B, C = camera_at(0, 0, CAMERA), camera_at(55, -20, CAMERA, 0.8), camera_at(-150, 25, CAMERA, 0.7)


def track(camera, start=0.0, rate=30, seconds=4, zoom=1.05, depth=False, shift=0, **path):
    """Joints are 2 mm off across their rays and 8 along; without depth, distances are 3% off."""
    dice = np.random.default_rng(int(1000 * camera.world_from_camera.sum()) % 1000)
    times = np.arange(seconds * rate) / rate
    joints = camera.from_world(
        np.array([waving.moved(HAND, start + x, **path) for x in times]) + shift
    )
    joints += dice.normal(0, 0.002, joints.shape)
    joints *= 1 + dice.normal(0, 0.008, (len(times), 21, 1)) / joints[..., 2:]
    joints *= 1 if depth else zoom + dice.normal(0, 0.03, (len(times), 1, 1))
    return Track(times, joints, np.full((len(times), 21), 0.008), np.full(len(times), depth), 1.0)


def view(camera, **options):
    return viewing(track(camera, **options))


def viewing(*tracks):
    return ViewTracks(CAMERA, False, 0.0, [*tracks])


def during(whole, start, end):
    kept = (whole.times >= start) & (whole.times < end)
    names = "times", "joints", "uncertainty", "has_depth"
    return replace(whole, **{name: getattr(whole, name)[kept] for name in names})


def assert_placed(result, *cameras, degrees=1.0, millimetres=25):
    for found, truth in zip(result.rig.values(), cameras, strict=True):
        turn, shift = waving.pose_errors(found.camera, truth)
        assert turn < degrees
        assert shift < millimetres


def test_poses_and_clocks_of_cameras_started_by_hand():
    views = {"a": view(A), "b": view(B, start=7 / 30), "c": view(C, start=-1.31, rate=25, zoom=0.9)}
    result = solve(views, LENGTH)
    assert_placed(result, A, B, C)
    offsets = [x.time_offset for x in result.rig.values()]
    assert offsets == pytest.approx([0, 7 / 30, -1.31], abs=0.004)
    assert all(0.0005 < fit.residual < 0.003 for fit in result.fits.values())


def test_views_on_one_clock_get_no_offset():
    views = {
        "a": replace(view(A), start=1.7e9),
        "b": replace(view(B, start=0.5), start=1.7e9 + 0.5),
    }
    assert solve(views, LENGTH).rig["b"].time_offset == 0


BASELINE = float(np.linalg.norm(B.world_from_camera[:3, 3]))


@pytest.mark.parametrize(
    ("source", "depth", "options", "length"),
    [
        ("hand length", False, {"hand_length": 0.2}, 0.2),
        ("average hand", False, {}, 0.18),
        ("baseline", False, {"baseline": BASELINE}, LENGTH),
        ("depth", True, {"hand_length": 0.15}, LENGTH),
    ],
)
def test_scale(source, depth, options, length):
    result = solve({"a": view(A, zoom=0.85), "b": view(B, depth=depth)}, **options)
    assert result.scale_from == source
    assert result.hand_length == pytest.approx(length, rel=0.04)
    found = np.linalg.norm(result.rig["b"].pose[:3, 3])
    assert found == pytest.approx(BASELINE * length / LENGTH, rel=0.04)


def through_a_guessed_lens(camera):
    """The same pixels, and a hand of the right size."""
    guess, real = Camera.guess(640, 480), track(camera)
    depths = real.joints[..., 2:]
    depths = depths + depths.mean(1, keepdims=True) * (guess.fx / camera.fx - 1)
    joints = guess.unproject(np.concatenate([camera.project(real.joints), depths], -1))
    return ViewTracks(guess, True, 0.0, [replace(real, joints=joints)])


def test_bones_that_come_out_short_do_not_enlarge_the_rig():
    result = solve({"a": view(A), "b": view(B)}, LENGTH / 0.9, fullness=0.9)
    assert np.linalg.norm(result.rig["b"].pose[:3, 3]) == pytest.approx(BASELINE, rel=0.04)


def test_focal_lengths_of_views_without_a_camera():
    longer = replace(B, fx=950, fy=950)
    result = solve({"a": through_a_guessed_lens(A), "b": through_a_guessed_lens(longer)}, LENGTH)
    assert [x.camera.fx for x in result.rig.values()] == pytest.approx([500, 950], rel=0.05)
    assert_placed(result, A, B, degrees=1, millimetres=40)


def test_two_hands_a_false_one_and_bad_frames():
    other = {"seed": 5, "shift": np.array([0.1, 0, 0])}
    spoilt = track(B, start=0.4)
    spoilt.joints[30:50] = spoilt.joints[30:50, ::-1]
    views = {
        "a": viewing(track(A), track(A, **other)),
        "b": viewing(track(B, start=0.4, **other), spoilt, track(B, reach=0)),
    }
    result = solve(views, LENGTH)
    assert_placed(result, A, B)
    assert result.rig["b"].time_offset == pytest.approx(0.4, abs=0.004)


def test_a_view_that_shares_nothing_with_the_first_is_placed_by_another():
    first, last = during(track(A, seconds=8), 0, 4), during(track(B, seconds=8), 4.5, 8)
    views = {"a": viewing(first), "b": viewing(last), "c": view(C, seconds=8)}
    assert_placed(solve(views, LENGTH), A, B, C, degrees=1.5, millimetres=35)


def mirrored():
    real = track(B)
    return viewing(replace(real, joints=real.joints * [-1, 1, 1], right_score=0.0))


REFUSED = {
    "b sees no hand.*record about 10 seconds": viewing,
    "the hand hardly moves in b; record": lambda: view(B, reach=0.005),
    "b sees no hand for long enough": lambda: viewing(during(track(B), 0, 0.7)),
    "b and a do not show the same movement": lambda: view(B, seed=1),
    "mirroring": mirrored,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_give_a_rig_is_refused(cause):
    with pytest.raises(InputError, match=cause):
        solve({"a": view(A), "b": REFUSED[cause]()}, LENGTH)


def test_a_camera_that_shakes_is_named():
    steady = track(B)
    shakes = np.random.default_rng(0).normal(0, 0.045, (len(steady.times), 1, 3))
    shaken = viewing(replace(steady, joints=steady.joints + shakes))
    with pytest.raises(InputError, match="the rays of b miss the hand"):
        solve({"a": view(A), "b": shaken, "c": view(C)}, LENGTH)


def test_a_baseline_in_centimetres_is_refused():
    with pytest.raises(InputError, match="metres between the lenses of a and b"):
        solve({"a": view(A), "b": view(B)}, baseline=100 * BASELINE)


@pytest.mark.parametrize(
    ("scores", "outvoted"),
    [
        ([[0.99], [0.2]], {"1": "right"}),
        ([[0.99], [0.01], [0.1]], {"0": "left"}),
        ([[0.99, 0.01], [0.01], [0.99]], {}),
        ([[0.9], [0.8], []], {}),
    ],
)
def test_a_view_that_mistakes_the_side_is_found(scores, outvoted):
    hand = track(A, seconds=1)
    views = [viewing(*(replace(hand, right_score=x) for x in each)) for each in scores]
    assert outvoted_views(dict(zip("012", views, strict=False))) == outvoted
