"""Follows hands through a clip, running the detector only when one may be missing."""

import math
from dataclasses import dataclass, replace
from itertools import count

from topohand.errors import InputError
from topohand.geometry import length
from topohand.runtime.batching import BatchingPool
from topohand.runtime.estimator import HandEstimate, HandROI
from topohand.runtime.filters import JointFilter, RunningShape
from topohand.runtime.search.base import SURE_OF_SIDE
from topohand.runtime.search.rgbd import Search

_DEFAULT_INTERVAL = 1 / 30
_TICKS_A_SECOND = 240
"""Each crop follows from the last, so the least difference grows. Counting in ticks lets a clip
give the same hands however its container rounded the times."""
_CHECK_INTERVAL = 0.15
"""While hands are followed, seconds between the detector's checks for further or false ones."""
_MEMORY_SECONDS, _MEMORY_FRAMES = 1.0, 10
"""A lost hand keeps its id until both have passed."""
_REACH, _SPEED = 0.12, 1.0
"""It may come back this many metres from where it was expected, plus this many each second."""
_MOST_HANDEDNESS_LOGIT = 30.0
"""Log odds. The cap lets a track that began on the wrong side turn round."""


@dataclass
class _Track:
    filter: JointFilter
    is_left: bool
    handedness_logit: float
    seen_at: float
    shape: RunningShape
    missed_frames: int = 0

    def expected(self, time: float) -> HandROI:
        return HandROI.at(self.filter.predict(time - self.seen_at), self.is_left, self.shape.length)

    def update(self, estimate: HandEstimate, time: float) -> HandEstimate:
        agreement = 1 if estimate.is_left == self.is_left else -1
        evidence = self.handedness_logit + agreement * estimate.handedness_logit
        self.is_left ^= evidence < 0
        self.handedness_logit = min(abs(evidence), _MOST_HANDEDNESS_LOGIT)
        joints = self.filter.update(estimate.joints, estimate.uncertainty, time - self.seen_at)
        self.seen_at, self.missed_frames = time, 0
        self.shape.update(estimate)
        return self.shape.apply(replace(estimate, joints=joints, is_left=self.is_left))


class Tracks:
    def __init__(self, pool: BatchingPool) -> None:
        self._pool = pool
        self._tracks: dict[int, _Track] = {}
        self._new_ids = count()
        self._time: float | None = None
        self._ticks, self._checked_at = 0, -math.inf

    def update(self, search: Search, most: int, time: float | None) -> dict[int, HandEstimate]:
        """The hands in this frame by id. A hand that is not seen is not reported."""
        time = self._advance(time)
        followed = [id for id, track in self._tracks.items() if not track.missed_frames]
        if due := time - self._checked_at >= _CHECK_INTERVAL:
            self._checked_at = time
        each = self._pool.map if len(followed) > 1 else map
        estimates = each(lambda id: search.track(self._tracks[id].expected(time), due), followed)
        seen = {id: estimate for id, estimate in zip(followed, estimates, strict=True) if estimate}
        self._merge_duplicates(search, seen, time)

        lost = any(id not in seen for id in self._tracks)
        if len(seen) < most and (due or lost or not seen):
            for estimate in search.find(most - len(seen), list(seen.values()), thorough=due):
                seen[self._associate(estimate, time, seen)] = estimate

        for id, track in self._tracks.items():
            if id not in seen:
                track.missed_frames += 1
        return {id: self._tracks[id].update(seen[id], time) for id in sorted(seen)}

    def _advance(self, time: float | None) -> float:
        """Move the clock on, and forget the hands that have been lost for too long."""
        if time is None:
            time = 0.0 if self._time is None else self._time + _DEFAULT_INTERVAL
        if not math.isfinite(time):
            raise InputError(f"time must be a number of seconds, not {time}")
        if self._time is not None and time < self._time:
            raise InputError(
                f"time went back from {self._time} to {time}; call reset() between clips"
            )
        if self._time is not None and time > self._time:
            self._ticks += max(1, round(min(time - self._time, 1e6) * _TICKS_A_SECOND))
        self._time, time = time, self._ticks / _TICKS_A_SECOND
        self._tracks = {
            id: track
            for id, track in self._tracks.items()
            if track.missed_frames <= _MEMORY_FRAMES or time - track.seen_at <= _MEMORY_SECONDS
        }
        return time

    def _merge_duplicates(self, search: Search, seen: dict[int, HandEstimate], time: float) -> None:
        """Where two tracks have settled on one hand, keep the one that expected it there."""
        kept: list[HandEstimate] = []
        for id in sorted(seen, key=lambda id: self._innovation(id, seen[id], time)):
            if search.is_duplicate(seen[id].roi, kept):
                del seen[id]
            else:
                kept.append(seen[id])

    def _associate(
        self, estimate: HandEstimate, time: float, taken: dict[int, HandEstimate]
    ) -> int:
        """The id of the lost hand that `estimate` most likely is, or that of a new track."""
        candidates = [
            id
            for id, track in self._tracks.items()
            if id not in taken
            and (track.is_left == estimate.is_left or estimate.handedness_logit < SURE_OF_SIDE)
            and self._innovation(id, estimate, time) < _REACH + _SPEED * (time - track.seen_at)
        ]
        if candidates:
            id = min(candidates, key=lambda id: self._innovation(id, estimate, time))
            # How it got here is unknown, and the jump must not be taken for its speed.
            self._tracks[id].filter = JointFilter(estimate.joints)
            return id
        id = next(self._new_ids)
        self._tracks[id] = _Track(
            JointFilter(estimate.joints), estimate.is_left, 0.0, time, RunningShape(estimate.length)
        )
        return id

    def _innovation(self, id: int, estimate: HandEstimate, time: float) -> float:
        """Metres between an estimate and where a track expected its hand."""
        return float(length(estimate.roi.centre - self._tracks[id].expected(time).centre))
