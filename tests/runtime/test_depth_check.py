"""Depth in a wrong unit, depth that does not show the hand, and odd depth that is right."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support import staging
from tests.support.staging import CAMERA, box, clean_hand, gap_mm, hand, millimetres, photo
from topohand import HandTracker, InputError, Source
from topohand.runtime import depth_check

TRUTH = hand()
ROOM = box((0.5, 0.2, 1.2), (0.2, 0.3, 0.2)), box((-0.5, 0.3, 1.5), (0.3, 0.2, 0.1))
COLOR, DEPTH, EMPTY = photo(TRUTH), millimetres(TRUTH, *ROOM), millimetres(*ROOM)
ON_HAND = cv2.dilate((DEPTH < 900).astype("u1"), np.ones((9, 9))) > 0

with_and_without_color = pytest.mark.parametrize("color", [COLOR, None], ids=["rgbd", "depth"])
stills_and_clips = pytest.mark.parametrize("call", ["detect", "track"])


def folder_of(path, depths):
    for index, depth in enumerate(depths):
        Image.fromarray(depth).save(path / f"{index}.tif")
    return path


@with_and_without_color
@stills_and_clips
@pytest.mark.parametrize(
    ("depth", "scale", "unit"),
    [
        (DEPTH.astype("f4"), 0.001, "millimetres"),
        (DEPTH / 10, 0.01, "centimetres"),
        ((DEPTH / 10).round().astype("u2"), 0.01, "centimetres"),
    ],
    ids=["float mm", "float cm", "integer cm"],
)
def test_the_only_unit_that_fits_is_used_and_named(caplog, color, call, depth, scale, unit):
    assumed, told = HandTracker(CAMERA), HandTracker(CAMERA, depth_scale=scale)
    for _ in range(2):
        (found,), (expected,) = (getattr(x, call)(color, depth) for x in (assumed, told))
        assert (found.joints == expected.joints).all()
        assert found.distance_from == "depth"
    (message,) = caplog.messages
    assert f"read in {unit}" in message


@with_and_without_color
@stills_and_clips
@pytest.mark.parametrize(
    ("depth", "stated", "likely"),
    [
        (DEPTH * 4, None, "--depth-scale 0.00025"),
        (DEPTH * 5, None, "0.0002 for TUM"),
        (DEPTH * 10, None, "--depth-scale 0.0001"),
        (DEPTH * 4.0, None, "--depth-scale 0.00025"),
        *((DEPTH, x, "--depth-scale 0.001") for x in (0.00025, 0.002, 1000)),
        (DEPTH / 1000, 0.001, "--depth-scale 1 "),
    ],
    ids=lambda x: str(getattr(x, "dtype", x)),
)
def test_any_other_wrong_unit_is_refused_with_the_likely_scale(color, call, depth, stated, likely):
    tracker = HandTracker(CAMERA, depth_scale=stated)
    for _ in range(2):
        with pytest.raises(InputError, match=likely):
            getattr(tracker, call)(color, depth)


def test_a_unit_that_no_sensor_has_is_estimated():
    with pytest.raises(InputError, match=r"--depth-scale about 3\.\de-05"):
        HandTracker(CAMERA).detect(COLOR, DEPTH * 30)


def test_a_cameras_own_scale_is_stated_and_so_is_never_replaced():
    with pytest.raises(InputError, match=r"--depth-scale 0\.01"):
        HandTracker(replace(CAMERA, depth_scale=0.001)).detect(COLOR, DEPTH // 10)


def test_depth_from_a_sensor_beside_the_colour_is_registered_in_the_right_unit():
    depth = staging.millimetres_beside(TRUTH)
    found, clean = (clean_hand(COLOR, x, staging.RIG) for x in (depth.astype("f4"), depth))
    assert gap_mm(found.joints, clean.joints) < 0.01
    with pytest.raises(InputError, match=r"0\.00025"):
        HandTracker(staging.RIG).detect(COLOR, 4 * depth)


@with_and_without_color
def test_one_trackers_stills_may_differ_in_unit(color):
    tracker, clean = HandTracker(CAMERA), clean_hand(color, DEPTH)
    for depth in (DEPTH, DEPTH.astype("f4"), DEPTH / 1000, DEPTH):
        assert gap_mm(tracker.detect(color, depth)[0].joints, clean.joints) < 0.1
    for call in (tracker.detect, tracker.track):
        with pytest.raises(InputError, match=r"0\.00025"):
            call(color, 4 * DEPTH)


@pytest.mark.parametrize("fps", [None, 30])
def test_a_recording_that_begins_without_a_hand(tmp_path, caplog, fps):
    def joints(dtype):
        folder_of(tmp_path, [x.astype(dtype) for x in [EMPTY] * 10 + [DEPTH] * 3])
        rows = HandTracker(CAMERA, threads=2, causal=True).predict(Source(tmp_path, fps=fps))
        return [[x.joints.tolist() for x in row.hands] for row in rows]

    clean = joints("u2")
    assert [len(hands) for hands in clean] == [0] * 10 + [1] * 3
    assert joints("f4") == clean
    (message,) = caplog.messages
    assert message.startswith(f"{tmp_path}: ")


@pytest.mark.parametrize("scale", [0.00025, 0.004])
@pytest.mark.parametrize("options", [(), ("--fps", 30)])
def test_the_command_refuses_and_writes_nothing(topohand, tmp_path, scale, options):
    folder_of(tmp_path, [EMPTY, DEPTH])
    camera, out = ("--camera", "500,500,319.5,239.5"), tmp_path / "out/rows.jsonl"
    outcome = topohand("predict", tmp_path, *camera, "--depth-scale", scale, *options, "--out", out)
    outcome.assert_refused("1.tif", "--depth-scale 0.001")
    assert not out.exists()


def test_depth_out_of_all_range_is_reported_even_without_a_hand(caplog):
    assert HandTracker(CAMERA, depth_scale=1).detect(depth=EMPTY) == []
    assert "out of the range" in caplog.text


@stills_and_clips
@pytest.mark.parametrize(
    "surface",
    [
        np.where(ON_HAND, 900, DEPTH),
        np.where(ON_HAND, 780, DEPTH),
        np.where(ON_HAND, 1700, DEPTH),
        np.random.default_rng(0).normal(780, 4, DEPTH.shape).astype("u2"),
        np.where(ON_HAND, DEPTH + 450, DEPTH),
        np.full_like(DEPTH, 660),
        np.full_like(DEPTH, 2400),
        np.full_like(DEPTH, 400),
        EMPTY,
        0 * DEPTH,
    ],
    ids=[
        "filled",
        "filled nearer",
        "filled far",
        "noisy wall",
        "moved",
        "near wall",
        "wall at 4x",
        "glass",
        "room",
        "no readings",
    ],
)
def test_depth_that_does_not_show_the_hand_is_rejected_and_reported(caplog, call, surface):
    with_depth, without = HandTracker(CAMERA), HandTracker(CAMERA)
    for _ in range(2):
        (found,) = getattr(with_depth, call)(COLOR, surface)
        (expected,) = getattr(without, call)(COLOR)
        assert found.distance_from == "size"
        assert (found.joints == expected.joints).all()
        assert (found.uncertainty == expected.uncertainty).all()
    (message,) = caplog.messages
    assert "placed by its size" in message


def test_a_filled_hole_does_not_move_a_tracked_hand():
    tracker, filled = HandTracker(CAMERA), np.where(ON_HAND, 900, DEPTH)
    hands = [tracker.track(COLOR, depth)[0] for depth in (DEPTH, DEPTH, filled, DEPTH)]
    assert [x.distance_from for x in hands] == ["depth", "depth", "size", "depth"]
    assert gap_mm(hands[2].joints, hands[1].joints) < 25


@pytest.mark.parametrize(
    ("scale", "hand_length"), [(0.55, None), (0.7, None), (1.15, None), (0.4, 0.08)]
)
@pytest.mark.parametrize("unit", [0.001, 0.0001])
def test_hands_of_children_and_in_gloves_are_measured(caplog, scale, hand_length, unit):
    """The wall lies where an average hand would, if that is behind the hand."""
    truth = hand((0, 0.05, 0.45), scale=scale)
    wall = box((0, 0, max(0.45 * 0.92 / scale, 0.6) + 0.02), (2, 2, 0.01))
    depth = millimetres(truth, wall) * round(0.001 / unit)
    tracker = HandTracker(CAMERA, depth_scale=unit, hand_length=hand_length)
    (found,) = tracker.detect(photo(truth), depth)
    assert gap_mm(found.joints, truth.joints) < 20
    tracker.track(depth=depth)
    assert not caplog.messages


@pytest.fixture
def checks(monkeypatch):
    calls, real = [], depth_check.scales_that_fit
    monkeypatch.setattr(depth_check, "scales_that_fit", lambda *x: calls.append(x) or real(*x))
    return calls


@with_and_without_color
@stills_and_clips
def test_nothing_is_checked_once_a_hand_bears_the_unit_out(checks, color, call):
    tracker = HandTracker(CAMERA)
    for depth in (DEPTH, DEPTH, EMPTY, DEPTH):
        getattr(tracker, call)(color, depth)
    assert len(checks) == 1


def test_an_empty_room_is_accepted_and_checked_ever_less_often(checks, caplog):
    tracker = HandTracker(CAMERA)
    assert [tracker.track(depth=EMPTY) for _ in range(40)] == [[]] * 40
    assert 8 < len(checks) < 25
    assert not caplog.messages


def test_a_recordings_own_camera_gives_the_uncertainty_of_a_given_one(tmp_path):
    (tmp_path / "color").mkdir()
    Image.fromarray(COLOR).save(tmp_path / "color/0.png")
    (tmp_path / "camera.json").write_text(json.dumps({"K": CAMERA.matrix().tolist()}))
    for fps in (None, 30):
        own, given = (
            next(HandTracker(x).predict(Source(tmp_path, fps=fps))) for x in (None, CAMERA)
        )
        assert own.hands[0].uncertainty == pytest.approx(given.hands[0].uncertainty)
