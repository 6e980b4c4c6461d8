"""Find, then estimate: from one image, or from a hand's last place, to verified estimates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from topohand.geometry import length, unit
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.estimator import AnyImage, estimate_hand, refine
from topohand.runtime.networks import ModalityNetworks
from topohand.runtime.proposals import Proposal

SURE_OF_SIDE = 3.0
"""A logit, like those below."""
REJECT_LOGIT, SURE_OF_HAND = -3.0, 5.0
_SPARE_PROPOSALS, _MOST_PROPOSALS = 3, 64
_NEARBY = 0.09
"""Metres between two centres."""
_ROI_TOLERANCE, _HEADING_TOLERANCE, _ZOOM_TOLERANCE = 0.02, 0.5, 0.2
"""Metres, radians and log of distance by which a crop may miss before a second pass pays."""


class Finder(ABC):
    """Lives for one image, and keeps its proposals. All is in the camera frame."""

    least_proposal_logit: float
    same_place: float
    """Metres from a known hand within which a proposal is taken to be of that hand."""

    def __init__(
        self,
        networks: ModalityNetworks,
        image: AnyImage,
        hand_length: float = AVERAGE_HAND_LENGTH,
        only_left: bool | None = None,
    ) -> None:
        """With `only_left` true or false, hands of the other side are passed over."""
        self._networks, self._image = networks, image
        self._hand_length, self._only_left = hand_length, only_left
        self._proposed: list[Proposal] | None = None

    def find(self, most: int, known: Sequence[HandEstimate], thorough: bool) -> list[HandEstimate]:
        """Up to `most` hands other than the `known` ones. A `thorough` search may take longer."""
        found = self._find(most, known, thorough)
        if len(pair := [*found, *known]) == 2 and self._only_left is None:
            partners = zip(found, reversed(pair), strict=False)
            found = [self._with_side(x, x.beside(other).left_logit) for x, other in partners]
        return sorted(map(self._refined, found), key=lambda estimate: -estimate.presence_logit)

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        """The hand expected at `roi`, if there. With `confirm`, the detector settles a doubt."""
        if not (estimate := self.glance(roi)):
            return None
        # Left to itself, the estimator could cling for ever to clutter that the hand has passed.
        if confirm and estimate.presence_logit < SURE_OF_HAND and not self._is_proposed(estimate):
            return None
        return estimate

    def glance(self, roi: HandROI) -> HandEstimate | None:
        """The hand expected at `roi`, by the estimator's word alone."""
        estimate = self.estimate(roi)
        if estimate.presence_logit > REJECT_LOGIT and self._missed(roi, estimate.roi):
            estimate = self.estimate(estimate.roi)
        return self._refined(estimate) if estimate.presence_logit >= 0 else None

    def estimate(self, roi: HandROI) -> HandEstimate:
        return estimate_hand(self._networks.estimator, self._image, roi)

    def roi_of(self, proposal: Proposal) -> HandROI:
        centre = proposal.centre * (self._hand_length / AVERAGE_HAND_LENGTH)
        return HandROI(centre, proposal.heading, bool(self._only_left), self._hand_length)

    @property
    def proposals(self) -> list[Proposal]:
        # No lock: on a GPU the first thread would wait to batch with the one that waits for it.
        if self._proposed is None:
            self._proposed = list(islice(self._propose(), _MOST_PROPOSALS))
        return self._proposed

    @abstractmethod
    def verify(self, proposal: Proposal, others: Sequence[HandEstimate]) -> HandEstimate | None:
        """The estimator's last word on a proposal, or None if it is hopeless or one of `others`.

        Each pass places the next crop better, and the crop limits the joints' accuracy.
        """

    @abstractmethod
    def _propose(self) -> Iterator[Proposal]: ...

    @abstractmethod
    def _gap(self, this: HandROI, that: HandROI) -> float:
        """Metres between two places, as far as this kind of image can tell."""

    def _find(self, most: int, known: Sequence[HandEstimate], thorough: bool) -> list[HandEstimate]:
        return self._verify_all(self.proposals, most, known)

    def _verify_all(
        self, proposals: Iterable[Proposal], most: int, known: Sequence[HandEstimate]
    ) -> list[HandEstimate]:
        found, others = list[HandEstimate](), list(known)
        for proposal in islice(proposals, most + len(known) + _SPARE_PROPOSALS):
            if len(found) == most or proposal.presence_logit < self.least_proposal_logit:
                break
            if any(self._gap(self.roi_of(proposal), x.roi) < self.same_place for x in others):
                continue
            estimate = self.verify(proposal, others)
            if not estimate or any(map(estimate.is_same_hand, others)):
                continue
            estimate = replace(estimate, presence_logit=self._blended(estimate, proposal))
            if estimate.presence_logit > 0:
                if self._only_left is not None:
                    prior = SURE_OF_SIDE if self._only_left else -SURE_OF_SIDE
                    estimate = self._with_side(estimate, estimate.left_logit + prior)
                others.append(estimate)
                found += [estimate] * (self._only_left in (None, estimate.is_left))
        return found

    def _blended(self, estimate: HandEstimate, proposal: Proposal) -> float:
        """The logit that a proposal is a hand, from both networks.

        Either alone is too ready to agree, since what reaches the estimator looks like a hand.
        """
        own, detector, bias = self._networks.estimator.card.calibration.presence
        return own * estimate.presence_logit + detector * proposal.presence_logit + bias

    def _with_side(self, estimate: HandEstimate, left_logit: float) -> HandEstimate:
        """A hand whose side changes is estimated again, through the right mirror."""
        settled = estimate.with_side(left_logit)
        if settled.is_left == estimate.is_left:
            return settled
        again = self.estimate(settled.roi).with_side(left_logit)
        return replace(again, presence_logit=estimate.presence_logit)

    def _is_proposed(self, estimate: HandEstimate) -> bool:
        near = (x for x in self.proposals if self._gap(self.roi_of(x), estimate.roi) < _NEARBY)
        return any(self._confirms(proposal, estimate) for proposal in near)

    def _confirms(self, proposal: Proposal, estimate: HandEstimate) -> bool:
        return True

    def _refined(self, estimate: HandEstimate) -> HandEstimate:
        refiner, model = self._networks.refiner, self._networks.hand_model
        return refine(refiner, self._image, estimate, model) if refiner else estimate

    def _missed(self, roi: HandROI, found: HandROI) -> bool:
        return bool(
            self._gap(roi, found) > _ROI_TOLERANCE
            or length(unit(roi.heading) - unit(found.heading)) > _HEADING_TOLERANCE
            or abs(math.log(length(found.centre) / length(roi.centre))) > _ZOOM_TOLERANCE
        )
