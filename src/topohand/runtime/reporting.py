"""From estimates to the hands that users get: their uncertainty, meshes and held objects."""

import math
from typing import Literal

import numpy as np

from topohand.camera import Camera
from topohand.geometry import length
from topohand.hand import Hand, HeldObject, wrist_pose
from topohand.hand_model.fitting import MeshFitter
from topohand.images.frame import Frame
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.held_objects import Box

_HAND_LENGTH_SPREAD, _FOCAL_LENGTH_SPREAD = 0.085, 0.3
"""As shares, among adults and among cameras. A distance that is judged from size is as wrong."""


class Reporter:
    def __init__(self, fitter: MeshFitter | None, knows_hand: bool) -> None:
        self._fitter, self._knows_hand = fitter, knows_hand

    def hand(
        self, id: int, estimate: HandEstimate, box: Box | None, frame: Frame, knows_lens: bool
    ) -> Hand:
        """`estimate` and `box` are in the world frame."""
        joints, is_left, mesh = estimate.joints.copy(), estimate.is_left, None
        if self._fitter:
            mesh, joints = self._fitter.fit(joints, is_left, estimate.hints)
        camera, cameras = frame.camera, [view.camera for view in frame.views.values()]
        pixels = np.array([each.project(each.from_world(joints)) for each in cameras])
        measure: Literal["views", "depth"] = "views" if estimate.is_triangulated else "depth"
        return Hand(
            id=id,
            side="left" if is_left else "right",
            score=_probability(estimate.presence_logit),
            joints=joints,
            pixels=pixels[0].copy(),
            uncertainty=self._expected_error(estimate, knows_lens),
            wrist_pose=wrist_pose(joints, is_left),
            mesh=mesh,
            held_object=_held_object(box, camera) if box and box.presence_logit > 0 else None,
            side_score=_probability(max(estimate.handedness_logit, 0)),
            distance_from=measure if estimate.is_measured else "size",
            pose_uncertainty=estimate.uncertainty.copy(),
            filled=estimate.is_filled,
            views=pixels if len(cameras) > 1 else None,
        )

    def _expected_error(self, estimate: HandEstimate, knows_lens: bool) -> np.ndarray:
        if estimate.is_measured:
            return estimate.uncertainty.copy()
        share = math.hypot(
            estimate.size_error,
            _HAND_LENGTH_SPREAD * (not self._knows_hand),
            _FOCAL_LENGTH_SPREAD * (not knows_lens),
        )
        return np.hypot(estimate.uncertainty, share * length(estimate.joints - estimate.viewpoint))


def _held_object(box: Box, camera: Camera) -> HeldObject:
    pose, known = np.eye(4), box.known
    pose[:3] = np.c_[box.rotation, box.centre - (box.rotation @ known.centre if known else 0)]
    return HeldObject(
        corners=box.corners,
        pixels=camera.project(camera.from_world(box.corners)),
        pose=pose,
        size=box.size.copy(),
        score=_probability(box.presence_logit),
        name=known.name if known else None,
        id=box.id,
    )


def _probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
