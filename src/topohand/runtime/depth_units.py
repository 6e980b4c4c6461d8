"""Which unit a frame's depth is in, going by the size of a hand in it.

A depth image does not record its unit, and in a wrong one it shows no hands, or false ones. A hand
found in colour is looked for in the depth, in each unit that sensors use. Without one, the depth is
searched in each of those units.
"""

import math
from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np

from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
from topohand.runtime.depth_fusion import (
    fuse_depth,
    plausible_lengths,
    presence_in_depth,
    share_on_skin,
)
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.networks import ModelSet
from topohand.runtime.search.color import ColorFinder
from topohand.runtime.search.depth import DepthFinder

Scales = tuple[float, ...]
"""Values of metres per unit that lie too close for the size of a hand to tell them apart."""

MILLIMETRES = 0.001
_SENSOR_UNITS = [
    {1.0: "metres"},
    {0.01: "centimetres"},
    {MILLIMETRES: "millimetres"},
    {0.00025: "a RealSense L515", 0.0002: "TUM files"},
    {0.0001: "a RealSense D405", 0.000125: "a RealSense SR300"},
]
UNIT_NAMES = {scale: name for units in _SENSOR_UNITS for scale, name in units.items()}

_NEAREST_HAND, _FARTHEST_HAND = 0.2, 2.5
"""Metres. Only between these can the depth networks tell a hand from its lookalikes."""
_CLEAR, _BEYOND_DOUBT = 1.5, 4.0
"""Values of `_clarity`. Three in four hands are clear; what a unit 4x off shows stays below 0."""
_SHOWS_HAND, _MAY_SHOW_HAND, _CLOSE_FIT = 4.0, 1.0, 0.7
"""Logits of `presence_in_depth`; the lower will do if this share of the hand lies on the surface.
A room without a hand passes about twice in 1,000 tries, even in the unit that suits it best."""
_SAME_UNIT = math.log(1.3)
_SHORTEST_MODEL, _LONGEST_MODEL = 0.05, 0.45
"""Metres. Between these, a hand that no sensor's unit explains may be a baby's, or a model."""


def scales_that_fit(frame: Frame, weights: ModelSet, hand_length: float) -> Scales:
    """The frame's own scale if a hand confirms it, others if one rules it out, and else none."""
    if frame.color:
        hands = ColorFinder(weights.color, frame.color, hand_length).find(2, (), thorough=False)
        if hands:
            return _by_color(frame, hands, weights)
    return _by_depth(frame, weights, hand_length)


def _by_color(frame: Frame, hands: list[HandEstimate], weights: ModelSet) -> Scales:
    assert frame.depth
    assert frame.sensor_depth
    own = frame.sensor_depth.scale
    if any(fuse_depth(hand, frame.depth, weights).is_measured for hand in hands):
        return (own,)

    def is_seen(hand: HandEstimate, image: DepthImage) -> bool:
        fused = fuse_depth(hand, image, weights)
        if not (fused.is_measured and (share := share_on_skin(fused, image))):
            return False
        needed = _MAY_SHOW_HAND if share > _CLOSE_FIT else _SHOWS_HAND
        return presence_in_depth(fused, image, weights) > needed

    for hand in hands:
        for scales, image in _in_other_units(frame):
            if is_seen(hand, image):
                return scales
        ratio = _depth_over_color(hand, frame.depth)
        if ratio and not _SHORTEST_MODEL < ratio * hand.length < _LONGEST_MODEL:
            rescaled = frame.with_depth_scale(own / ratio).depth
            if rescaled and is_seen(hand, rescaled):
                return _known_or_alone(own / ratio)
    return ()


def _by_depth(frame: Frame, weights: ModelSet, hand_length: float) -> Scales:
    assert frame.depth
    assert frame.sensor_depth
    own = frame.sensor_depth.scale
    clarity = _clarity(_best_hand(frame.depth, weights))
    if clarity > _BEYOND_DOUBT:
        return (own,)
    best = max(clarity, _CLEAR)
    best_scales: Scales = (own,) if clarity > _CLEAR else ()
    shortest, longest = plausible_lengths(hand_length)
    for scales, image in _in_other_units(frame):
        hand = _best_hand(image, weights)
        if not hand or not _NEAREST_HAND < hand.distance < _FARTHEST_HAND:
            continue
        # A child's hand is clearer in a unit that makes it an adult's, but rules out nothing.
        is_possible = shortest < hand.length * own / geometric_mean(scales) < longest
        if _clarity(hand) > best and not is_possible:
            best, best_scales = _clarity(hand), scales
    return best_scales


def _in_other_units(frame: Frame) -> Iterator[tuple[Scales, DepthImage]]:
    """The frame's depth in each sensor's unit that brings some of it within reach."""
    given = frame.sensor_depth
    assert given
    readings = given.some_readings()
    for units in _SENSOR_UNITS:
        scale = geometric_mean(units)
        in_reach = (readings > _NEAREST_HAND / scale) & (readings < _FARTHEST_HAND / scale)
        if (
            not _is_near(scale, given.scale)
            and in_reach.any()
            and (image := frame.with_depth_scale(scale).depth)
        ):
            yield tuple(units), image


def _known_or_alone(scale: float) -> Scales:
    near = (tuple(units) for units in _SENSOR_UNITS if _is_near(geometric_mean(units), scale))
    return next(near, (scale,))


def _is_near(scale: float, other: float) -> bool:
    return abs(math.log(scale / other)) < _SAME_UNIT


def _best_hand(image: DepthImage, weights: ModelSet) -> HandEstimate | None:
    hands = DepthFinder(weights.depth, image).find(2, (), thorough=False)
    return max(hands, key=_clarity, default=None)


def _clarity(hand: HandEstimate | None) -> float:
    """The presence logit, less one for every 2 mm of uncertainty.

    In a wrong unit an arm or a body may pass for a hand, but its fingers cannot be made out.
    """
    return hand.presence_logit - hand.uncertainty.mean() / 0.002 if hand else -math.inf


def _depth_over_color(hand: HandEstimate, image: DepthImage) -> float:
    """How many times farther the depth puts a hand than its size does; 0 without a reading."""
    ratios = image.sample(*image.camera.project(hand.joints).T) / hand.joints[:, 2]
    return float(np.median(ratios[ratios > 0])) if (ratios > 0).any() else 0.0
