"""Find, then estimate: from one image, or from a hand's last place, to verified estimates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from topohand.geometry import length, unit
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.runtime.estimator import AnyImage, HandEstimate, HandROI, estimate_hand, refine
from topohand.runtime.networks import ModalityNetworks
from topohand.runtime.proposals import Proposal

SURE_OF_SIDE = 6.0
"""Log odds, like the two below."""
REJECT_LOGIT, _SURE_OF_HAND = -3.0, 5.0
_SPARE_PROPOSALS, _MOST_PROPOSALS = 3, 64
_SAME_HAND, _NEARBY = 0.06, 0.09
"""Metres between two centres."""
_ROI_TOLERANCE, _HEADING_TOLERANCE, _ZOOM_TOLERANCE = 0.02, 0.5, 0.15
"""Metres, radians and log of distance by which a crop may miss before a second look pays."""


class Finder(ABC):
    """Lives for one image, so that the detector runs once at most."""

    def __init__(self, networks: ModalityNetworks, image: AnyImage, hand_length: float) -> None:
        self._networks, self._image, self._hand_length = networks, image, hand_length
        self._proposed: list[Proposal] | None = None

    def find(self, most: int, known: Sequence[HandEstimate], thorough: bool) -> list[HandEstimate]:
        """Up to `most` hands other than the `known` ones. A `thorough` search may take longer."""
        return self._verify_all(self._proposals, most, known)

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        """The hand expected at `roi`, if there. With `confirm`, the detector settles a doubt."""
        estimate = self._estimate_hand(roi)
        if estimate.presence_logit > REJECT_LOGIT and self._missed(roi, estimate.roi):
            estimate = self._estimate_hand(estimate.roi)
        if estimate.presence_logit < 0:
            return None
        # Left to itself, the estimator could cling for ever to clutter that the hand has passed.
        if confirm and estimate.presence_logit < _SURE_OF_HAND and not self._is_proposed(estimate):
            return None
        return self._refined(estimate)

    def is_duplicate(
        self, roi: HandROI, hands: Sequence[HandEstimate], within: float = _SAME_HAND
    ) -> bool:
        return any(self._gap(roi, hand.roi) < within for hand in hands)

    @abstractmethod
    def _propose(self) -> Iterator[Proposal]: ...

    @abstractmethod
    def _gap(self, this: HandROI, that: HandROI) -> float:
        """Metres between two places, as far as this kind of image can tell."""

    @abstractmethod
    def _verify(self, proposal: Proposal) -> HandEstimate | None:
        """Each look aims better than the last, and the crop's aim limits the joints' accuracy."""

    @abstractmethod
    def _presence_logit(self, estimate: HandEstimate, proposal: Proposal) -> float:
        """That a proposal is a hand, given both networks' opinions.

        Either alone is too ready to agree, since what reaches the estimator already looks like a
        hand. The weights are a logistic fit on renders and on real rooms.
        """

    @property
    def _proposals(self) -> list[Proposal]:
        # Python 3.11's `cached_property` holds a lock, which would stall a pool's other threads.
        if self._proposed is None:
            self._proposed = list(islice(self._propose(), _MOST_PROPOSALS))
        return self._proposed

    def _verify_all(
        self, proposals: Iterable[Proposal], most: int, known: Sequence[HandEstimate]
    ) -> list[HandEstimate]:
        found: list[HandEstimate] = []
        for proposal in islice(proposals, most + len(known) + _SPARE_PROPOSALS):
            if len(found) == most or proposal.presence_logit < 0:
                break
            others = [*known, *found]
            if self.is_duplicate(self._roi(proposal), others):
                continue
            estimate = self._verify(proposal)
            if estimate and not self.is_duplicate(estimate.roi, others):
                found.append(self._refined(estimate))
        return sorted(found, key=lambda estimate: -estimate.presence_logit)

    def _roi(self, proposal: Proposal) -> HandROI:
        centre = proposal.centre * (self._hand_length / AVERAGE_HAND_LENGTH)
        return HandROI(centre, proposal.heading, False, self._hand_length)

    def _is_proposed(self, estimate: HandEstimate) -> bool:
        near = (x for x in self._proposals if self.is_duplicate(self._roi(x), [estimate], _NEARBY))
        return any(self._confirms(proposal, estimate) for proposal in near)

    def _confirms(self, proposal: Proposal, estimate: HandEstimate) -> bool:
        return True

    def _estimate_hand(self, roi: HandROI) -> HandEstimate:
        return estimate_hand(self._networks.estimator, self._image, roi)

    def _refined(self, estimate: HandEstimate) -> HandEstimate:
        refiner, model = self._networks.refiner, self._networks.hand_model
        return refine(refiner, self._image, estimate, model) if refiner else estimate

    def _missed(self, roi: HandROI, found: HandROI) -> bool:
        return bool(
            self._gap(roi, found) > _ROI_TOLERANCE
            or length(unit(roi.heading) - unit(found.heading)) > _HEADING_TOLERANCE
            or abs(math.log(length(found.centre) / length(roi.centre))) > _ZOOM_TOLERANCE
        )
