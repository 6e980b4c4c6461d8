"""Places a hand found in colour at its measured distance, by sliding it along its lines of sight.

Depth is read at points along the bones that the hand itself does not hide. Some readings will be
of a held object or of the table, so the distance is the one that most of them agree on. A Gaussian
process then spreads the remaining residuals over the joints.

The readings may all be of something else: of glass before the hand, or of the wall with which a
driver filled a hole. Where they look odd, the depth estimator is asked whether they show a hand.
"""

import math
from dataclasses import replace

import numpy as np

from topohand.geometry import length
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, BONE_ENDS, BONE_STARTS
from topohand.images.depth import DepthImage
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.estimator import estimate_hand
from topohand.runtime.networks import ModelSet

_SHARES = np.array([0.25, 0.55, 0.85])[:, None, None]
_PROBES = (np.eye(21)[BONE_STARTS] * (1 - _SHARES) + np.eye(21)[BONE_ENDS] * _SHARES).reshape(
    -1, 21
)
"""Each row blends the joints into a point on a bone."""
_FLESH = _PROBES @ np.array([17, 16, 13, 9, 4, *[12, 9, 7, 4] * 4]) / 1000
"""Metres from each probe to the skin."""

_SHORTEST_HAND, _LONGEST_HAND = 0.09, 0.26
"""Metres: from a toddler's hand to a large one in a glove."""
_LENGTH_SPREAD = 0.12
"""The standard deviation of the log of a hand's length, about the assumed one."""
_FEWEST_READINGS = 4
_HIDDEN_WITHIN, _HIDDEN_BEHIND = 0.009, 0.015
_AGREEMENT, _NOISE = 0.014, 0.016
"""Metres by which a reading may differ from the hand as colour gave it, and from the true skin."""
_TILT, _BEND, _BEND_REACH = 0.08, 0.6, 0.04
"""The prior on colour's error in depth: a slope over the whole hand; a local part, in units of the
joints' uncertainty; and the metres over which that part is correlated."""
_USUAL_RESIZE, _ODD_RESIZE = 0.15, 0.3
"""The log of the measured length over the assumed one."""
_LEAST_SUPPORT, _LEAST_RELIEF = 0.3, 0.002
"""Readings look odd if a smaller share of them agree, or if they lie within these metres of a
plane. Those of a rendered hand seldom do."""
_NOT_A_HAND, _A_HAND = -3.0, 2.0
"""Presence logits of the depth estimator. It gives about -6 for rooms without a hand, and over 5
for nearly all rendered hands."""


def fuse_depth(estimate: HandEstimate, image: DepthImage, weights: ModelSet) -> HandEstimate:
    """`estimate` at its measured distance, or unchanged if the depth does not show the hand."""
    probes = _PROBES @ estimate.joints
    surface = image.sample(*image.camera.project(probes).T)
    scales = (surface + _FLESH) / probes[:, 2]
    read = (surface > 0) & ~_hidden(probes)
    shortest, longest = plausible_lengths(estimate.length)
    largest_scale = longest / estimate.length * (1 + estimate.size_error)
    # Readings a little past the limit stay, or a large hand would be placed by its nearest parts.
    usable = read & (scales > shortest / estimate.length) & (scales < 1.2 * largest_scale)
    if usable.sum() < _FEWEST_READINGS:
        return estimate

    scales, probes, surface = scales[usable], probes[usable], surface[usable]
    agreement = np.exp(-(((scales - scales[:, None]) * probes[:, 2] / _AGREEMENT) ** 2) / 2)
    support = agreement.sum(1)
    likeliest = (support * np.exp(-((np.log(scales) / _LENGTH_SPREAD) ** 2) / 2)).argmax()
    # Behind a child's hand, the table may lie just where an adult's hand would.
    for best in dict.fromkeys([likeliest, support.argmax()]):
        if support[best] < _FEWEST_READINGS - 1 or scales[best] > largest_scale:
            continue
        scale, agrees = scales[best], agreement[best] > math.exp(-2)
        joints, residuals = estimate.joints * scale, (scales - scale) * probes[:, 2]
        moves = _bend(joints, estimate.uncertainty, _PROBES[usable], residuals)
        joints = joints * (1 + moves / joints[:, 2])[:, None]
        fused = replace(estimate, joints=joints, length=estimate.length * scale, is_measured=True)
        needed = _logit_needed(
            scale, agrees.sum() / read.sum(), _relief(probes[agrees], surface[agrees])
        )
        if needed is None or presence_in_depth(fused, image, weights) > needed:
            return fused
    return estimate


