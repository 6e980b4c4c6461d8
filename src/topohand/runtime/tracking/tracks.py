"""Follows hands in the world frame, running the detector only when one may be missing."""

import math
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from topohand.errors import InputError
from topohand.geometry import length
from topohand.runtime.batching import BatchingPool
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.search.base import SURE_OF_SIDE
from topohand.runtime.search.interface import HandSearch
from topohand.runtime.tracking.distance import DistanceFilter
from topohand.runtime.tracking.filters import JointFilter, RunningShape
from topohand.runtime.tracking.flips import excess_turn, held_still, turned_back

_DEFAULT_INTERVAL = 1 / 30
_TICKS_A_SECOND = 240
"""Each crop follows from the last, so the least difference grows. Counting in ticks lets a clip
give the same hands however its container rounded the times."""
_CHECK_INTERVAL, _THOROUGH_INTERVAL = 0.15, 1.0
"""While hands are followed, seconds between the detector's checks for further or false ones, and
between its checks for small ones."""
_MEMORY_SECONDS, _MEMORY_FRAMES = 1.0, 10
"""A lost hand keeps its id until both have passed."""
_RETRIES = 3
"""Frames for which the estimator still looks for a lost hand where it should be."""
_REACH, _SPEED = 0.12, 1.0
"""It may come back this many metres from where it was expected, plus this many each second."""
_MOST_SIDE_EVIDENCE = 30.0
"""A logit. The cap lets a track that began on the wrong side turn round."""


@dataclass
class Track:
    filter: JointFilter
    shape: RunningShape
    seen: HandEstimate
    """The latest estimate, unfiltered."""
    seen_at: float
    distance: DistanceFilter = field(default_factory=DistanceFilter)
    left_logit: float = 0.0
    missed_frames: int = 0
    flipped: bool = False
    """The latest estimate had turned further than a palm can."""

    def expected(self, time: float) -> HandROI:
        joints = self.filter.predict(time - self.seen_at)
        roi = HandROI.at(joints, self.left_logit > 0, self.shape.length)
        return replace(roi, velocity=self.filter.velocity)

    def follow(self, search: HandSearch, time: float, confirm: bool) -> HandEstimate | None:
        estimate = search.track(self.expected(time), confirm)
        if estimate and self._excess_turn(estimate, time) is not None:
            # Another crop often sees it rightly.
            again = search.track(estimate.roi, confirm)
            return again if again and self._excess_turn(again, time) is None else estimate
        return estimate

    def update(self, estimate: HandEstimate, time: float) -> HandEstimate:
        """The filtered hand."""
        self.left_logit = accumulate_side(self.left_logit, estimate)
        excess, was_flipped = self._excess_turn(estimate, time), self.flipped
        self.flipped = excess is not None
        if excess is not None:
            before = self.filter.predict(0)
            estimate = (
                turned_back(estimate, excess) if was_flipped else held_still(estimate, before)
            )
        estimate = self.distance.update(estimate, time - self.seen_at)
        joints = self.filter.update(estimate, time - self.seen_at)
        self.seen, self.seen_at, self.missed_frames = estimate, time, 0
        self.shape.update(estimate)
        return self.shape.apply(replace(estimate, joints=joints).with_side(self.left_logit))

    def _excess_turn(self, estimate: HandEstimate, time: float) -> np.ndarray | None:
        return excess_turn(self.filter.predict(0), estimate.joints, time - self.seen_at)


def accumulate_side(left_logit: float, estimate: HandEstimate) -> float:
    return min(max(left_logit + estimate.left_logit, -_MOST_SIDE_EVIDENCE), _MOST_SIDE_EVIDENCE)


def within_reach(metres: float, seconds: float) -> bool:
    """Whether a hand that was lost so long ago can have come so far."""
    return metres < _REACH + _SPEED * seconds


