"""`HandTracker.track` with the shipped weights, on clips whose answers are known."""

import numpy as np
import pytest

from tests.support.staging import CAMERA, gap_mm, hand, millimetres
from topohand import HandTracker, InputError
from topohand.geometry.skeleton import hand_length
from topohand.runtime.search import depth as depth_search


def tracked(clip, **options):
    tracker = HandTracker(CAMERA, **options)
    return [tracker.track(depth=depth, time=frame / 30) for frame, depth in enumerate(clip)]


def test_tracking_halves_the_jitter_of_stills():
    clip = [millimetres(hand(), noise=2, seed=frame) for frame in range(25)]
    tracker = HandTracker(CAMERA)
    stills, followed = (
        np.array([each.joints for (each,) in results[5:]])
        for results in ([tracker.detect(depth=depth) for depth in clip], tracked(clip))
    )
    assert gap_mm(followed[1:], followed[:-1]) < 0.5 * gap_mm(stills[1:], stills[:-1])


def test_a_hand_at_half_a_metre_a_second_is_not_lagged():
    truths = [hand((-0.15 + 0.5 * frame / 30, 0.08, 0.6)) for frame in range(18)]
    results = tracked([millimetres(truth) for truth in truths])
    lags = [
        (truth.joints - each.joints)[:, 0].mean()
        for truth, (each,) in zip(truths, results, strict=True)
    ]
    assert np.abs(lags).max() < 0.005


def test_closing_fingers_are_followed():
    truths = [hand(curl=0.1 * frame) for frame in range(12)]
    results = tracked([millimetres(truth) for truth in truths])
    assert (
        max(gap_mm(x.joints, truth.joints) for truth, (x,) in zip(truths, results, strict=True))
        < 10
    )


def test_ids_and_sides_hold_through_a_crossing_and_a_gap():
    clip, gap = [], range(3, 8)
    for frame in range(34):
        x = 0.22 - 0.013 * frame
        right, left = hand((x, 0.08, 0.6)), hand((-x, 0.08, 0.8), left=True)
        clip.append(millimetres(left) if frame in gap else millimetres(right, left))
    results = tracked(clip)
    assert len({(each.id, each.side) for hands in results for each in hands}) == 2
    assert all([each.side for each in results[frame]] == ["left"] for frame in gap)
    assert len(results[gap.stop]) == len(results[-1]) == 2


def test_a_hand_that_enters_later_gets_a_new_id():
    right, left = hand((0.15, 0.08, 0.6)), hand((-0.15, 0.08, 0.6), left=True)
    results = tracked([millimetres(right)] * 2 + [millimetres(right, left)] * 6)
    assert [(each.id, each.side) for each in results[-1]] == [(0, "right"), (1, "left")]


def test_a_hand_long_gone_is_forgotten():
    present, absent = millimetres(hand()), millimetres()
    assert [each.id for each in tracked([present] + [absent] * 40 + [present])[-1]] == [1]


def test_a_jump_is_found_again_in_the_same_frame():
    before, after = hand((-0.2, 0.08, 0.6)), hand((0.2, 0.08, 0.7))
    (found,) = tracked([millimetres(before)] * 2 + [millimetres(after)], max_hands=1)[-1]
    assert gap_mm(found.joints, after.joints) < 8


def test_a_track_on_the_wrong_side_turns_round():
    """A left hand takes the very place of a right one."""
    right, left = (millimetres(hand(left=flag)) for flag in (False, True))
    (found,) = tracked([right] * 5 + [left] * 20, max_hands=1)[-1]
    assert found.side == "left"


def test_the_detector_rests_while_every_hand_is_followed(monkeypatch):
    searches, propose = [], depth_search.propose_in_depth
    monkeypatch.setattr(
        depth_search, "propose_in_depth", lambda *given: searches.append(1) or propose(*given)
    )
    assert all(tracked([millimetres(hand())] * 12, max_hands=1))
    assert len(searches) == 2  # On the first frame: to check the unit, and to find the hand.


def test_results_are_the_callers_to_change():
    depth, tracker = millimetres(hand()), HandTracker(CAMERA)
    (first,) = tracker.track(depth=depth)
    kept = first.joints.copy()
    first.joints[:] = 0
    assert gap_mm(tracker.track(depth=depth)[0].joints, kept) < 2


def test_time_may_stand_still_but_not_go_back():
    depth, tracker = millimetres(hand()), HandTracker(CAMERA)
    first, second = (tracker.track(depth=depth, time=1.8e9)[0] for _ in range(2))
    assert gap_mm(first.joints, second.joints) < 2
    with pytest.raises(InputError, match="went back"):
        tracker.track(depth=depth, time=0.0)
    tracker.reset()
    assert tracker.track(depth=depth, time=0.0)[0].id == 0


def test_rounding_of_the_times_changes_nothing():
    clip = [millimetres(hand((0.01 * frame, 0.08, 0.6))) for frame in range(6)]
    tracker = HandTracker(CAMERA)
    for frame, (depth, (expected,)) in enumerate(zip(clip, tracked(clip), strict=True)):
        (found,) = tracker.track(depth=depth, time=round(1.7e9 + frame / 30, 3))
        assert (found.joints == expected.joints).all()


def test_a_track_has_one_hand_size():
    truths = [hand(curl=0.06 * frame, turn=(0, 0.04 * frame, 0)) for frame in range(24)]
    clip = [millimetres(truth, noise=2, seed=seed) for seed, truth in enumerate(truths)]
    results = tracked(clip, mesh=True)[12:]
    stills = [HandTracker(CAMERA).detect(depth=depth) for depth in clip[12:]]
    sizes, still_sizes = ([hand_length(x.joints) for (x,) in each] for each in (results, stills))
    assert np.ptp(sizes) < min(0.002, np.ptp(still_sizes) / 8)
    assert np.ptp([each.mesh.scale for (each,) in results]) < 0.01
    assert sizes[-1] == pytest.approx(hand_length(truths[0].joints), rel=0.04)
