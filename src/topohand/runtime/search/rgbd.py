"""The search of one frame, with whichever pictures it has.

With both, colour finds the hand and depth places it. Depth searches only where colour fails, as it
does in the dark.
"""

from collections.abc import Sequence
from functools import cached_property

from topohand.images.frame import Frame
from topohand.runtime.depth_fusion import place
from topohand.runtime.estimator import Aim, Sighting
from topohand.runtime.networks import Weights
from topohand.runtime.search.base import Finder
from topohand.runtime.search.color import ColorFinder
from topohand.runtime.search.depth import DepthFinder


class Search:
    def __init__(self, weights: Weights, frame: Frame, hand_length: float) -> None:
        self._weights, self._frame = weights, frame
        self._color = frame.color and ColorFinder(weights.color, frame.color, hand_length)

    @cached_property
    def _depth(self) -> Finder | None:
        return DepthFinder(self._weights.depth, self._frame.depth) if self._frame.depth else None

    def find(
        self, most: int, known: Sequence[Sighting] = (), thorough: bool = True
    ) -> list[Sighting]:
        """Up to `most` hands other than the `known` ones, likeliest first."""
        found = self._color.find(most, known, thorough) if self._color else []
        if found or (self._color and known) or not self._depth:
            return [self._placed(sighting) for sighting in found]
        return self._depth.find(most, known, thorough)

    def follow(self, aim: Aim, confirm: bool) -> Sighting | None:
        """The hand expected at `aim`, if there. With `confirm`, a detector settles a doubt."""
        if sighting := self._color and self._color.follow(aim, confirm):
            return self._placed(sighting)
        return self._depth.follow(aim, confirm) if self._depth else None

    def coincides(self, aim: Aim, hands: Sequence[Sighting]) -> bool:
        finder = self._color or self._depth
        assert finder
        return finder.coincides(aim, hands)

    def _placed(self, sighting: Sighting) -> Sighting:
        return place(sighting, self._frame.depth) if self._frame.depth else sighting
