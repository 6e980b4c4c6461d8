"""The search of a depth image."""

from collections.abc import Iterator
from dataclasses import replace

from topohand.geometry import length
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.images.depth import DepthImage
from topohand.runtime.estimator import HandEstimate, HandROI
from topohand.runtime.networks import ModalityNetworks
from topohand.runtime.proposals import Proposal, propose_in_depth
from topohand.runtime.search.base import REJECT_LOGIT, SURE_OF_SIDE, Finder

_FURTHER_LOOKS = 2


class DepthFinder(Finder):
    _image: DepthImage

    def __init__(self, networks: ModalityNetworks, image: DepthImage) -> None:
        super().__init__(networks, image, AVERAGE_HAND_LENGTH)

    def _propose(self) -> Iterator[Proposal]:
        return propose_in_depth(self._networks.detector, self._image)

    def _gap(self, this: HandROI, that: HandROI) -> float:
        return float(length(this.centre - that.centre))

    def _presence_logit(self, estimate: HandEstimate, proposal: Proposal) -> float:
        return 0.6 * estimate.presence_logit + 1.1 * proposal.presence_logit - 6.0

    def _verify(self, proposal: Proposal) -> HandEstimate | None:
        estimate = self._either_side(self._roi(proposal))
        for _ in range(_FURTHER_LOOKS):
            if self._presence_logit(estimate, proposal) < REJECT_LOGIT:
                return None
            if (evidence := estimate.handedness_logit) < SURE_OF_SIDE:
                estimate = self._either_side(estimate.roi)
            else:
                estimate = replace(self._estimate_hand(estimate.roi), handedness_logit=evidence)
        presence_logit = self._presence_logit(estimate, proposal)
        return replace(estimate, presence_logit=presence_logit) if presence_logit > 0 else None

    def _either_side(self, roi: HandROI) -> HandEstimate:
        """Look with and without the mirror, and keep the view that shows a right hand."""
        views = (self._estimate_hand(replace(roi, is_left=is_left)) for is_left in (False, True))
        worse, better = sorted(views, key=lambda estimate: estimate.handedness_logit)
        return replace(better, handedness_logit=better.handedness_logit - worse.handedness_logit)
