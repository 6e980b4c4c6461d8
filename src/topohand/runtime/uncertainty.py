"""From an estimator's opinion of its own error to the error that a user should expect.

The constants are fitted on rendered frames, end to end.
"""

import math

import numpy as np

from topohand.arrays import Float
from topohand.geometry import length
from topohand.runtime.estimator import HandEstimate

_EASY_HAND = 0.008
"""Metres. The colour estimator judges itself on well-aimed crops. A hand that it finds harder than
this is also worse aimed and likelier to have the wrong side, so its error grows faster."""
_READING_DOUBT, _HAND_DOUBT, _LENS_DOUBT = 5.5, 0.085, 0.3
"""The share by which a distance that is judged from size will be wrong: for each metre of error in
the joints, from not knowing the hand's length, and from not knowing the lens."""


def expected_error(
    estimate: HandEstimate, knows_hand: bool, knows_lens: bool
) -> Float[np.ndarray, "21"]:
    own = estimate.uncertainty
    if estimate.is_from_color:
        own = own * math.sqrt(max(own.mean() / _EASY_HAND, 1.0))
    if estimate.is_measured:
        return own.copy()
    doubts = (
        _READING_DOUBT * own.mean(),
        _HAND_DOUBT * (not knows_hand),
        _LENS_DOUBT * (not knows_lens),
    )
    return np.hypot(own, math.hypot(*doubts) * length(estimate.joints))
