"""Find, then estimate: from a whole picture, or from a hand's last place, to settled sightings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from topohand.depth import DepthPicture
from topohand.geometry import length, unit
from topohand.runtime.detector import Proposal, propose
from topohand.runtime.estimator import Aim, Sighting, look, refine
from topohand.runtime.networks import Networks
from topohand.skeleton import hand_centre

_SPARE_PROPOSALS = 3
_LEAST_PROPOSAL = 0.4
_HOPELESS, _LEAST_SCORE, _LEAST_TRACKED_SCORE = 0.1, 0.7, 0.5
_SAME_HAND = 0.06
"""Metres between two centres."""
_AIM_TOLERANCE, _HEADING_TOLERANCE = 0.02, 0.5
"""Metres and radians by which a crop may miss the hand before a second look pays."""


class Finder:
    def __init__(self, networks: Networks) -> None:
        self._networks = networks

    def find(
        self, picture: DepthPicture, most: int, known: Sequence[Sighting] = ()
    ) -> list[Sighting]:
        """Up to `most` hands other than the `known` ones, likeliest first."""
        found: list[Sighting] = []
        for proposal in islice(
            propose(self._networks.detector, picture), most + len(known) + _SPARE_PROPOSALS
        ):
            if len(found) == most or proposal.score < _LEAST_PROPOSAL:
                break
            others = [*known, *found]
            if any(
                length(proposal.centre - hand_centre(other.joints)) < _SAME_HAND for other in others
            ):
                continue
            sighting = self._examine(picture, proposal)
            if sighting and not any(same_hand(sighting, other) for other in others):
                found.append(self._refined(picture, sighting))
        return sorted(found, key=lambda sighting: -sighting.score)

    def follow(self, picture: DepthPicture, aim: Aim) -> Sighting | None:
        """The hand that was expected at `aim`, if it is still there."""
        sighting = look(self._networks.estimator, picture, aim)
        if sighting.score > _HOPELESS and _missed(aim, sighting.aim):
            sighting = look(self._networks.estimator, picture, sighting.aim)
        return self._refined(picture, sighting) if sighting.score > _LEAST_TRACKED_SCORE else None

    def _examine(self, picture: DepthPicture, proposal: Proposal) -> Sighting | None:
        first = self._either_side(picture, Aim(proposal.centre, proposal.heading, False))
        if first.score < _HOPELESS:
            return None
        second = self._either_side(picture, first.aim)
        return second if second.score > _LEAST_SCORE else None

    def _either_side(self, picture: DepthPicture, aim: Aim) -> Sighting:
        """Look with and without the mirror, and keep the view that shows a right hand."""
        views = (
            look(self._networks.estimator, picture, replace(aim, is_left=x)) for x in (False, True)
        )
        worse, better = sorted(views, key=lambda sighting: sighting.side_evidence)
        return replace(better, side_evidence=better.side_evidence - worse.side_evidence)

    def _refined(self, picture: DepthPicture, sighting: Sighting) -> Sighting:
        refiner = self._networks.refiner
        return refine(refiner, picture, sighting) if refiner else sighting


def same_hand(one: Sighting, other: Sighting) -> bool:
    return bool(length(hand_centre(one.joints) - hand_centre(other.joints)) < _SAME_HAND)


def _missed(aim: Aim, found: Aim) -> bool:
    turn = length(unit(aim.heading) - unit(found.heading))
    return bool(length(aim.centre - found.centre) > _AIM_TOLERANCE or turn > _HEADING_TOLERANCE)
