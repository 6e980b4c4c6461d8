"""The search of a depth picture."""

from collections.abc import Iterator
from dataclasses import replace

from topohand.geometry import length
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.images.depth import DepthPicture
from topohand.runtime.estimator import Aim, Sighting
from topohand.runtime.networks import Networks
from topohand.runtime.proposals import Proposal, propose_in_depth
from topohand.runtime.search.base import HOPELESS, SURE_OF_SIDE, Finder

_FURTHER_LOOKS = 2


class DepthFinder(Finder):
    _picture: DepthPicture

    def __init__(self, networks: Networks, picture: DepthPicture) -> None:
        super().__init__(networks, picture, AVERAGE_HAND_LENGTH)

    def _propose(self) -> Iterator[Proposal]:
        return propose_in_depth(self._networks.detector, self._picture)

    def _gap(self, this: Aim, that: Aim) -> float:
        return float(length(this.centre - that.centre))

    def _log_odds(self, sighting: Sighting, proposal: Proposal) -> float:
        return 0.6 * sighting.log_odds + 1.1 * proposal.log_odds - 6.0

    def _examine(self, proposal: Proposal) -> Sighting | None:
        sighting = self._either_side(self._aim(proposal))
        for _ in range(_FURTHER_LOOKS):
            if self._log_odds(sighting, proposal) < HOPELESS:
                return None
            if (evidence := sighting.side_evidence) < SURE_OF_SIDE:
                sighting = self._either_side(sighting.aim)
            else:
                sighting = replace(self._look(sighting.aim), side_evidence=evidence)
        log_odds = self._log_odds(sighting, proposal)
        return replace(sighting, log_odds=log_odds) if log_odds > 0 else None

    def _either_side(self, aim: Aim) -> Sighting:
        """Look with and without the mirror, and keep the view that shows a right hand."""
        views = (self._look(replace(aim, is_left=is_left)) for is_left in (False, True))
        worse, better = sorted(views, key=lambda sighting: sighting.side_evidence)
        return replace(better, side_evidence=better.side_evidence - worse.side_evidence)
