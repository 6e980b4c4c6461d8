"""Frames at one steady rate, for the formats that cannot give each frame a time of its own."""

from collections.abc import Sequence

import numpy as np

_USUAL_RATE = 30.0
_LONGEST_GAP = 1.0
"""Seconds. A longer one, or a clock that is set back, is a cut in the recording."""


def frame_rate(times: Sequence[float]) -> float:
    """Dropped frames do not count, and neither does the rounding of each time."""
    steps = np.diff(times)
    if not len(steps := steps[steps > 0]):
        return _USUAL_RATE
    return float(1 / steps[steps < 1.5 * np.median(steps)].mean())


class Ticks:
    """Shows each frame at the ticks of a steady clock that are nearer to it than to any other."""

    def __init__(self, rate: float) -> None:
        self._rate, self._count, self._position = rate, 0, 0.0
        self._time: float | None = None

    def until(self, time: float | None) -> int:
        """How often the last frame is shown, given the next one's time; or None at the end."""
        last, self._time = self._time, time
        if last is None:
            return 0
        is_cut = time is None or not 0 <= time - last <= _LONGEST_GAP
        step = 1 if time is None or is_cut else (time - last) * self._rate
        before, self._count = self._count, int(np.ceil(self._position + step / 2))
        self._position += step
        return self._count - before


def steady_frames(times: Sequence[float], rate: float) -> np.ndarray:
    """For each tick, the index of its frame."""
    repeats = [*map(Ticks(rate).until, [*times, None])]
    return np.repeat(np.arange(len(times)), repeats[1:])


def latest_seen(seen: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each of `frames`, the index in `seen` of the latest that is not after it, or else 0."""
    return (np.searchsorted(seen, frames, "right") - 1).clip(0, None)
