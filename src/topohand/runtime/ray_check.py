"""Sees that a rig's cameras are where they are said to be: their rays to a hand must meet.

Each view finds its hands alone here, since a crop that another view places would beg the question.
A camera that has passed is left alone for a while, and then asked again in case it was moved.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations, product
from statistics import fmean, median

from topohand.errors import InputError
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.search.rgbd import Search
from topohand.runtime.view_fusion import Meeting

_WIDEST_GAP, _WIDEST_ANGLE = 0.02, 0.02
"""Metres between two rays, or radians if that is more."""
_GROSS_GAP = 0.06
"""Metres. One such miss fails a frame, since a wrong camera may still meet most of the others."""
_USUAL_SPEED = 1.0
"""Metres a second, for a hand that two cameras saw at different times."""
_PASSES_NEEDED, _FAILURES_NEEDED = 2, 8
_FRAMES_BETWEEN, _FRAMES_TRUSTED = 4, 300
_FAILURES_AFTER_PASSING = 30
"""More, since in a long recording two cameras will sometimes each see another person's hand."""
_SURE_OF_HAND, _SURE_OF_SIDE = 2.0, 3.0
"""Logits."""


@dataclass
class _Record:
    has_passed_before: bool = False
    shares: list[float] = field(default_factory=list)
    """For each frame, the share of the other cameras whose rays this one's met."""
    misses: list[Meeting] = field(default_factory=list)

    @property
    def passes(self) -> int:
        return sum(share > 0.5 for share in self.shares)

    @property
    def has_passed(self) -> bool:
        """A wrong camera's rays also meet the others' now and then."""
        return self.passes >= max(_PASSES_NEEDED, len(self.shares) / 2)

    @property
    def failures(self) -> int:
        """They count only while they are most of its frames by far."""
        return (len(self.shares) - self.passes) * (self.passes < len(self.shares) / 3)


class RayCheck:
    """For the frames of one rig, in order."""

    def __init__(self, most_hands: int) -> None:
        self._most, self._records = max(most_hands, 2), dict[str, _Record]()
        self._frames = self._looks = 0

    @property
    def is_reassured(self) -> bool:
        """Some rays have met, and no camera is in doubt."""
        records = self._records.values()
        return any(x.passes for x in records) and not any(x.failures for x in records)

    def add(self, views: Mapping[str, Search], lags: Mapping[str, float], is_still: bool) -> None:
        """Raises an `InputError` once a camera has failed often enough."""
        is_due, self._frames = is_still or not self._frames % _FRAMES_BETWEEN, self._frames + 1
        records = {name: self._records.setdefault(name, _Record()) for name in views}
        if not self._frames % _FRAMES_TRUSTED:
            passed = [name for name, x in records.items() if x.has_passed]
            self._records |= {name: _Record(has_passed_before=True) for name in passed}
        if not is_due:
            return
        self._looks += 1
        unproven = [name for name in views if not records[name].has_passed]
        hands = {name: views[name].find(self._most, thorough=is_still) for name in unproven}
        if not any(hands.values()):
            return
        hands |= {x: views[x].find(self._most, thorough=is_still) for x in views if x not in hands}
        outcomes: dict[str, list[Meeting | None]] = {name: [] for name in views}
        # Two cameras may each see another hand. Among more, that is likelier a mistaken side.
        trusts_sides = sum(map(bool, hands.values())) == 2
        for pair in combinations(views, 2):
            this, that = pair
            seconds = abs(lags[this] - lags[that])
            for outcome in _compared(hands[this], hands[that], seconds, trusts_sides):
                for name in pair:
                    outcomes[name].append(outcome)
        is_one_hand = max(map(len, hands.values())) == 1
        for name in filter(outcomes.get, unproven):
            share = fmean(x is None for x in outcomes[name])
            is_gross = is_one_hand and any(x and x.gap > _GROSS_GAP for x in outcomes[name])
            records[name].shares.append(min(share, 0.5) if is_gross else share)
            records[name].misses += filter(None, outcomes[name])
        self._judge(_FAILURES_NEEDED)

    def conclude(self) -> None:
        """At the end of an input, which may have been too short for the usual evidence."""
        self._judge(min(math.ceil(self._looks / 2), _FAILURES_NEEDED))

    def _judge(self, failures: int) -> None:
        if not any(
            x.failures >= (_FAILURES_AFTER_PASSING if x.has_passed_before else max(failures, 1))
            for x in self._records.values()
        ):
            return
        shares = {name: fmean(x.shares) for name, x in self._records.items() if x.failures}
        worst = [name for name in shares if shares[name] <= min(shares.values()) + 0.1]
        raise InputError(_refusal(worst, self._records[worst[0]].misses))


def _compared(
    these: list[HandEstimate], those: list[HandEstimate], seconds: float, trusts_sides: bool
) -> list[Meeting | None]:
    """[None] if the two views' rays meet, [the best miss] if they should, and else nothing."""
    misses = []
    for this, that in product(these, those):
        meeting, distance = Meeting.of(this, that), max(this.distance, that.distance)
        allowed = max(_WIDEST_GAP, _WIDEST_ANGLE * distance) + _USUAL_SPEED * seconds
        allowed += max(this.uncertainty.mean(), that.uncertainty.mean()) / 2
        if meeting.gap < allowed and meeting.is_hand_sized:
            return [None]
        is_sure_of_sides = min(this.handedness_logit, that.handedness_logit) > _SURE_OF_SIDE
        are_two_hands = trusts_sides and is_sure_of_sides and this.is_left != that.is_left
        if min(this.presence_logit, that.presence_logit) > _SURE_OF_HAND and not are_two_hands:
            misses.append(meeting)
    return [min(misses, key=lambda x: x.gap)] if misses else []


def _refusal(names: list[str], misses: list[Meeting]) -> str:
    subject = (
        f"camera {names[0]} disagrees with the others"
        if len(names) == 1
        else f"cameras {' and '.join(names)} disagree"
    )
    cause = f"the rays to a hand miss by {1000 * median(x.gap for x in misses):.0f} mm"
    if not any(x.is_hand_sized for x in misses):
        cause = "the rays to a hand meet nowhere that it could be"
    return (
        f"{subject}: {cause}; check the pose, its unit and the time offset, or find them with "
        "`topohand calibrate`"
    )
