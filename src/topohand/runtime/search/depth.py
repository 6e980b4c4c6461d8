"""The search of a depth image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from topohand.geometry import length
from topohand.images.depth import DepthImage
from topohand.runtime.estimate import SAME_HAND_IN_DEPTH, HandEstimate, HandROI
from topohand.runtime.proposals import Proposal, propose_in_depth
from topohand.runtime.search.base import REJECT_LOGIT, Finder

_FURTHER_PASSES = 2
_SIDE_SETTLED = 6.0
"""The logit above which the mirrored pass is left out."""


class DepthFinder(Finder):
    _image: DepthImage
    least_proposal_logit, same_place = 0.0, SAME_HAND_IN_DEPTH

    def verify(self, proposal: Proposal, others: Sequence[HandEstimate]) -> HandEstimate | None:
        estimate = self._either_side(self.roi_of(proposal))
        for _ in range(_FURTHER_PASSES):
            if self._blended(estimate, proposal) < REJECT_LOGIT:
                return None
            if (evidence := estimate.handedness_logit) < _SIDE_SETTLED:
                estimate = self._either_side(estimate.roi)
            else:
                estimate = replace(self.estimate(estimate.roi), handedness_logit=evidence)
        return estimate

    def _propose(self) -> Iterator[Proposal]:
        return propose_in_depth(self._networks.detector, self._image)

    def _gap(self, this: HandROI, that: HandROI) -> float:
        return float(length(this.centre - that.centre))

    def _either_side(self, roi: HandROI) -> HandEstimate:
        """Estimate with and without the mirror, and keep the view that shows a right hand."""
        views = (self.estimate(replace(roi, is_left=is_left)) for is_left in (False, True))
        worse, better = sorted(views, key=lambda estimate: estimate.handedness_logit)
        return replace(better, handedness_logit=better.handedness_logit - worse.handedness_logit)
