"""Find, then estimate: from one picture, or from a hand's last place, to settled sightings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from statistics import fmean

import numpy as np

from topohand.color import ColorPicture
from topohand.depth import DepthPicture
from topohand.geometry import length, sideways_gap, unit
from topohand.runtime.detector import Proposal, propose_in_color, propose_in_depth
from topohand.runtime.estimator import Aim, Picture, Sighting, look, refine
from topohand.runtime.networks import Networks
from topohand.skeleton import AVERAGE_HAND_LENGTH

SURE_OF_SIDE = 6.0
"""Log odds, like the two below."""
_HOPELESS, _SURE_OF_HAND = -3.0, 5.0
_SPARE_PROPOSALS, _MOST_PROPOSALS = 3, 64
_FURTHER_LOOKS = 2
_SAME_HAND, _NEARBY = 0.06, 0.09
"""Metres between two centres."""
_AIM_TOLERANCE, _HEADING_TOLERANCE, _ZOOM_TOLERANCE = 0.02, 0.5, 0.15
"""Metres, radians and log of distance by which a crop may miss before a second look pays."""

_FEWEST_LOOKS, _MOST_LOOKS, _SURE_OF_COLOR_SIDE = 3, 5, 4.0
_USUAL_PIXELS, _MOST_PIXELS = 256 * 192, 640 * 480
"""What the colour detector is shown at first, and when that finds nothing."""
_COARSER = 3.0
"""It is always shown a picture this much smaller too, for hands that fill the view."""


class Finder(ABC):
    """Lives for one picture, so that the detector runs once at most."""

    least_proposal_log_odds: float

    def __init__(self, networks: Networks, picture: Picture, hand_length: float) -> None:
        self._networks, self._picture, self._hand_length = networks, picture, hand_length

    def find(self, most: int, known: Sequence[Sighting], thorough: bool) -> list[Sighting]:
        """Up to `most` hands other than the `known` ones. A `thorough` search may take longer."""
        return self._settle(self._proposals, most, known)

    def follow(self, aim: Aim, confirm: bool) -> Sighting | None:
        """The hand expected at `aim`, if there. With `confirm`, the detector settles a doubt."""
        sighting = self._look(aim)
        if sighting.log_odds > _HOPELESS and self._missed(aim, sighting.aim):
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

    @cached_property
    def _proposals(self) -> list[Proposal]:
        return list(islice(self._propose(), _MOST_PROPOSALS))

    def _settle(
        self, proposals: Iterable[Proposal], most: int, known: Sequence[Sighting]
    ) -> list[Sighting]:
        found: list[Sighting] = []
        for proposal in islice(proposals, most + len(known) + _SPARE_PROPOSALS):
            if len(found) == most or proposal.log_odds < self.least_proposal_log_odds:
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
        return any(self.coincides(self._aim(x), [sighting], _NEARBY) for x in self._proposals)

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


class DepthFinder(Finder):
    least_proposal_log_odds = 0.0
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
            if self._log_odds(sighting, proposal) < _HOPELESS:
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


class ColorFinder(Finder):
    least_proposal_log_odds = -1.5
    _picture: ColorPicture

    def find(self, most: int, known: Sequence[Sighting], thorough: bool) -> list[Sighting]:
        found = super().find(most, known, thorough)
        if found or known or not thorough:
            return found
        return self._settle(self._small_proposals(), most, known)

    def _propose(self) -> Iterator[Proposal]:
        usual = self._picture.zoomed(self._zoom(_USUAL_PIXELS))
        return propose_in_color(self._networks.detector, [usual, usual.zoomed(1 / _COARSER)])

    def _small_proposals(self) -> Iterator[Proposal]:
        zoom = self._zoom(_MOST_PIXELS)
        if zoom > 1.3 * self._zoom(_USUAL_PIXELS):
            yield from propose_in_color(self._networks.detector, [self._picture.zoomed(zoom)])

    def _zoom(self, pixels: int) -> float:
        height, width, _ = self._picture.values.shape
        return min(1.0, math.sqrt(pixels / (height * width)))

    def _gap(self, this: Aim, that: Aim) -> float:
        return float(sideways_gap(this.apparent_centre, that.apparent_centre))

    def _log_odds(self, sighting: Sighting, proposal: Proposal) -> float:
        return 0.7 * sighting.log_odds + 0.8 * proposal.log_odds - 2.0

    def _examine(self, proposal: Proposal) -> Sighting | None:
        """A look at colour costs more and is less sure of the side, so all looks pool their say."""
        looks = [self._look(self._aim(proposal))]
        while self._log_odds(pooled := _pooled(looks), proposal) > _HOPELESS:
            is_sure = (
                pooled.side_evidence > _SURE_OF_COLOR_SIDE and looks[-1].is_left == pooled.is_left
            )
            if (is_sure and len(looks) >= _FEWEST_LOOKS) or len(looks) == _MOST_LOOKS:
                log_odds = self._log_odds(pooled, proposal)
                return replace(pooled, log_odds=log_odds) if log_odds > 0 else None
            in_doubt = pooled.side_evidence < _SURE_OF_COLOR_SIDE and len(looks) < _MOST_LOOKS - 1
            is_left = not looks[-1].is_left if in_doubt else pooled.is_left
            looks.append(self._look(replace(pooled.aim, is_left=is_left)))
        return None


def _pooled(looks: list[Sighting]) -> Sighting:
    """The side that the looks favour, and the joints of the last ones that assumed it."""
    for_left = sum(x.side_evidence if x.is_left else -x.side_evidence for x in looks)
    # The first look was aimed by the detector, and is only a start.
    agreeing = [x for x in looks[1:] if x.is_left == (for_left > 0)][-2:] or looks[-1:]
    joints = np.mean([x.joints for x in agreeing], axis=0)
    log_odds = fmean(x.log_odds for x in looks)
    return replace(
        agreeing[-1],
        joints=joints,
        log_odds=log_odds,
        is_left=for_left > 0,
        side_evidence=abs(for_left),
    )
