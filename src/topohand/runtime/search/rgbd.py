"""The search of one frame, with whichever images it has.

With both, colour finds the hand and depth places it. Depth searches only where colour fails, as it
does in the dark.
"""

from collections.abc import Sequence
from functools import cached_property

from topohand.images.frame import Frame
from topohand.runtime.depth_fusion import fuse_depth
from topohand.runtime.estimator import HandEstimate, HandROI
from topohand.runtime.networks import ModelSet
from topohand.runtime.search.base import Finder
from topohand.runtime.search.color import ColorFinder
from topohand.runtime.search.depth import DepthFinder


class Search:
    def __init__(self, weights: ModelSet, frame: Frame, hand_length: float) -> None:
        self._weights, self._frame = weights, frame
        self._color = frame.color and ColorFinder(weights.color, frame.color, hand_length)

    @cached_property
    def _depth(self) -> Finder | None:
        return DepthFinder(self._weights.depth, self._frame.depth) if self._frame.depth else None

    def find(
        self, most: int, known: Sequence[HandEstimate] = (), thorough: bool = True
    ) -> list[HandEstimate]:
        """Up to `most` hands other than the `known` ones, likeliest first."""
        found = self._color.find(most, known, thorough) if self._color else []
        if found or (self._color and known) or not self._depth:
            return [self._with_depth(estimate) for estimate in found]
        return self._depth.find(most, known, thorough)

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        """The hand expected at `roi`, if there. With `confirm`, a detector settles a doubt."""
        if estimate := self._color and self._color.track(roi, confirm):
            return self._with_depth(estimate)
        return self._depth.track(roi, confirm) if self._depth else None

    def is_duplicate(self, roi: HandROI, hands: Sequence[HandEstimate]) -> bool:
        finder = self._color or self._depth
        assert finder
        return finder.is_duplicate(roi, hands)

    def _with_depth(self, estimate: HandEstimate) -> HandEstimate:
        return fuse_depth(estimate, self._frame.depth) if self._frame.depth else estimate
