"""The search of one frame, with whichever images it has. It answers in the world frame.

With both, colour finds the hand and depth places it. Depth searches only where colour fails, as it
does in the dark.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

from topohand.images.frame import Frame
from topohand.runtime.depth_fusion import fuse_depth
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.networks import ModelSet
from topohand.runtime.search.base import Finder
from topohand.runtime.search.color import ColorFinder
from topohand.runtime.search.depth import DepthFinder


class Search:
    def __init__(
        self,
        weights: ModelSet,
        frame: Frame,
        hand_length: float,
        only_left: bool | None = None,
    ) -> None:
        self._weights, self.frame = weights, frame
        self._only_left = None if only_left is None else only_left != frame.camera.mirrored
        self._color = frame.color and ColorFinder(
            weights.color, frame.color, hand_length, self._only_left
        )

    @cached_property
    def _depth(self) -> Finder | None:
        depth = self.frame.depth
        return DepthFinder(self._weights.depth, depth, only_left=self._only_left) if depth else None

    def find(
        self, most: int, known: Sequence[HandEstimate] = (), thorough: bool = True
    ) -> list[HandEstimate]:
        """Up to `most` hands other than the `known` ones, likeliest first."""
        known = [estimate.to_camera(self.frame.camera) for estimate in known]
        found = self._color.find(most, known, thorough) if self._color else []
        if not (found or (self._color and known)) and self._depth:
            found = self._depth.find(most, known, thorough)
        return [self._placed(estimate) for estimate in found]

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        """The hand expected at `roi`, if there. With `confirm`, a detector settles a doubt."""
        return self._either(lambda x: x.track(roi.to_camera(self.frame.camera), confirm))

    def glance(self, roi: HandROI) -> HandEstimate | None:
        """The same with no detector, for a caller that has other witnesses."""
        return self._either(lambda x: x.glance(roi.to_camera(self.frame.camera)))

    def _either(self, look: Callable[[Finder], HandEstimate | None]) -> HandEstimate | None:
        estimate = look(self._color) if self._color else None
        if not estimate and self._depth:
            estimate = look(self._depth)
        return estimate and self._placed(estimate)

    def _placed(self, estimate: HandEstimate) -> HandEstimate:
        if estimate.is_from_color and self.frame.depth:
            estimate = fuse_depth(estimate, self.frame.depth, self._weights)
        return estimate.to_world(self.frame.camera)
