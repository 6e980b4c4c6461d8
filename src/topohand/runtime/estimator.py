"""One pass over one region: crop it, run an estimator, and return to the camera frame."""

import math
from dataclasses import replace

import numpy as np

from topohand.geometry import length
from topohand.geometry.skeleton import (
    hand_centre,
    hand_length,
    scale_to_length,
)
from topohand.hand_model import HandModel
from topohand.hand_model.fitting import MeshHints
from topohand.images.color import ColorImage
from topohand.images.crop import Crop
from topohand.images.depth import DepthImage
from topohand.images.projector_dots import without_projector_dots
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.networks import Network

AnyImage = ColorImage | DepthImage

WRONG_SIDE_SHARE = 0.2
"""Of the crops in training, those that show a left hand."""
_SIDE_PRIOR = math.log(1 / WRONG_SIDE_SHARE - 1)
_NEAREST_ROI = 0.12
"""Metres. Any nearer and the cube would reach behind the camera."""
HARMLESS_DOUBT = 0.003
"""Metres of uncertainty below which bones do not shrink."""


def estimate_hand(network: Network, image: AnyImage, roi: HandROI) -> HandEstimate:
    crop, outputs = run_on_crop(network, image, roi)
    calibration, is_color = network.card.calibration, isinstance(image, ColorImage)
    joints, error = crop.decode(outputs["joints"]), outputs["error"].astype(float)
    doubt = float(error.mean())
    size = float(outputs["hand_length"] if "hand_length" in outputs else hand_length(joints))
    if is_color:
        shortfall = calibration.shrinkage * max(doubt - HARMLESS_DOUBT, 0)
        size *= math.exp(calibration.length_bias + shortfall)
        joints, size = joints * (roi.length / size), roi.length
    return HandEstimate(
        joints,
        error * calibration.error_gain * math.sqrt(max(doubt / calibration.easy_error, 1)),
        size,
        float(outputs["presence_logit"]) - calibration.doubt_weight * excess_doubt(doubt),
        roi.is_left,
        calibration.side_gain * (float(outputs["right_logit"]) - _SIDE_PRIOR),
        is_color,
        not is_color,
        _hints(outputs),
        calibration.size_error_gain * float(outputs.get("length_error", doubt)),
    )


def excess_doubt(doubt: float) -> float:
    return max(100 * doubt - 1, 0)


def refine(
    network: Network, image: AnyImage, estimate: HandEstimate, model: HandModel
) -> HandEstimate:
    """Take the hand's pose and shape, and nothing else, from `network`."""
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
    centre = centre * max(1.0, _NEAREST_ROI / length(centre)) + [0, 0, 1e-9]
    # The nudge gives a direction even to a hand that points straight along the line of sight.
    crop = Crop.look_at(
        rule, centre, roi.heading + np.array([0, -1e-6, 0]), np.asarray(roi.is_left)
    )
    if isinstance(image, ColorImage):
        return crop, network.run(without_projector_dots(crop.cut_color(image)))
    return crop, network.run(crop.cut(image))


def _hints(outputs: dict[str, np.ndarray]) -> MeshHints | None:
    return MeshHints(outputs["fingers"], outputs["shape"]) if "shape" in outputs else None
