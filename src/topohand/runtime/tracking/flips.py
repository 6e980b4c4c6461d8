"""A palm does not turn over between two frames, though its two sides can look alike."""

import math
from dataclasses import replace

import numpy as np

from topohand.arrays import Float
from topohand.geometry import fit_rotation, length, rotation_from_vector, rotvec_from_rotation
from topohand.geometry.skeleton import hand_centre
from topohand.runtime.estimate import HandEstimate

_PALM = np.array([0, 5, 9, 13, 17])
_FASTEST_TURN, _LEAST_INTERVAL = math.radians(1800), 1 / 30
"""Radians a second, which only a flick of the wrist nears; and seconds, so that the noise between
the frames of a fast camera does not count as a turn."""
_DOUBT_OF_A_FLIP = 3.0
"""The factor on the uncertainty of a pose that was overruled."""


def excess_turn(
    before: Float[np.ndarray, "21 3"], after: Float[np.ndarray, "21 3"], seconds: float
) -> Float[np.ndarray, "3"] | None:
    """As a rotation vector, how much further the palm turned than it can have, if at all."""
    these, those = before[_PALM], after[_PALM]
    moves = those - these
    if length(moves - moves[2]).max() < 0.3 * math.dist(these[1], these[4]):
        return None
    turn = rotvec_from_rotation(fit_rotation(these, those))
    excess = 1 - _FASTEST_TURN * max(seconds, _LEAST_INTERVAL) / length(turn)
    return turn * excess if excess > 0 else None


def held_still(estimate: HandEstimate, before: Float[np.ndarray, "21 3"]) -> HandEstimate:
    """The pose from `before`, in the estimate's place."""
    return _overruled(estimate, before - hand_centre(before))


def turned_back(estimate: HandEstimate, excess: Float[np.ndarray, "3"]) -> HandEstimate:
    return _overruled(
        estimate, (estimate.joints - estimate.roi.centre) @ rotation_from_vector(excess)
    )


def _overruled(estimate: HandEstimate, centred: np.ndarray) -> HandEstimate:
    uncertainty = _DOUBT_OF_A_FLIP * estimate.uncertainty
    return replace(estimate, joints=estimate.roi.centre + centred, uncertainty=uncertainty)
