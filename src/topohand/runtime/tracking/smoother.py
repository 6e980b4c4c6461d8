"""Steadies a hand from the frames on both sides of it, and so without lag.

Parabolas are fitted over ever longer spans, with each frame weighted by its certainty. A longer
span is believed for as long as it stays within the noise of the shorter one (Lepski's method), so
a still hand is averaged widely and a quick one is left alone.
"""

from collections.abc import Sequence

import numpy as np

from topohand.arrays import Float
from topohand.geometry import length
from topohand.runtime.estimate import HandEstimate

_SPANS = np.array([0.04, 0.08, 0.16, 0.4])
"""Seconds: the standard deviations of the fits' Gaussian windows."""
_PULL_TO_A_LINE = np.diag([0, 1e-3, 1e-2])
"""Keeps a fit sane where few frames support it."""
_TOLERANCES = np.array([[0.8], [0.45], [0.0]])
"""For each span but the first: how far its fit may differ, in units of the uncertainty."""
_DISTANCE_TOLERANCE = 2.0
"""The same for a distance that is judged from size, which errs for many frames on end."""


def smoothed(
    estimates: Sequence[HandEstimate], offsets: Float[np.ndarray, "frames"], index: int
) -> Float[np.ndarray, "21 3"]:
    """The joints of `estimates[index]`. `offsets` are each one's seconds from it."""
    own = estimates[index]
    joints = np.array([x.joints for x in estimates])
    doubts = np.array([x.uncertainty for x in estimates]).mean(1)
    fits = (_kernels(offsets, doubts**-2) @ joints.reshape(len(joints), -1)).reshape(-1, 21, 3)
    centres = fits.mean(1, keepdims=True)
    pose = _widest_agreeing(fits - centres, _TOLERANCES * own.uncertainty)
    centre = _widest_agreeing(centres, _TOLERANCES * doubts[index] / 2)
    if not own.is_measured:
        ray = own.ray
        noise = np.full((3, 1), _DISTANCE_TOLERANCE * own.size_error * own.distance)
        along = _widest_agreeing(centres @ ray[:, None], noise)
        centre = centre + (along - centre @ ray) * ray
    return centre + pose


def _kernels(offsets: np.ndarray, certainty: np.ndarray) -> Float[np.ndarray, "spans frames"]:
    """The weights on the frames that give each fit's value at offset 0."""
    scaled = offsets / _SPANS[:, None]
    weights = np.exp(-(scaled**2) / 2) * certainty
    powers = scaled[:, None] ** np.arange(3)[:, None]
    weighted = powers * (weights / weights.sum(1, keepdims=True))[:, None]
    return (np.linalg.inv(weighted @ powers.mT + _PULL_TO_A_LINE)[:, :1] @ weighted)[:, 0]


def _widest_agreeing(fits: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Of (spans, points, axes) `fits`, with (spans - 1, points) `tolerances`."""
    steps = fits[1:] - fits[:-1]
    belief = np.exp(-((length(steps) / (tolerances + 1e-9)) ** 2)).cumprod(0)
    return fits[0] + (belief[..., None] * steps).sum(0)
