"""What tracking asks of a frame, whether one camera saw it or several."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from topohand.images.frame import Frame
from topohand.runtime.estimate import HandEstimate, HandROI


@runtime_checkable
class HandSearch(Protocol):
    """All is in the world frame."""

    @property
    def frame(self) -> Frame: ...

    def find(
        self, most: int, known: Sequence[HandEstimate] = (), thorough: bool = True
    ) -> list[HandEstimate]:
        """Up to `most` hands other than the `known` ones, likeliest first."""

    def track(self, roi: HandROI, confirm: bool) -> HandEstimate | None:
        """The hand expected at `roi`, if there. With `confirm`, a detector settles a doubt."""
