"""A distance from colour that does not move when the fingers do.

A hand's apparent size gives its distance with a bias that depends on the pose: a fist, tilted
back, reads as a small hand far away. So a Kalman filter has two states, the log of the wrist's
distance and that bias. The bias can change only as the pose does, and the distance mostly as the
wrist moves across the view. A hand that keeps its pose is thus followed at once, and one that only
closes stays where it is.
"""

import math
from dataclasses import replace

import numpy as np

from topohand.geometry import length
from topohand.geometry.skeleton import (
    BONE_ENDS,
    BONE_STARTS,
    MIDDLE_FINGER_SHARE,
    WRIST,
    hand_length,
)
from topohand.runtime.estimate import HandEstimate

_NEW_POSE, _JITTER = 0.04, 0.0015
"""Mean moves of the joints about the wrist: one that renews the bias, and one step's noise."""
_USUAL_SPEED = 0.2
"""Metres a second along the ray, for a wrist that is not moving across it."""
_NOISE_SHARE = 0.25
"""Of the error in a hand's size, the part that differs from each frame to the next."""
_STRETCHES = np.linspace(0.7, 1.6, 7)
"""Factors by which a hand may be stretched along the ray."""


class DistanceFilter:
    def __init__(self) -> None:
        self._last: HandEstimate | None = None
        self._bias, self._covariance = 0.0, np.zeros((2, 2))

    def update(self, estimate: HandEstimate, seconds: float) -> HandEstimate:
        """The hand moved along its rays, and so with the same pixels."""
        last, variance = self._last, estimate.size_error**2
        if last is None or estimate.is_measured:
            self._last, self._bias = estimate, 0.0
            self._covariance = variance * np.array([[1, -1], [-1, 1]]) * (not estimate.is_measured)
            return estimate
        before, seen = last.joints - estimate.viewpoint, estimate.joints - estimate.viewpoint
        expected, measured = math.hypot(*before[WRIST]), math.hypot(*seen[WRIST])
        sideways = math.dist(before[WRIST] / expected, seen[WRIST] / measured)
        offsets = (seen - seen[WRIST]) * (hand_length(before) / hand_length(seen))
        change = length(offsets - before + before[WRIST]).mean()
        kept = math.exp(-max(change - _JITTER, 0) / _NEW_POSE)

        drift = (_USUAL_SPEED * seconds / expected) ** 2 + sideways**2
        covariance = self._covariance * [[1, kept], [kept, kept**2]]
        covariance += [[drift, 0], [0, (1 - kept**2) * variance]]
        shared = covariance.sum(1)
        gain = shared / (shared.sum() + _NOISE_SHARE**2 * variance + 1e-12)
        surprise = math.log(measured / expected) - kept * self._bias
        self._bias = kept * self._bias + gain[1] * surprise
        self._covariance = covariance - gain[:, None] * shared
        zoom = expected * math.exp(gain[0] * surprise) / measured
        self._last = replace(estimate, joints=estimate.viewpoint + zoom * seen)
        return self._last


def stretched_along_rays(estimate: HandEstimate, wanted: float) -> np.ndarray:
    """Its joints, nearer to the length `wanted` but with the same pixels and distance.

    A hand whose bones come out short is mostly one that is tilted more than it was read to be.
    """
    seen = estimate.joints - estimate.viewpoint
    ranges = length(seen)
    bones, steps = (x[BONE_ENDS] - x[BONE_STARTS] for x in (seen, ranges))
    totals = np.sqrt(abs(length(bones) ** 2 + (_STRETCHES[:, None] ** 2 - 1) * steps**2)).sum(1)
    factor = np.interp(wanted / MIDDLE_FINGER_SHARE, totals, _STRETCHES)
    # Depth measures the middle of the hand, and the filter above holds its wrist.
    anchor = ranges.mean() if estimate.is_measured else ranges[WRIST]
    stretched = anchor + factor * (ranges - anchor)
    return estimate.viewpoint + seen * (stretched / ranges)[:, None]