class Tracks:
    def __init__(self, pool: BatchingPool, most: int, only_left: bool | None = None) -> None:
        self._pool, self.most, self._only_left = pool, most, only_left
        self.by_id: dict[int, Track] = {}
        self._new_ids = count()
        self._given_time: float | None = None
        self._ticks, self._checked_at, self._thorough_at = 0, -math.inf, -math.inf

    @property
    def time(self) -> float:
        """Seconds from the first frame to the latest."""
        return self._ticks / _TICKS_A_SECOND

    def update(self, search: HandSearch, time: float | None) -> dict[int, HandEstimate]:
        """The hands in this frame by id. A hand that is not seen is not reported."""
        self._advance(time)
        time, tracks = self.time, self.by_id
        if due := time - self._checked_at >= _CHECK_INTERVAL:
            self._checked_at = time
        seen = self._follow(
            search, [id for id, x in tracks.items() if not x.missed_frames], due, {}
        )
        if len(seen) < self.most and (due or len(seen) < len(tracks) or not seen):
            if thorough := due and (not seen or time - self._thorough_at >= _THOROUGH_INTERVAL):
                self._thorough_at = time
            for estimate in search.find(self.most - len(seen), list(seen.values()), thorough):
                seen[self._associate(estimate, seen)] = estimate
            lost = [
                id for id, x in tracks.items() if id not in seen and 0 < x.missed_frames <= _RETRIES
            ]
            seen = self._follow(search, lost[: self.most - len(seen)], True, seen)

        if len(seen) == 2 and self._only_left is None:
            (this, one), (that, other) = seen.items()
            seen = {this: one.beside(other), that: other.beside(one)}
        for id in tracks.keys() - seen.keys():
            tracks[id].missed_frames += 1
        hands = {id: tracks[id].update(seen[id], time) for id in sorted(seen)}
        for id in [id for id, x in hands.items() if self._only_left not in (None, x.is_left)]:
            del hands[id], tracks[id]
        return hands

    def _advance(self, time: float | None) -> None:
        """Move the clock on, and forget the hands that have been lost for too long."""
        last = self._given_time
        if time is None:
            time = 0.0 if last is None else last + _DEFAULT_INTERVAL
        if not math.isfinite(time):
            raise InputError(f"time must be a number of seconds, not {time}")
        if last is not None and time < last:
            raise InputError(f"time went back from {last} to {time}; call reset() between clips")
        if last is not None and time > last:
            self._ticks += max(1, round(min(time - last, 1e6) * _TICKS_A_SECOND))
        self._given_time = time
        self.by_id = {
            id: track
            for id, track in self.by_id.items()
            if track.missed_frames <= _MEMORY_FRAMES or self.time - track.seen_at <= _MEMORY_SECONDS
        }

    def _follow(
        self, search: HandSearch, ids: list[int], confirm: bool, known: dict[int, HandEstimate]
    ) -> dict[int, HandEstimate]:
        """`known` and these tracks' hands. Of two tracks on one hand, the likelier keeps it."""
        each = self._pool.map if len(ids) > 1 else map
        estimates = each(lambda id: self.by_id[id].follow(search, self.time, confirm), ids)
        found = {id: estimate for id, estimate in zip(ids, estimates, strict=True) if estimate}
        seen = dict(known)
        if len(found) > 1:
            found = dict(sorted(found.items(), key=lambda item: self._mismatch(*item)))
        for id in found:
            if not any(map(found[id].is_same_hand, seen.values())):
                seen[id] = found[id]
        return seen

    def _associate(self, estimate: HandEstimate, taken: dict[int, HandEstimate]) -> int:
        """The id of the lost hand that `estimate` most likely is, or that of a new track."""
        candidates = [
            id
            for id, track in self.by_id.items()
            if id not in taken and not self._contradicts(id, estimate)
            if within_reach(self._innovation(id, estimate), self.time - track.seen_at)
        ]
        if candidates:
            id = min(candidates, key=lambda id: self._innovation(id, estimate))
            self.by_id[id].filter.jump_to(estimate.roi.centre)
            return id
        id, shape = next(self._new_ids), RunningShape(estimate.length)
        self.by_id[id] = Track(JointFilter(estimate.joints), shape, estimate, self.time)
        return id

    def _contradicts(self, id: int, estimate: HandEstimate) -> bool:
        against = -estimate.left_logit if self.by_id[id].left_logit > 0 else estimate.left_logit
        return against > SURE_OF_SIDE

    def _mismatch(self, id: int, estimate: HandEstimate) -> tuple[bool, float]:
        # A doubtful estimate stays where it was expected, which says little for it.
        doubt = 2 * float(estimate.uncertainty.mean())
        return estimate.handedness_logit < 0, self._innovation(id, estimate) + doubt

    def _innovation(self, id: int, estimate: HandEstimate) -> float:
        """Metres between an estimate and where a track expected its hand."""
        offset = estimate.roi.centre - self.by_id[id].expected(self.time).centre
        if not estimate.is_measured:
            # A distance from size is too rough to tell two hands apart.
            ray = estimate.ray
            offset = offset - 0.7 * (offset @ ray) * ray
        return float(length(offset))
