"""MediaPipe's landmark network on its own, so that it can be shown any view of a hand."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

MODEL = str(
    distribution("mediapipe").locate_file(
        "mediapipe/modules/hand_landmark/hand_landmark_full.tflite"
    )
)
SIZE = 224
_FRAMING_JOINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
_FRAMING_SCALE, _FRAMING_SHIFT, _DEPTH_UNIT = 2.0, 0.1, 0.4
"""As in MediaPipe's own graph."""


@dataclass(frozen=True)
class Landmarks:
    points: np.ndarray
    """(21, 3) pixels; the third is the depth behind the hand's centre, at the same scale."""
    left_score: float = 0.5
    score: float = 1.0

    @property
    def size(self) -> float:
        return float(np.ptp(self.points[:, :2], axis=0).max())

    def gap(self, other: "Landmarks") -> float:
        return float(np.linalg.norm((self.points - other.points)[:, :2], axis=1).mean()) / self.size


@cache
def network() -> Any:
    interpreter = Interpreter(MODEL, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def run_network(image: np.ndarray) -> list[np.ndarray]:
    """Image landmarks, presence, handedness and world landmarks, for RGB from 0 to 1."""
    model = network()
    model.set_tensor(model.get_input_details()[0]["index"], image[None].astype(np.float32))
    model.invoke()
    return [model.get_tensor(output["index"])[0] for output in model.get_output_details()]


def estimate(
    photo: np.ndarray, near: Landmarks, mirrored: bool = False, roll: float = 0, zoom: float = 1
) -> Landmarks:
    """The hand in a crop framed round `near` as MediaPipe's tracker would frame it."""
    points = near.points[_FRAMING_JOINTS, :2] @ [1, 1j]
    heading = near.points[[5, 9, 9, 13], :2].mean(0) @ [1, 1j] - points[0]
    right = 1j * np.exp(1j * np.angle(heading))
    upright = (points / right).view(float).reshape(-1, 2)
    extent = np.ptp(upright, axis=0)
    centre = (upright.min(0) + extent * [0.5, 0.5 - _FRAMING_SHIFT]) @ [1, 1j] * right
    stride = max(_FRAMING_SCALE * extent.max() / zoom, 8) / SIZE
    step = right * np.exp(1j * roll) * stride
    across, down = -step if mirrored else step, 1j * step
    columns = np.array([across, down, centre - (across + down) * (SIZE - 1) / 2])
    photo_from_crop = np.stack([columns.real, columns.imag])

    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(photo, photo_from_crop, (SIZE, SIZE), None, flags, cv2.BORDER_REPLICATE)
    flat, (score,), (right_score,), solid = run_network(crop / 255)
    flat, solid = flat.reshape(21, 3), solid.reshape(21, 3)
    # The network gives two opinions of depth, and their mean is steadier than either.
    scale = np.sqrt(flat[:, :2].var(0).sum() / solid[:, :2].var(0).sum())
    depth = stride * (flat[:, 2] / _DEPTH_UNIT + scale * solid[:, 2]) / 2
    pixels = np.c_[flat[:, :2] - 0.5, np.ones(21)] @ photo_from_crop.T
    left_score = right_score if mirrored else 1 - right_score
    return Landmarks(np.c_[pixels, depth - depth.mean()], float(left_score), float(score))
