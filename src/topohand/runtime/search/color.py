"""The search of a colour image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from topohand.geometry import sideways_gap
from topohand.images.color import ColorImage
from topohand.runtime.estimator import HandEstimate, HandROI
from topohand.runtime.proposals import Proposal, propose_in_color
from topohand.runtime.search.base import REJECT_LOGIT, Finder

_FEWEST_LOOKS, _MOST_LOOKS = 2, 5
_SIDE_SETTLED, _BEYOND_RECOVERY = 4.0, -6.0
"""Log odds: of the side; and of a hand, below which further looks will not make one of it. That
bar rises with each look."""
_USUAL_PIXELS, _MOST_PIXELS = 213 * 160, 640 * 480
"""What the colour detector is shown at first, and when that finds nothing."""
_COARSER = 3.0
"""It is always shown an image this much smaller too, for hands that fill the view."""


class ColorFinder(Finder):
    _image: ColorImage

    def find(self, most: int, known: Sequence[HandEstimate], thorough: bool) -> list[HandEstimate]:
        found = super().find(most, known, thorough)
        if found or known or not thorough:
            return found
        return self._verify_all(self._small_proposals(), most, known)

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        """Clutter passes for a doubtful hand so often that every doubt is settled at once."""
        return super().track(roi, confirm=True)

    def _confirms(self, proposal: Proposal, estimate: HandEstimate) -> bool:
        return self._presence_logit(estimate, proposal) > REJECT_LOGIT

    def _propose(self) -> Iterator[Proposal]:
        usual = self._image.zoomed(self._zoom(_USUAL_PIXELS))
        return propose_in_color(self._networks.detector, [usual, usual.zoomed(1 / _COARSER)])

    def _small_proposals(self) -> Iterator[Proposal]:
        zoom = self._zoom(_MOST_PIXELS)
        if zoom > 1.3 * self._zoom(_USUAL_PIXELS):
            yield from propose_in_color(self._networks.detector, [self._image.zoomed(zoom)])

    def _zoom(self, pixels: int) -> float:
        height, width, _ = self._image.values.shape
        return min(1.0, math.sqrt(pixels / (height * width)))

    def _gap(self, this: HandROI, that: HandROI) -> float:
        return float(sideways_gap(this.apparent_centre, that.apparent_centre))

    def _presence_logit(self, estimate: HandEstimate, proposal: Proposal) -> float:
        return 0.75 * estimate.presence_logit + 0.4 * proposal.presence_logit - 5.8

    def _verify(self, proposal: Proposal) -> HandEstimate | None:
        """A look at colour costs more and is less sure of the side, so all looks pool their say."""
        estimates = [self._estimate_hand(self._roi(proposal))]
        while self._presence_logit(pooled := _pooled(estimates), proposal) > _BEYOND_RECOVERY / len(
            estimates
        ):
            is_sure = (
                pooled.handedness_logit > _SIDE_SETTLED and estimates[-1].is_left == pooled.is_left
            )
            if (is_sure and len(estimates) >= _FEWEST_LOOKS) or len(estimates) == _MOST_LOOKS:
                presence_logit = self._presence_logit(pooled, proposal)
                return (
                    replace(pooled, presence_logit=presence_logit) if presence_logit > 0 else None
                )
            in_doubt = pooled.handedness_logit < _SIDE_SETTLED and len(estimates) < _MOST_LOOKS - 1
            is_left = not estimates[-1].is_left if in_doubt else pooled.is_left
            estimates.append(self._estimate_hand(replace(pooled.roi, is_left=is_left)))
        return None


def _pooled(estimates: list[HandEstimate]) -> HandEstimate:
    """The side that the looks favour, and the joints of the last ones that assumed it."""
    for_left = sum(x.handedness_logit if x.is_left else -x.handedness_logit for x in estimates)
    # The first look was aimed by the detector, and is only a start.
    agreeing = [x for x in estimates[1:] if x.is_left == (for_left > 0)][-2:] or estimates[-1:]
    joints = np.mean([x.joints for x in agreeing], axis=0)
    presence_logit = fmean(x.presence_logit for x in estimates)
    return replace(
        agreeing[-1],
        joints=joints,
        presence_logit=presence_logit,
        is_left=for_left > 0,
        handedness_logit=abs(for_left),
    )
