"""Steadies a tracked hand without making it lag."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from topohand.arrays import Float
from topohand.geometry import length
from topohand.geometry.skeleton import hand_centre, hand_length
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.tracking.distance import stretched_along_rays

_RESTING_GAIN = 0.2
"""The share of a small change that is believed, at 30 frames a second."""
_LONGEST_COAST = 0.2
"""Seconds for which a hand is assumed to keep its velocity."""
_MOST_NOISE = 0.007
"""Metres. Uncertainty beyond this is an error that lasts, and averaging would only add lag."""
_COASTING_DOUBT = 0.02
"""Metres of uncertainty that halve the velocity. A doubtful estimate stays near the middle of its
crop, and so would seem to confirm any velocity, and lead the crop off the hand."""


class JointFilter:
    """An alpha-beta filter whose gain rises with the surprise.

    A change well inside a joint's uncertainty is mostly noise and is averaged away; a larger one
    is motion and is followed at once. The hand's common motion also has a velocity, so steady
    movement leaves no lag.
    """

    def __init__(self, joints: Float[np.ndarray, "21 3"]) -> None:
        self._joints, self._velocity = joints, np.zeros(3)

    @property
    def velocity(self) -> Float[np.ndarray, "3"]:
        return self._velocity

    def predict(self, seconds: float) -> Float[np.ndarray, "21 3"]:
        return self._joints + self._velocity * min(seconds, _LONGEST_COAST)

    def jump_to(self, centre: Float[np.ndarray, "3"]) -> None:
        """For a hand that was found again. The jump must not be taken for its speed."""
        self._joints, self._velocity = (
            self._joints - hand_centre(self._joints) + centre,
            np.zeros(3),
        )

    def update(self, estimate: HandEstimate, seconds: float) -> Float[np.ndarray, "21 3"]:
        expected, doubt = self.predict(seconds), float(estimate.uncertainty.mean())
        uncertainty = estimate.uncertainty * min(1, _MOST_NOISE / doubt)
        common = hand_centre(moves := estimate.joints - expected)
        own = moves - common
        resting = 1 - (1 - _RESTING_GAIN) ** (30 * seconds)
        own_gain = _gain(length(own) / (1.5 * uncertainty), resting)
        self._joints = expected + own_gain[:, None] * own
        for change, noise in _by_direction(common, estimate, 0.8 * min(doubt, _MOST_NOISE)):
            gain = float(_gain(math.hypot(*change) / noise, resting))
            self._joints = self._joints + gain * change
            # Benedict and Bordner's ratio between the two gains, held back so that one jump of the
            # estimate is not taken for speed.
            velocity_gain = min(gain**2 / (2 - gain), 0.7)
            self._velocity = self._velocity + velocity_gain * change / max(seconds, 1 / 240)
        self._velocity = self._velocity / (1 + (doubt / _COASTING_DOUBT) ** 4)
        return self._joints


def _by_direction(
    change: np.ndarray, estimate: HandEstimate, noise: float
) -> list[tuple[np.ndarray, float]]:
    """Parts of a hand's move, each with its noise. Size is a poor measure of distance."""
    if estimate.is_measured:
        return [(change, noise)]
    ray = estimate.ray
    along = (change @ ray) * ray
    return [(change - along, noise), (along, noise + 0.4 * estimate.size_error * estimate.distance)]


class RunningShape:
    """A track's one size and shape: the means of its estimates, each weighted by its certainty."""

    def __init__(self, assumed_length: float) -> None:
        self._length, self._shape = _Mean(assumed_length), _Mean(0.0)
        self._fullness = _Mean(1.0)
        """The share of that length which the joints reach."""

    @property
    def length(self) -> float:
        return float(self._length.value)

    def update(self, estimate: HandEstimate) -> None:
        weight = float(estimate.uncertainty.mean()) ** -2
        self._fullness.add(hand_length(estimate.joints) / estimate.length, weight)
        if estimate.is_measured:
            self._length.add(estimate.length, weight)
        if estimate.hints:
            self._shape.add(estimate.hints.shape, weight)

    def apply(self, estimate: HandEstimate) -> HandEstimate:
        wanted = self.length * self._fullness.value
        if estimate.is_from_color and not estimate.is_triangulated:
            joints = stretched_along_rays(estimate, wanted)
        else:
            centre = estimate.roi.centre
            joints = centre + wanted / hand_length(estimate.joints) * (estimate.joints - centre)
        hints = estimate.hints and replace(estimate.hints, shape=self._shape.value)
        return replace(estimate, joints=joints, length=self.length, hints=hints)


class _Mean:
    def __init__(self, until_first: float) -> None:
        self.value: Any = until_first
        self._weight = 0.0

    def add(self, value: np.ndarray | float, weight: float) -> None:
        self._weight += weight
        self.value = self.value + (value - self.value) * (weight / self._weight)


def _gain(surprise: np.ndarray | float, resting: float) -> Any:
    return 1 - (1 - resting) * np.exp(-surprise * surprise)
