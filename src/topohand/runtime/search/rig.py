"""The search of what several cameras saw at one moment.

A hand's expected place sets a crop in every view, and the estimates are fused. Detectors are needed
only for a new hand, and to measure the distance of one that a single view has.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations, product
from statistics import fmean

from topohand.geometry import sideways_gap
from topohand.images.rig_frame import RigFrame
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.search.base import SURE_OF_HAND, SURE_OF_SIDE
from topohand.runtime.search.rgbd import Search
from topohand.runtime.view_fusion import Meeting, fuse_views, voted_side

_WIDEST_GAP, _WIDEST_RATIO = 0.05, math.log(1.45)
"""Metres between two views' rays to one hand, and the log of the ratio of its lengths in them."""
_OTHER_SIDE_COST = 0.3
"""As a share of those limits. One view often mistakes the side."""
_ACCOUNTED_FOR = 0.05
"""Metres across a view, from a known hand."""
_MISPLACED = 0.25
"""Metres. So near a known hand, one that two more cameras cannot see is an outvoted view of it."""
_IN_FRONT = 0.05
"""Metres along a view."""
_SURE_ALONE = 2.5
"""The logit that a new hand needs if other cameras look its way and see none."""


class Turns:
    """Through a clip, the views take turns at each job that needs a detector."""

    def __init__(self) -> None:
        self._taken = Counter[Hashable]()

    def next(self, job: Hashable, views: Sequence[Search]) -> Search:
        self._taken[job] += 1
        return views[self._taken[job] % len(views)]


class RigSearch:
    def __init__(
        self, frame: RigFrame, views: Sequence[Search], turns: Turns, last: Sequence[HandROI]
    ) -> None:
        """`last` are the hands of the frame before, which may hide each other."""
        self.frame, self._views, self._turns, self._last = frame, views, turns, last

    def find(
        self, most: int, known: Sequence[HandEstimate] = (), thorough: bool = True
    ) -> list[HandEstimate]:
        def new_in(view: Search) -> list[HandEstimate]:
            return view.find(most, [x for x in known if _shows(view, x.roi)], thorough)

        views = [view for view in self._views if view.frame.image]
        if known and not new_in(self._turns.next(("find", thorough), views)):
            return []
        observations, found = [*map(new_in, views)], list[HandEstimate]()
        alone = sorted((x for each in observations for x in each), key=lambda x: -x.presence_logit)
        for seeds in [*_likely_pairs(observations), *([x] for x in alone)]:
            others = [*known, *found]
            if len(found) == most or any(x.is_same_hand(y) for x in seeds for y in others):
                continue
            hand = self._verified(seeds, others)
            if hand and not any(map(hand.is_same_hand, others)):
                found += [hand] * (hand.is_triangulated or self._stands_alone(hand, others))
        return sorted(found, key=lambda x: -x.presence_logit)

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        seen = self._glances(roi)
        fused = fuse_views([*seen.values()])
        if not seen or (fused and fused.presence_logit > SURE_OF_HAND):
            return fused
        view = min(seen, key=lambda x: _across(seen[x], roi) * seen[x].uncertainty.mean())
        hand = seen[view]
        if hand.presence_logit < SURE_OF_HAND and not view.track(roi, confirm):
            return None
        return fused or (self._with_partner(hand, view) if confirm else None) or hand

    def _glances(self, roi: HandROI) -> dict[Search, HandEstimate]:
        """Each as it would have been at the first view's moment."""
        seen = {}
        for view, lag in zip(self._views, self.frame.lags, strict=True):
            moved = lag * roi.velocity
            if _shows(view, roi) and (hand := view.glance(replace(roi, centre=roi.centre + moved))):
                seen[view] = hand.shifted(-moved) if lag else hand
        return {
            view: hand
            for view, hand in seen.items()
            if not any(_is_of_nearer_hand(hand, roi, other) for other in self._last)
        }

    def _verified(
        self, seeds: Sequence[HandEstimate], others: Sequence[HandEstimate] = ()
    ) -> HandEstimate | None:
        """The hand in all the views, from one or two of them. One alone is its own last resort."""

        def fused_at(roi: HandROI) -> HandEstimate | None:
            seen = self._glances(roi).values()
            return fuse_views([x for x in seen if not any(map(x.is_same_hand, others))])

        roi = replace(seeds[0].roi, is_left=voted_side(seeds) > 0)
        if len(seeds) == 2:
            meeting = Meeting.of(*seeds)
            roi = replace(roi, centre=meeting.centre, length=fmean(meeting.lengths))
        hand = fused_at(roi)
        if hand is None:
            return seeds[0] if len(seeds) == 1 else None
        left_logit = hand.left_logit + voted_side(seeds)
        if (left_logit > 0) != roi.is_left:
            hand = fused_at(hand.with_side(left_logit).roi) or hand
        return hand.with_side(left_logit)

    def _with_partner(self, hand: HandEstimate, seen_by: Search) -> HandEstimate | None:
        """A distance from size may be too wrong for other views' crops, so one of them searches."""
        others = [view for view in self._views if view is not seen_by and view.frame.image]
        if not others:
            return None
        candidates = self._turns.next(("partner", hand.is_left), others).find(2, thorough=False)
        alike = [
            x for x in candidates if x.is_left == hand.is_left or x.handedness_logit < SURE_OF_SIDE
        ]
        pairs = _likely_pairs([[hand], [x.with_side(hand.left_logit) for x in alike]])
        return self._verified(pairs[0]) if pairs else None

    def _stands_alone(self, hand: HandEstimate, others: Sequence[HandEstimate]) -> bool:
        """Each camera adds its own false hands, and its own misreadings of the true ones."""
        if any(_across(hand, other.roi) < _ACCOUNTED_FOR for other in others):
            return False
        witnesses = sum(_shows(view, hand.roi) for view in self._views)
        gaps = (math.dist(hand.roi.centre, x.roi.centre) for x in others if x.is_triangulated)
        if witnesses > 2 and min(gaps, default=math.inf) < _MISPLACED:
            return False
        return witnesses < 2 or hand.presence_logit > _SURE_ALONE


