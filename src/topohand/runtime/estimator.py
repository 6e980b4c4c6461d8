"""One look at one place: aim a crop, run the estimator, and return to the camera frame."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from topohand.crop import Crop, CropRule
from topohand.depth import DepthPicture
from topohand.runtime.networks import Network
from topohand.skeleton import hand_centre, hand_heading

WRONG_SIDE_SHARE = 0.2
"""Of the crops in training, those that show a left hand."""
_SIDE_PRIOR = math.log(1 / WRONG_SIDE_SHARE - 1)
_NEAREST_AIM = 0.12
"""Metres. Any nearer and the cube would reach behind the camera."""


@dataclass(frozen=True)
class Aim:
    """Where a hand is thought to be, in the camera frame."""

    centre: Float[np.ndarray, "3"]
    heading: Float[np.ndarray, "3"]
    is_left: bool

    @classmethod
    def at(cls, joints: Float[np.ndarray, "21 3"], is_left: bool) -> "Aim":
        return cls(hand_centre(joints), hand_heading(joints), is_left)


@dataclass(frozen=True)
class Sighting:
    """What the estimator made of a place, in the camera frame."""

    joints: Float[np.ndarray, "21 3"]
    uncertainty: Float[np.ndarray, "21"]
    log_odds: float
    """That this is a hand."""
    is_left: bool
    side_evidence: float
    """Log odds that `is_left` is correct."""

    @cached_property
    def aim(self) -> Aim:
        return Aim.at(self.joints, self.is_left)


def look(network: Network, picture: DepthPicture, aim: Aim) -> Sighting:
    joints, outputs = _estimate(network, picture, aim)
    return Sighting(
        joints,
        outputs["error"].astype(float),
        float(outputs["presence_logit"]),
        aim.is_left,
        float(outputs["right_logit"]) - _SIDE_PRIOR,
    )


def refine(network: Network, picture: DepthPicture, sighting: Sighting) -> Sighting:
    """Take the joints, and nothing else, from `network`."""
    return replace(sighting, joints=_estimate(network, picture, sighting.aim)[0])


def _estimate(network: Network, picture: DepthPicture, aim: Aim) -> tuple[np.ndarray, dict]:
    rule = CropRule(**network.card["model"]["crop"])
    centre = np.maximum(aim.centre, [-np.inf, -np.inf, _NEAREST_AIM])
    # The nudge gives a direction even to a hand that points straight along the line of sight.
    crop = Crop.aim(rule, centre, aim.heading + np.array([0, -1e-6, 0]), np.asarray(aim.is_left))
    outputs = network.run(crop.cut(picture))
    return crop.decode(outputs["joints"]), outputs
