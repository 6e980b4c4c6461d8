"""Find, then estimate: from a whole picture, or from a hand's last place, to settled sightings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from topohand.depth import DepthPicture
from topohand.geometry import length, unit
from topohand.runtime.detector import Proposal, propose
from topohand.runtime.estimator import Aim, Sighting, look, refine
from topohand.runtime.networks import Networks

SURE_OF_SIDE = 6.0
"""Log odds, like the two below."""
_HOPELESS, _SURE_OF_HAND = -3.0, 5.0
_SPARE_PROPOSALS = 3
_FURTHER_LOOKS = 2
_SAME_HAND, _NEARBY = 0.06, 0.09
"""Metres between two centres."""
_AIM_TOLERANCE, _HEADING_TOLERANCE = 0.02, 0.5
"""Metres and radians by which a tracked crop may miss the hand before a second look pays."""


class Finder:
    def __init__(self, networks: Networks) -> None:
        self._networks = networks

    def find(
        self, picture: DepthPicture, most: int, known: Sequence[Sighting] = ()
    ) -> list[Sighting]:
        """Up to `most` hands other than the `known` ones, likeliest first."""
        found: list[Sighting] = []
        proposals = propose(self._networks.detector, picture)
        for proposal in islice(proposals, most + len(known) + _SPARE_PROPOSALS):
            if len(found) == most or proposal.log_odds < 0:
                break
            others = [*known, *found]
            if coincides(proposal.centre, others):
                continue
            sighting = self._examine(picture, proposal)
            if sighting and not coincides(sighting.aim.centre, others):
                found.append(self._refined(picture, sighting))
        return sorted(found, key=lambda sighting: -sighting.log_odds)

    def follow(self, picture: DepthPicture, aim: Aim, confirm: bool) -> Sighting | None:
        """The hand expected at `aim`, if there. With `confirm`, the detector settles a doubt."""
        sighting = look(self._networks.estimator, picture, aim)
        if sighting.log_odds > _HOPELESS and _missed(aim, sighting.aim):
            sighting = look(self._networks.estimator, picture, sighting.aim)
        if sighting.log_odds < 0:
            return None
        # Left to itself, the estimator could cling for ever to clutter that the hand has passed.
        if confirm and sighting.log_odds < _SURE_OF_HAND:
            proposals = propose(self._networks.detector, picture)
            if not any(coincides(proposal.centre, [sighting], _NEARBY) for proposal in proposals):
                return None
        return self._refined(picture, sighting)

    def _examine(self, picture: DepthPicture, proposal: Proposal) -> Sighting | None:
        """Each look aims better than the last, and the crop's aim limits the joints' accuracy."""
        sighting = self._either_side(picture, Aim(proposal.centre, proposal.heading, False))
        for _ in range(_FURTHER_LOOKS):
            if _joint_log_odds(sighting, proposal) < _HOPELESS:
                return None
            if (evidence := sighting.side_evidence) < SURE_OF_SIDE:
                sighting = self._either_side(picture, sighting.aim)
            else:
                closer = look(self._networks.estimator, picture, sighting.aim)
                sighting = replace(closer, side_evidence=evidence)
        log_odds = _joint_log_odds(sighting, proposal)
        return replace(sighting, log_odds=log_odds) if log_odds > 0 else None

    def _either_side(self, picture: DepthPicture, aim: Aim) -> Sighting:
        """Look with and without the mirror, and keep the view that shows a right hand."""
        aims = (replace(aim, is_left=is_left) for is_left in (False, True))
        views = (look(self._networks.estimator, picture, aim) for aim in aims)
        worse, better = sorted(views, key=lambda sighting: sighting.side_evidence)
        return replace(better, side_evidence=better.side_evidence - worse.side_evidence)

    def _refined(self, picture: DepthPicture, sighting: Sighting) -> Sighting:
        refiner = self._networks.refiner
        return refine(refiner, picture, sighting) if refiner else sighting


def coincides(centre: np.ndarray, hands: Sequence[Sighting], within: float = _SAME_HAND) -> bool:
    return any(length(centre - hand.aim.centre) < within for hand in hands)


def _joint_log_odds(sighting: Sighting, proposal: Proposal) -> float:
    """That a proposal is a hand, given both networks' opinions.

    Either alone is too ready to agree, since what reaches the estimator already looks like a
    hand. The weights are a logistic fit on rendered frames and on cluttered real rooms.
    """
    return 0.6 * sighting.log_odds + 1.1 * proposal.log_odds - 6.0


def _missed(aim: Aim, found: Aim) -> bool:
    turn = length(unit(aim.heading) - unit(found.heading))
    return bool(length(aim.centre - found.centre) > _AIM_TOLERANCE or turn > _HEADING_TOLERANCE)