def _likely_pairs(observations: Sequence[Sequence[HandEstimate]]) -> list[list[HandEstimate]]:
    """Estimates from two views that may be of one hand, the likeliest first."""
    pairs = [[*pair] for views in combinations(observations, 2) for pair in product(*views)]
    costs = sorted((_pair_cost(*pair), index) for index, pair in enumerate(pairs))
    return [pairs[index] for cost, index in costs if cost < 1]


def _pair_cost(this: HandEstimate, that: HandEstimate) -> float:
    meeting = Meeting.of(this, that)
    if not meeting.is_hand_sized:
        return math.inf
    ratio = math.log(meeting.lengths[0] / meeting.lengths[1])
    cost = (meeting.gap / _WIDEST_GAP) ** 2 + (ratio / _WIDEST_RATIO) ** 2
    return cost + _OTHER_SIDE_COST * (this.is_left != that.is_left)


def _is_of_nearer_hand(estimate: HandEstimate, wanted: HandROI, other: HandROI) -> bool:
    """A crop of a hidden hand is sure of the one in front of it."""
    near, far = (math.dist(x.centre, estimate.viewpoint) for x in (other, wanted))
    if far - near < _IN_FRONT or _across(estimate, other) > _ACCOUNTED_FOR:
        return False
    if other.is_left != wanted.is_left:
        return estimate.handedness_logit < 0
    return _across(estimate, other) < _across(estimate, wanted) / 2


def _shows(view: Search, roi: HandROI) -> bool:
    return view.frame.shows(roi.centre)


def _across(estimate: HandEstimate, roi: HandROI) -> float:
    """Metres between them, across the view that made the estimate."""
    eye = estimate.viewpoint
    return float(sideways_gap(estimate.roi.centre - eye, roi.centre - eye))
