"""A recording's clock, which may be set back: by a time server, or when a bag is played again."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

Item = TypeVar("Item")

_RESTART = 1.0
"""Seconds. A smaller step back is only a message that came late."""


@dataclass
class Clock:
    elapsed: float = 0.0
    """Seconds since the first time. It never goes back."""
    restarts: int = 0
    _last: float = math.nan

    def advance(self, time: float) -> "Clock":
        step, self._last = time - self._last, time
        self.elapsed += step if step > 0 else 0.0
        self.restarts += step < -_RESTART
        return self


def runs(timed: Iterable[tuple[float, Item]]) -> Iterator[Iterator[tuple[float, Item]]]:
    """The stretches between one restart of the clock and the next, to be read in turn."""
    clock = Clock()
    return (run for _, run in groupby(timed, lambda item: clock.advance(item[0]).restarts))
