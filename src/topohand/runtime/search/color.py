"""The search of a colour picture."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from topohand.geometry import sideways_gap
from topohand.images.color import ColorPicture
from topohand.runtime.estimator import Aim, Sighting
from topohand.runtime.proposals import Proposal, propose_in_color
from topohand.runtime.search.base import HOPELESS, Finder

_FEWEST_LOOKS, _MOST_LOOKS = 2, 5
_SIDE_SETTLED, _BEYOND_RECOVERY = 4.0, -6.0
"""Log odds: of the side; and of a hand, below which further looks will not make one of it. That
bar rises with each look."""
_USUAL_PIXELS, _MOST_PIXELS = 213 * 160, 640 * 480
"""What the colour detector is shown at first, and when that finds nothing."""
_COARSER = 3.0
"""It is always shown a picture this much smaller too, for hands that fill the view."""


class ColorFinder(Finder):
    _picture: ColorPicture

    def find(self, most: int, known: Sequence[Sighting], thorough: bool) -> list[Sighting]:
        found = super().find(most, known, thorough)
        if found or known or not thorough:
            return found
        return self._settle(self._small_proposals(), most, known)

    def follow(self, aim: Aim, confirm: bool) -> Sighting | None:
        """Clutter passes for a doubtful hand so often that every doubt is settled at once."""
        return super().follow(aim, confirm=True)

    def _confirms(self, proposal: Proposal, sighting: Sighting) -> bool:
        return self._log_odds(sighting, proposal) > HOPELESS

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
        return 0.75 * sighting.log_odds + 0.4 * proposal.log_odds - 5.8

    def _examine(self, proposal: Proposal) -> Sighting | None:
        """A look at colour costs more and is less sure of the side, so all looks pool their say."""
        looks = [self._look(self._aim(proposal))]
        while self._log_odds(pooled := _pooled(looks), proposal) > _BEYOND_RECOVERY / len(looks):
            is_sure = pooled.side_evidence > _SIDE_SETTLED and looks[-1].is_left == pooled.is_left
            if (is_sure and len(looks) >= _FEWEST_LOOKS) or len(looks) == _MOST_LOOKS:
                log_odds = self._log_odds(pooled, proposal)
                return replace(pooled, log_odds=log_odds) if log_odds > 0 else None
            in_doubt = pooled.side_evidence < _SIDE_SETTLED and len(looks) < _MOST_LOOKS - 1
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
