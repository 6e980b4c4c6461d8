"""Pairs a stream of colour with one of depth by time, dropping nothing and holding little."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from statistics import median
from typing import Generic, TypeVar

Item = TypeVar("Item")

_WIDEST_GAP = 0.05
"""Seconds. A hand moves too far in any longer."""
_SHARE_OF_INTERVAL = 0.6
"""Enough for sensors that are not in step, and too little to reach the next frame."""


def paired_by_time(
    colors: Iterable[tuple[float, Item]], depths: Iterable[tuple[float, Item]]
) -> Iterator[tuple[float, Item | None, Item | None]]:
    """Each colour frame with the nearest depth, if near enough; and depth near no colour, alone."""
    colors, depths = iter(colors), iter(depths)
    first = list(islice(colors, 6))
    intervals = [later - earlier for (earlier, _), (later, _) in pairwise(first)]
    reach = min(_WIDEST_GAP, _SHARE_OF_INTERVAL * median(intervals or [math.inf]))

    behind, ahead, last_time = None, next(depths, None), -math.inf
    for time, color in chain(_drained(first), colors, [(math.inf, None)]):
        while ahead and ahead[0] <= time:
            if min(abs(ahead[0] - last_time), time - ahead[0]) > reach:
                yield ahead[0], None, ahead[1]
            behind, ahead = ahead, next(depths, None)
        if color is not None:
            near = [x for x in (behind, ahead) if x and abs(x[0] - time) <= reach]
            yield time, color, min(near, key=lambda x: abs(x[0] - time))[1] if near else None
        last_time = time


class NearestInTime(Generic[Item]):
    """Reads a stream that is not empty, no further than the rising times it is asked for."""

    REACH = _WIDEST_GAP

    def __init__(self, timed: Iterator[tuple[float, Item]]) -> None:
        self._timed, self._nearest = timed, next(timed)
        self._ahead = next(timed, None)

    def at(self, time: float) -> tuple[float, Item]:
        """The nearest item, and the seconds by which it is late."""
        while self._ahead and self._ahead[0] + self._nearest[0] <= 2 * time:
            self._nearest, self._ahead = self._ahead, next(self._timed, None)
        return self._nearest[0] - time, self._nearest[1]


def _drained(items: list[Item]) -> Iterator[Item]:
    while items:
        yield items.pop(0)
