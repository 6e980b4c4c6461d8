"""One look at one place: aim a crop, run an estimator, and return to the camera frame."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from topohand.arrays import Float
from topohand.geometry.skeleton import (
    AVERAGE_HAND_LENGTH,
    hand_centre,
    hand_heading,
    hand_length,
    scale_to_length,
)
from topohand.hand_model import HandModel
from topohand.hand_model.fitting import MeshHints
from topohand.images.color import ColorImage
from topohand.images.crop import Crop
from topohand.images.depth import DepthImage
from topohand.runtime.networks import Network

AnyImage = ColorImage | DepthImage

WRONG_SIDE_SHARE = 0.2
"""Of the crops in training, those that show a left hand."""
_SIDE_PRIOR = math.log(1 / WRONG_SIDE_SHARE - 1)
_NEAREST_ROI = 0.12
"""Metres. Any nearer and the cube would reach behind the camera."""
_SHRINKAGE, _HARMLESS_DOUBT = 4.5, 0.003
"""A network in doubt answers with the mean of many hands, which has shorter bones than any of
them: by this share for each further metre of uncertainty, as fitted on renders. Left alone, that
would put the hand too far away, and zoom each next crop in until the fingers were cut off."""


@dataclass(frozen=True)
class HandROI:
    """Where a hand is thought to be, in the camera frame."""

    centre: Float[np.ndarray, "3"]
    heading: Float[np.ndarray, "3"]
    is_left: bool
    length: float = AVERAGE_HAND_LENGTH
    """Colour cannot measure it, so a look at colour gives back a hand of this length."""

    @classmethod
    def at(cls, joints: Float[np.ndarray, "21 3"], is_left: bool, length: float) -> "HandROI":
        return cls(hand_centre(joints), hand_heading(joints), is_left, length)

    @property
    def apparent_centre(self) -> Float[np.ndarray, "3"]:
        """Where an average hand would have to be, to look the same."""
        return self.centre * (AVERAGE_HAND_LENGTH / self.length)


@dataclass(frozen=True)
class HandEstimate:
    """What an estimator made of a place, in the camera frame."""

    joints: Float[np.ndarray, "21 3"]
    uncertainty: Float[np.ndarray, "21"]
    """Given the hand's distance."""
    length: float
    """Of the real hand, which doubtful `joints` fall short of."""
    presence_logit: float
    """That this is a hand."""
    is_left: bool
    handedness_logit: float
    """Log odds that `is_left` is correct."""
    is_from_color: bool
    is_measured: bool
    """Its distance comes from depth, and not from its size."""
    hints: MeshHints | None

    @cached_property
    def roi(self) -> HandROI:
        return HandROI.at(self.joints, self.is_left, self.length)


def estimate_hand(network: Network, image: AnyImage, roi: HandROI) -> HandEstimate:
    crop, outputs = run_on_crop(network, image, roi)
    joints, uncertainty = crop.decode(outputs["joints"]), outputs["error"].astype(float)
    length = float(hand_length(joints))
    if isinstance(image, ColorImage):
        length *= math.exp(_SHRINKAGE * max(uncertainty.mean() - _HARMLESS_DOUBT, 0))
        joints, length = joints * (roi.length / length), roi.length
    return HandEstimate(
        joints,
        uncertainty,
        length,
        float(outputs["presence_logit"]),
        roi.is_left,
        float(outputs["right_logit"]) - _SIDE_PRIOR,
        isinstance(image, ColorImage),
        isinstance(image, DepthImage),
        _hints(outputs),
    )


def refine(
    network: Network, image: AnyImage, estimate: HandEstimate, model: HandModel
) -> HandEstimate:
    """Take the hand's form, and nothing else, from `network`."""
    roi = estimate.roi
    crop, outputs = run_on_crop(network, image, roi)
    if "joints" in outputs:
        joints = crop.decode(outputs["joints"])
        joints = scale_to_length(joints, roi.length) if isinstance(image, ColorImage) else joints
    else:
        posed = model.articulated(*(outputs[name] for name in ("palm", "fingers", "shape")))
        joints = scale_to_length(posed.joints @ crop.crop_from_camera, roi.length)
        joints = joints - hand_centre(joints) + roi.centre
    return replace(estimate, joints=joints, hints=_hints(outputs))


def run_on_crop(
    network: Network, image: AnyImage, roi: HandROI
) -> tuple[Crop, dict[str, np.ndarray]]:
    rule = network.card.crop
    centre = roi.apparent_centre if isinstance(image, ColorImage) else roi.centre
    centre = centre * max(1.0, _NEAREST_ROI / centre[2]) if centre[2] > 0 else np.r_[0, 0, 1.0]
    # The nudge gives a direction even to a hand that points straight along the line of sight.
    crop = Crop.look_at(
        rule, centre, roi.heading + np.array([0, -1e-6, 0]), np.asarray(roi.is_left)
    )
    seen = crop.cut_color(image) if isinstance(image, ColorImage) else crop.cut(image)
    return crop, network.run(seen)


def _hints(outputs: dict[str, np.ndarray]) -> MeshHints | None:
    return MeshHints(outputs["fingers"], outputs["shape"]) if "shape" in outputs else None
