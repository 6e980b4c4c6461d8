"""Tracks a recording, holding each frame back until those just after it have been seen.

The window is bounded, so rows still stream and memory stays flat.
"""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from topohand.geometry import length
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.search.interface import HandSearch
from topohand.runtime.tracking.flips import excess_turn
from topohand.runtime.tracking.smoother import smoothed
from topohand.runtime.tracking.tracks import Track, Tracks, accumulate_side, within_reach

Tag = TypeVar("Tag")

_WINDOW_SECONDS, _WINDOW_FRAMES, _WINDOW_BYTES = 0.8, 48, 300e6
"""A frame is let go once the window passes any of these."""
_FEWEST_FRAMES, _GLIMPSE = 3, 0.15
"""A hand is taken to be false if, within so many seconds either way, it shows in fewer frames than
this, and in under half of them."""
_LONGEST_FILLED_GAP = 0.5
_LONGEST_ABSENCE = 10.0
"""Seconds for which a hidden hand keeps its id."""


@dataclass
class _Step:
    time: float
    hands: dict[int, HandEstimate]
    """Unfiltered, by the id of their track."""


@dataclass
class _Waiting(Generic[Tag]):
    tag: Tag
    search: HandSearch
    step: _Step
    tracks: dict[int, Track]
    """Those that were alive at this frame, or were later followed back to it."""


@dataclass
class _Identity:
    """A hand as it has been reported so far. Several tracks may follow it in turn."""

    track: int
    hand: HandEstimate
    time: float


def look_ahead(
    tracks: Tracks, frames: Iterable[tuple[Tag, HandSearch, float]], fill: bool
) -> Generator[tuple[Tag, HandSearch, dict[int, HandEstimate]], None, None]:
    """From each frame's tag, search and time, to its tag, search and hands by id."""
    window = _Window[Tag](tracks, fill)
    try:
        for frame in frames:
            yield from window.push(*frame)
    except Exception:
        # The frames before a damaged one are still good.
        yield from window.flush()
        raise
    yield from window.flush()


@dataclass
class _Window(Generic[Tag]):
    tracks: Tracks
    fill: bool
    _waiting: deque[_Waiting[Tag]] = field(default_factory=deque)
    _past: deque[_Step] = field(default_factory=lambda: deque(maxlen=_WINDOW_FRAMES))
    _left_logits: dict[int, float] = field(default_factory=dict)
    _identities: dict[int, _Identity] = field(default_factory=dict)
    _new_ids: Iterator[int] = field(default_factory=count)

    def push(
        self, tag: Tag, search: HandSearch, time: float
    ) -> Iterator[tuple[Tag, HandSearch, dict[int, HandEstimate]]]:
        ids, waiting = self.tracks.update(search, time), self._waiting
        step = _Step(self.tracks.time, {id: self.tracks.by_id[id].seen for id in ids})
        for id in ids:
            self._follow_back(id, step)
        waiting.append(_Waiting(tag, search, step, dict(self.tracks.by_id)))
        most = min(_WINDOW_FRAMES, _WINDOW_BYTES / search.frame.nbytes)
        while len(waiting) > max(most, 1) or step.time - waiting[0].step.time > _WINDOW_SECONDS:
            yield self._release()

    def flush(self) -> Iterator[tuple[Tag, HandSearch, dict[int, HandEstimate]]]:
        while self._waiting:
            yield self._release()

    def _follow_back(self, id: int, later: _Step) -> None:
        """Look for a hand in the frames before the one where it was found."""
        track = self.tracks.by_id[id]
        for frame in reversed(self._waiting):
            hands, after = frame.step.hands, later.hands[id]
            if id in hands or len(hands) >= self.tracks.most:
                return
            hand = frame.search.track(after.with_side(track.left_logit).roi, confirm=True)
            if not hand or any(map(hand.is_same_hand, hands.values())):
                return
            if excess_turn(after.joints, hand.joints, later.time - frame.step.time) is not None:
                return
            hands[id], frame.tracks[id], later = hand, track, frame.step

    def _release(self) -> tuple[Tag, HandSearch, dict[int, HandEstimate]]:
        frame = self._waiting.popleft()
        self._past.append(now := frame.step)
        steps = [x for x in self._past if now.time - x.time <= _WINDOW_SECONDS]
        steps += [x.step for x in self._waiting]
        self._left_logits = {id: self._left_logits.get(id, 0.0) for id in frame.tracks}
        hands: dict[int, HandEstimate] = {}
        for id in sorted(frame.tracks, key=lambda id: id not in now.hands):
            hand = self._settled(id, now, steps) if len(hands) < self.tracks.most else None
            if hand and not (hand.is_filled and any(map(hand.is_same_hand, hands.values()))):
                hands[id] = frame.tracks[id].shape.apply(hand)
        return frame.tag, frame.search, self._identified(hands, now.time)

    def _settled(self, id: int, now: _Step, steps: list[_Step]) -> HandEstimate | None:
        if id not in now.hands and not self.fill:
            return None
        seen = [step for step in steps if id in step.hands]
        hands, offsets = [x.hands[id] for x in seen], [x.time - now.time for x in seen]
        if id in now.hands:
            around = [id in step.hands for step in steps if abs(step.time - now.time) <= _GLIMPSE]
            if sum(around) < min(_FEWEST_FRAMES, len(around) / 2):
                return None
            index = next(index for index, step in enumerate(seen) if step is now)
            self._left_logits[id] = accumulate_side(self._left_logits[id], hands[index])
        else:
            index = sum(offset <= 0 for offset in offsets)
            if (
                not 0 < index < len(seen)
                or offsets[index] - offsets[index - 1] > _LONGEST_FILLED_GAP
            ):
                return None
            share = offsets[index - 1] / (offsets[index - 1] - offsets[index])
            hands.insert(index, _interpolated(hands[index - 1], hands[index], share))
            offsets.insert(index, 0.0)
        # The evidence is capped in each direction, so a track can still pass to the other hand.
        left_logit = self._left_logits[id] + reduce(accumulate_side, hands[:index:-1], 0.0)
        joints = smoothed(hands, np.array(offsets), index)
        return replace(hands[index], joints=joints).with_side(left_logit)

    def _identified(self, hands: dict[int, HandEstimate], time: float) -> dict[int, HandEstimate]:
        """From the ids of tracks to those of hands, now that their sides are settled."""
        known = self._identities
        free = {id: x for id, x in known.items() if time - x.time <= _LONGEST_ABSENCE}
        self._identities, identified = dict(free), {}
        tracked = {identity.track for identity in free.values()}
        for track, hand in sorted(hands.items(), key=lambda item: item[0] not in tracked):
            alike = {id: x for id, x in free.items() if x.hand.is_left == hand.is_left}
            gaps = {id: math.dist(x.hand.roi.centre, hand.roi.centre) for id, x in alike.items()}
            ranked = [
                (x.track != track, gaps[id], id)
                for id, x in alike.items()
                if x.track == track or within_reach(gaps[id] / 2, time - x.time)
            ]
            id = min(ranked)[2] if ranked else next(self._new_ids)
            free.pop(id, None)
            self._identities[id], identified[id] = _Identity(track, hand, time), hand
        return dict(sorted(identified.items()))


def _interpolated(before: HandEstimate, after: HandEstimate, share: float) -> HandEstimate:
    """The hand could have been anywhere between the two, and its uncertainty says so."""
    change = after.joints - before.joints
    uncertainty = np.maximum(before.uncertainty, after.uncertainty)
    return replace(
        before,
        joints=before.joints + share * change,
        uncertainty=uncertainty + share * (1 - share) * length(change),
        is_filled=True,
    )
