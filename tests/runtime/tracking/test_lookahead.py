"""Looking ahead, on scripted estimates, so that each fault of a network can be staged exactly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.staging import CAMERA, gap_mm, hand
from topohand.images.frame import Frame
from topohand.runtime.batching import BatchingPool
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.search.rgbd import Search
from topohand.runtime.tracking.lookahead import look_ahead
from topohand.runtime.tracking.tracks import Tracks

JOINTS = hand().joints.astype(float)
BLANK = Frame.checked(np.zeros((480, 640, 3), "u1"), None, CAMERA)


def seen(x=0.0, left_logit=-8.0, joints=JOINTS):
    moved = joints + np.array([x, 0, 0])
    estimate = HandEstimate(moved, np.full(21, 0.006), 0.18, 9.0, False, 0.0, False, True, None)
    return estimate.with_side(left_logit)


class Scripted(Search):
    """Its detector finds the `detected` hands; its estimator also follows the `faint` ones."""

    def __init__(self, detected=(), faint=()):
        self.frame, self._detected, self._all = BLANK, detected, [*detected, *faint]

    def find(self, most, known=(), thorough=True):
        return [x for x in self._detected if not any(map(x.is_same_hand, known))][:most]

    def track(self, roi, confirm):
        near = (x for x in self._all if np.linalg.norm(x.roi.centre - roi.centre) < 0.08)
        return next((x.with_side(x.left_logit) for x in near), None)


def ahead(searches, fill=False):
    frames = ((None, search, index / 30) for index, search in enumerate(searches))
    return [hands for _, _, hands in look_ahead(Tracks(BatchingPool(1), 2), frames, fill)]


def causal(searches):
    tracks = Tracks(BatchingPool(1), 2)
    return [tracks.update(search, index / 30) for index, search in enumerate(searches)]


def test_later_frames_settle_the_side():
    clip = [Scripted([seen(left_logit=1.0 if frame < 5 else -8.0)]) for frame in range(20)]
    assert causal(clip)[0][0].is_left
    assert [hands[0].is_left for hands in ahead(clip)] == [False] * 20


def test_a_hand_of_one_frame_is_dropped_and_uses_up_no_id():
    clip = [Scripted([seen(0.3)] if frame == 0 else [seen()] * (frame > 5)) for frame in range(12)]
    assert [list(hands) for hands in ahead(clip)] == [[]] * 6 + [[0]] * 6


def test_a_recording_of_one_frame_keeps_its_hand():
    assert list(ahead([Scripted([seen()])])[0]) == [0]


def test_a_hand_found_late_is_followed_backwards():
    clip = [Scripted()] * 2 + [Scripted(faint=[seen()])] * 10 + [Scripted([seen()])] * 5
    assert [len(hands) for hands in ahead(clip)] == [0] * 2 + [1] * 15


def test_a_hidden_hand_keeps_its_id_and_is_not_reported():
    both, one = Scripted([seen(-0.2, 8.0), seen(0.2)]), Scripted([seen(-0.2, 8.0)])
    clip = [both] * 10 + [one] * 90 + [both] * 10
    assert list(causal(clip)[-1]) == [0, 2]
    assert [list(hands) for hands in ahead(clip)] == [[0, 1]] * 10 + [[0]] * 90 + [[0, 1]] * 10


@pytest.mark.parametrize(("gap", "is_filled"), [(6, True), (25, False)])
def test_only_a_short_gap_is_filled(gap, is_filled):
    hidden = range(10, 10 + gap)
    clip = [Scripted([seen(0.002 * frame)] * (frame not in hidden)) for frame in range(50)]
    results = ahead(clip, fill=True)
    assert [bool(results[frame]) for frame in hidden] == [is_filled] * gap
    for frame, hands in enumerate(results):
        for each in hands.values():
            assert each.is_filled == (frame in hidden)
            assert gap_mm(each.joints, seen(0.002 * frame).joints) < 0.5


@pytest.mark.parametrize("follow", [ahead, causal])
def test_a_palm_that_flips_for_a_frame_is_overruled(follow):
    centre = JOINTS.mean(0)
    flipped = Rotation.from_rotvec([0, 3, 0]).apply(JOINTS - centre) + centre
    clip = [Scripted([seen(joints=flipped if frame == 8 else JOINTS)]) for frame in range(16)]
    assert max(gap_mm(hands[0].joints, JOINTS) for hands in follow(clip)) < 2


def test_smoothing_has_half_the_jitter_of_filtering_and_no_lag():
    places = 0.1 * np.sin(np.arange(90) / 10)
    noises = np.random.default_rng(0).normal(0, 0.0015, (90, 21, 3))
    clip = [
        Scripted([seen(x, joints=JOINTS + noise)]) for x, noise in zip(places, noises, strict=True)
    ]
    truth = np.array([seen(x).joints for x in places])
    smooth, filtered = (np.array([x[0].joints for x in f(clip)]) - truth for f in (ahead, causal))
    jitters = [np.median(np.linalg.norm(np.diff(x, 2, axis=0), axis=2)) for x in (smooth, filtered)]
    assert jitters[0] < jitters[1] / 2
    assert abs(smooth.mean(1)).max() < 0.002


def test_rows_stream_and_those_before_a_fault_are_kept():
    taken, given = [], []

    def frames():
        for index in range(100):
            taken.append(index)
            yield index, Scripted([seen()]), index / 30
        raise OSError("cut short")

    def read():
        for index, _, _ in look_ahead(Tracks(BatchingPool(1), 2), frames(), False):
            given.append(index)
            assert len(taken) - index < 30

    with pytest.raises(OSError, match="cut short"):
        read()
    assert given == taken


def test_large_frames_shorten_the_window():
    search, taken = Scripted([seen()]), []
    pixels = np.broadcast_to(np.uint8(0), (2160, 3840, 3))
    search.frame = replace(BLANK, color=replace(BLANK.color, values=pixels))
    frames = ((taken.append(index), search, index / 60) for index in range(100))
    next(look_ahead(Tracks(BatchingPool(1), 2), frames, False))
    assert len(taken) * pixels.nbytes < 400e6
