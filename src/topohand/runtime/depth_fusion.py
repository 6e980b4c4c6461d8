"""Slides a hand that colour found along its lines of sight, until it lies under the surface.

Depth is read at points along the bones that the hand itself does not hide. Some readings will be
of a held thing or of the table, so the distance is the one that most of them agree on. What they
then still ask for bends the hand a little, as a Gaussian process over its joints.
"""

from dataclasses import replace

import numpy as np

from topohand.geometry import length
from topohand.geometry.skeleton import BONE_ENDS, BONE_STARTS
from topohand.images.depth import DepthImage
from topohand.runtime.estimate import HandEstimate

_SHARES = np.array([0.25, 0.55, 0.85])[:, None, None]
_PROBES = (np.eye(21)[BONE_STARTS] * (1 - _SHARES) + np.eye(21)[BONE_ENDS] * _SHARES).reshape(
    -1, 21
)
"""Each row blends the joints into a point on a bone."""
_FLESH = _PROBES @ np.array([17, 16, 13, 9, 4, *[12, 9, 7, 4] * 4]) / 1000
"""Metres from each probe to the skin."""

_SHORTEST_HAND, _LONGEST_HAND = 0.09, 0.3
_LENGTH_SPREAD = 0.12
"""Of the log of a hand's length, about the one assumed."""
_FEWEST_READINGS = 4
_HIDDEN_WITHIN, _HIDDEN_BEHIND = 0.009, 0.015
_AGREEMENT, _NOISE = 0.014, 0.016
"""Metres: of readings with the unbent hand, and of one reading with the skin."""
_TILT, _BEND, _BEND_REACH = 0.08, 0.6, 0.04
"""How wrong colour may be: in slope; and locally, in units of its uncertainty, over metres."""


def fuse_depth(estimate: HandEstimate, image: DepthImage) -> HandEstimate:
    """`estimate` at its measured distance, or unchanged if the depth does not show the hand."""
    probes = _PROBES @ estimate.joints
    surface = image.sample(*image.camera.project(probes).T)
    scales = (surface + _FLESH) / probes[:, 2]
    lengths = scales * estimate.length
    usable = (surface > 0) & (lengths > _SHORTEST_HAND) & (lengths < _LONGEST_HAND)
    usable &= ~_hidden(probes)
    if usable.sum() < _FEWEST_READINGS:
        return estimate

    scales, depths = scales[usable], probes[usable, 2]
    agreement = np.exp(-(((scales - scales[:, None]) * depths / _AGREEMENT) ** 2) / 2)
    best = (agreement.sum(1) * np.exp(-((np.log(scales) / _LENGTH_SPREAD) ** 2) / 2)).argmax()
    if agreement[best].sum() < _FEWEST_READINGS - 1:
        return estimate
    joints = estimate.joints * scales[best]
    moves = _bend(joints, estimate.uncertainty, _PROBES[usable], (scales - scales[best]) * depths)
    joints = joints * (1 + moves / joints[:, 2])[:, None]
    return replace(estimate, joints=joints, length=estimate.length * scales[best], is_measured=True)


def _hidden(probes: np.ndarray) -> np.ndarray:
    depth = probes[:, 2]
    sideways = (probes[:, 0] + 1j * probes[:, 1]) * (depth.mean() / depth)
    in_line = abs(sideways - sideways[:, None]) < _HIDDEN_WITHIN
    return (in_line & (depth < depth[:, None] - _HIDDEN_BEHIND)).any(1)


def _bend(
    joints: np.ndarray, uncertainty: np.ndarray, probes: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Metres of depth to add to each joint, given those `wanted` at the `probes`."""
    centred = joints - joints.mean(0)
    nearness = np.exp(-((length(centred - centred[:, None]) / _BEND_REACH) ** 2) / 2)
    covariance = _TILT**2 * centred @ centred.T + _AGREEMENT**2
    covariance += _BEND**2 * np.outer(uncertainty, uncertainty) * nearness
    moves = np.zeros(21)
    for tolerance in (1.5 * _AGREEMENT, _AGREEMENT):
        trust = np.exp(-(((wanted - probes @ moves) / tolerance) ** 2) / 2) / _NOISE**2
        pull = covariance @ (probes.T * trust)
        moves = np.linalg.solve(np.eye(21) + pull @ probes, pull @ wanted)
    return moves