def plausible_lengths(assumed: float) -> tuple[float, float]:
    """The range of human hands, widened to take in one that is `assumed` to lie outside it."""
    return min(_SHORTEST_HAND, 0.75 * assumed), max(_LONGEST_HAND, 1.25 * assumed)


def presence_in_depth(estimate: HandEstimate, image: DepthImage, weights: ModelSet) -> float:
    """The logit that the depth shows a hand where `estimate` is, whatever the hand's size."""
    # Scaling the whole scene gives the network a hand of the size that it knows.
    image = replace(image, scale=image.scale * AVERAGE_HAND_LENGTH / estimate.length)
    roi = replace(estimate.roi, centre=estimate.roi.apparent_centre, length=AVERAGE_HAND_LENGTH)
    return estimate_hand(weights.depth.estimator, image, roi).presence_logit


def share_on_skin(estimate: HandEstimate, image: DepthImage) -> float:
    """The share of its visible bones that lie just under the surface; 0 if that is a plane."""
    probes = _PROBES @ estimate.joints
    surface = image.sample(*image.camera.project(probes).T)
    visible = ~_hidden(probes)
    fits = visible & (abs(surface + _FLESH - probes[:, 2]) < 2 * _AGREEMENT)
    is_skin = fits.any() and _relief(probes[fits], surface[fits]) > _LEAST_RELIEF
    return float(fits.sum() / visible.sum()) if is_skin else 0.0


def _logit_needed(scale: float, support: float, relief: float) -> float | None:
    """For readings to be taken as the hand's. None if nothing about them is odd."""
    resize, is_flat = math.log(scale), relief < _LEAST_RELIEF
    is_usual = abs(resize) < _USUAL_RESIZE
    if is_flat and not is_usual:
        # A hole that is filled flat keeps the hand's outline, which is enough for the network.
        return math.inf if resize > 0 else _A_HAND
    if support < _LEAST_SUPPORT:
        return _A_HAND
    if is_usual and not is_flat:
        return None
    # What lies behind a hand is often mistaken for it; what lies before it would have hidden it.
    return float(np.interp(resize, [_USUAL_RESIZE, _ODD_RESIZE], [_NOT_A_HAND, _A_HAND]))


def _relief(probes: np.ndarray, surface: np.ndarray) -> float:
    """The root mean square of the metres by which the readings at `probes` depart from a plane."""
    # On a plane, the inverse of the depth is linear in the ray.
    rays, inverse = probes / probes[:, 2:], 1 / surface.astype(float)
    residuals = (inverse - rays @ np.linalg.lstsq(rays, inverse)[0]) * surface**2
    return math.sqrt(residuals @ residuals / len(residuals))


def _hidden(probes: np.ndarray) -> np.ndarray:
    depth = probes[:, 2]
    sideways = (probes[:, 0] + 1j * probes[:, 1]) * (depth.mean() / depth)
    in_line = abs(sideways - sideways[:, None]) < _HIDDEN_WITHIN
    return (in_line & (depth < depth[:, None] - _HIDDEN_BEHIND)).any(1)


def _bend(
    joints: np.ndarray, uncertainty: np.ndarray, probes: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Metres of depth to add to each joint, given the `residuals` at the `probes`."""
    centred = joints - joints.mean(0)
    nearness = np.exp(-((length(centred - centred[:, None]) / _BEND_REACH) ** 2) / 2)
    covariance = _TILT**2 * centred @ centred.T + _AGREEMENT**2
    covariance += _BEND**2 * np.outer(uncertainty, uncertainty) * nearness
    moves = np.zeros(21)
    for tolerance in (1.5 * _AGREEMENT, _AGREEMENT):
        trust = np.exp(-(((residuals - probes @ moves) / tolerance) ** 2) / 2) / _NOISE**2
        pull = covariance @ (probes.T * trust)
        moves = np.linalg.solve(np.eye(21) + pull @ probes, pull @ residuals)
    return moves
