"""Find, then estimate: from one picture, or from a hand's last place, to settled sightings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from topohand.geometry import length, unit
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.runtime.estimator import Aim, Picture, Sighting, look, refine
from topohand.runtime.networks import Networks
from topohand.runtime.proposals import Proposal

SURE_OF_SIDE = 6.0
"""Log odds, like the two below."""
HOPELESS, _SURE_OF_HAND = -3.0, 5.0
_SPARE_PROPOSALS, _MOST_PROPOSALS = 3, 64
_SAME_HAND, _NEARBY = 0.06, 0.09
"""Metres between two centres."""
_AIM_TOLERANCE, _HEADING_TOLERANCE, _ZOOM_TOLERANCE = 0.02, 0.5, 0.15
"""Metres, radians and log of distance by which a crop may miss before a second look pays."""


class Finder(ABC):
    """Lives for one picture, so that the detector runs once at most."""

    def __init__(self, networks: Networks, picture: Picture, hand_length: float) -> None:
        self._networks, self._picture, self._hand_length = networks, picture, hand_length
        self._proposed: list[Proposal] | None = None

    def find(self, most: int, known: Sequence[Sighting], thorough: bool) -> list[Sighting]:
        """Up to `most` hands other than the `known` ones. A `thorough` search may take longer."""
        return self._settle(self._proposals, most, known)

    def follow(self, aim: Aim, confirm: bool) -> Sighting | None:
        """The hand expected at `aim`, if there. With `confirm`, the detector settles a doubt."""
        sighting = self._look(aim)
        if sighting.log_odds > HOPELESS and self._missed(aim, sighting.aim):
            sighting = self._look(sighting.aim)
        if sighting.log_odds < 0:
            return None
        # Left to itself, the estimator could cling for ever to clutter that the hand has passed.
        if confirm and sighting.log_odds < _SURE_OF_HAND and not self._is_proposed(sighting):
            return None
        return self._refined(sighting)

    def coincides(self, aim: Aim, hands: Sequence[Sighting], within: float = _SAME_HAND) -> bool:
        return any(self._gap(aim, hand.aim) < within for hand in hands)

    @abstractmethod
    def _propose(self) -> Iterator[Proposal]: ...

    @abstractmethod
    def _gap(self, this: Aim, that: Aim) -> float:
        """Metres between two places, as far as this kind of picture can tell."""

    @abstractmethod
    def _examine(self, proposal: Proposal) -> Sighting | None:
        """Each look aims better than the last, and the crop's aim limits the joints' accuracy."""

    @abstractmethod
    def _log_odds(self, sighting: Sighting, proposal: Proposal) -> float:
        """That a proposal is a hand, given both networks' opinions.

        Either alone is too ready to agree, since what reaches the estimator already looks like a
        hand. The weights are a logistic fit on renders and on real rooms.
        """

    @property
    def _proposals(self) -> list[Proposal]:
        # Python 3.11's `cached_property` holds a lock, which would stall a crew's other threads.
        if self._proposed is None:
            self._proposed = list(islice(self._propose(), _MOST_PROPOSALS))
        return self._proposed

    def _settle(
        self, proposals: Iterable[Proposal], most: int, known: Sequence[Sighting]
    ) -> list[Sighting]:
        found: list[Sighting] = []
        for proposal in islice(proposals, most + len(known) + _SPARE_PROPOSALS):
            if len(found) == most or proposal.log_odds < 0:
                break
            others = [*known, *found]
            if self.coincides(self._aim(proposal), others):
                continue
            sighting = self._examine(proposal)
            if sighting and not self.coincides(sighting.aim, others):
                found.append(self._refined(sighting))
        return sorted(found, key=lambda sighting: -sighting.log_odds)

    def _aim(self, proposal: Proposal) -> Aim:
        centre = proposal.centre * (self._hand_length / AVERAGE_HAND_LENGTH)
        return Aim(centre, proposal.heading, False, self._hand_length)

    def _is_proposed(self, sighting: Sighting) -> bool:
        near = (x for x in self._proposals if self.coincides(self._aim(x), [sighting], _NEARBY))
        return any(self._confirms(proposal, sighting) for proposal in near)

    def _confirms(self, proposal: Proposal, sighting: Sighting) -> bool:
        return True

    def _look(self, aim: Aim) -> Sighting:
        return look(self._networks.estimator, self._picture, aim)

    def _refined(self, sighting: Sighting) -> Sighting:
        refiner, model = self._networks.refiner, self._networks.hand_model
        return refine(refiner, self._picture, sighting, model) if refiner else sighting

    def _missed(self, aim: Aim, found: Aim) -> bool:
        return bool(
            self._gap(aim, found) > _AIM_TOLERANCE
            or length(unit(aim.heading) - unit(found.heading)) > _HEADING_TOLERANCE
            or abs(math.log(length(found.centre) / length(aim.centre))) > _ZOOM_TOLERANCE
        )
