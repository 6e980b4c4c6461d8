"""The search of a colour image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from topohand.geometry import sideways_gap
from topohand.images.color import ColorImage
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.proposals import Proposal, propose_in_color
from topohand.runtime.search.base import REJECT_LOGIT, SURE_OF_SIDE, Finder

_MOST_PASSES = 5
_BEYOND_RECOVERY = -6.0
"""The logit below which further passes will not make a hand of it. That bar rises with each."""
_USUAL_PIXELS, _MOST_PIXELS = 213 * 160, 640 * 480
"""What the detector is shown at first, and in a thorough search that leaves room for more hands."""
_COARSER = 3.0
"""It is always shown an image this much smaller too, for hands that fill the view."""
_ZOOM_BESIDE_A_HAND = 0.4
"""Once one hand is found, others of under 35 pixels are not worth the detector's time."""


class ColorFinder(Finder):
    _image: ColorImage
    least_proposal_logit, same_place = -1.0, 0.035

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        """Clutter passes for a doubtful hand so often that every doubt is settled at once."""
        return super().track(roi, confirm=True)

    def verify(self, proposal: Proposal, others: Sequence[HandEstimate]) -> HandEstimate | None:
        passes = [self.estimate(roi := self.roi_of(proposal))]
        while self._blended(pooled := _pooled(passes), proposal) > _BEYOND_RECOVERY / len(passes):
            if any(map(pooled.is_same_hand, others)):
                break
            is_sure = pooled.handedness_logit > SURE_OF_SIDE
            is_framed = roi.is_left == pooled.is_left and not self._missed(roi, passes[-1].roi)
            if (is_sure and is_framed and len(passes) > 1) or len(passes) == _MOST_PASSES:
                return pooled
            tries_mirror = not is_sure and len(passes) < _MOST_PASSES - 1
            roi = replace(
                passes[-1].roi, is_left=not roi.is_left if tries_mirror else pooled.is_left
            )
            passes.append(self.estimate(roi))
        return None

    def _find(self, most: int, known: Sequence[HandEstimate], thorough: bool) -> list[HandEstimate]:
        found = super()._find(most, known, thorough)
        zoom = min(self._zoom(_MOST_PIXELS), _ZOOM_BESIDE_A_HAND if found or known else 1.0)
        if thorough and len(found) < most and zoom > 1.3 * self._zoom(_USUAL_PIXELS):
            small = propose_in_color(self._networks.detector, [self._image.zoomed(zoom)])
            # So many more places give chance that many more tries.
            odds = 2 * math.log(zoom / self._zoom(_USUAL_PIXELS))
            small = (replace(x, presence_logit=x.presence_logit - odds) for x in small)
            found += self._verify_all(small, most - len(found), [*known, *found])
        return found

    def _confirms(self, proposal: Proposal, estimate: HandEstimate) -> bool:
        return self._blended(estimate, proposal) > REJECT_LOGIT

    def _propose(self) -> Iterator[Proposal]:
        usual = self._image.zoomed(self._zoom(_USUAL_PIXELS))
        return propose_in_color(self._networks.detector, [usual, usual.zoomed(1 / _COARSER)])

    def _zoom(self, pixels: int) -> float:
        height, width, _ = self._image.values.shape
        return min(1.0, math.sqrt(pixels / (height * width)))

    def _gap(self, this: HandROI, that: HandROI) -> float:
        return float(sideways_gap(this.apparent_centre, that.apparent_centre))


def _pooled(passes: list[HandEstimate]) -> HandEstimate:
    """The side that the passes favour, and the joints of the last ones that assumed it."""
    left_logit = sum(x.left_logit for x in passes)
    # The detector placed the first crop, so that pass is only a start.
    agreeing = [x for x in passes[1:] if x.is_left == (left_logit > 0)][-2:] or passes[-1:]
    joints = np.mean([x.joints for x in agreeing], axis=0)
    presence_logit = fmean(x.presence_logit for x in passes)
    return replace(agreeing[-1], joints=joints, presence_logit=presence_logit).with_side(left_logit)
