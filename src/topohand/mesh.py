"""A hand's surface, fitted in closed form to its joints.

The palm is placed and shaped by least squares. Each finger bone is then swung onto the next joint
and stretched to reach it. Joints cannot tell how thick a hand is or how a bone is twisted, so
those stay average.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from topohand.geometry import best_turn, length, rotation_from_vector, turn_between
from topohand.hand_model import (
    AVERAGE_SHAPE,
    FINGER_PARTS,
    PARTS,
    REACH_FROM_WRIST,
    HandModel,
    HandParameters,
)
from topohand.skeleton import HAND, WRIST

_PALM = [WRIST, 1, 5, 9, 13, 17]
_PALM_LENGTH_SPREAD = 0.05
_STIFFNESS = 0.001
"""Metres of misfit that justify one standard deviation of shape."""
_SHORTEST, _LONGEST = 0.5, 1.6
"""Limits on a bone's length factor."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """The hand without the forearm, in the same frame as its joints; open at the wrist."""

    vertices: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]
    """Counter-clockwise from outside, for either side."""
    pose: Float[np.ndarray, "48"]
    """With the fields below and the side, the `HandParameters` that rebuild `vertices`."""
    shape: Float[np.ndarray, "10"]
    translation: Float[np.ndarray, "3"]
    scale: float
    bone_lengths: Float[np.ndarray, "16"]


class MeshFitter:
    def __init__(self) -> None:
        self._model = HandModel.open_hand().without_forearm()
        self._skeleton = self._model.joints_only()
        # The palm's joints are all but linear in the build: ten shapes, then the palm's length.
        average, *varied = (self._rest_joints(build)[0] for build in np.eye(12, 11, k=-1))
        self._average_size, self._average_palm = _size(average), average[_PALM]
        self._palm_basis = (np.stack(varied) - average)[:, _PALM]
        basis = (self._palm_basis - self._palm_basis.mean(1, keepdims=True)).reshape(11, -1)
        self._build_from_misfit = np.linalg.solve(
            basis @ basis.T + _STIFFNESS**2 * np.eye(11), basis
        )

    def fit(self, joints: Float[np.ndarray, "21 3"], is_left: bool) -> Mesh:
        scale = _size(joints) / self._average_size
        mirror = np.array([-1.0 if is_left else 1.0, 1, 1])
        target = joints * mirror / scale

        turns = np.zeros((PARTS, 3))
        build, turns[0] = self._fit_palm(target[_PALM])
        rest, shape, bone_lengths = self._rest_joints(build)
        rotation = rotation_from_vector(turns[0])
        shift = target[_PALM].mean(0) - rotation @ rest[_PALM].mean(0)

        rig, goals = (x[1:].reshape(5, 4, 3) for x in (rest / REACH_FROM_WRIST, target - shift))
        pivots = rig[:, 0] @ rotation.T
        for level, parts in enumerate(np.transpose(FINGER_PARTS)):
            bones = rig[:, level + 1] - rig[:, level]
            wanted = ((goals[:, level + 1] - pivots)[:, None] @ rotation)[:, 0]
            turns[parts] = turn_between(bones, wanted)
            bone_lengths[parts] = (length(wanted) / length(bones)).clip(_SHORTEST, _LONGEST)
            rotation = rotation @ rotation_from_vector(turns[parts])
            pivots = pivots + (rotation @ bones[..., None])[..., 0] * bone_lengths[parts, None]

        pose, translation = (turns * mirror * mirror[0]).reshape(-1), shift * mirror * scale
        parameters = HandParameters(
            pose, shape, translation, np.array(scale), bone_lengths, is_left=np.array(is_left)
        )
        faces = self._model.faces[:, ::-1] if is_left else self._model.faces
        vertices = self._model(parameters).vertices
        return Mesh(vertices, faces.copy(), pose, shape, translation, scale, bone_lengths)

    def _fit_palm(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The build, in standard deviations, and the palm's axis-angle rotation."""
        centred, build = target - target.mean(0), np.zeros(11)
        for _ in range(2):
            turn = best_turn(self._average_palm + self._palm_basis.T.dot(build).T, centred)
            misfit = centred @ rotation_from_vector(turn) - self._average_palm
            build = (self._build_from_misfit @ misfit.reshape(-1)).clip(-3, 3)
        return build, turn

    def _rest_joints(self, build: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The joints of an unposed hand of this build, with its shape and bone lengths."""
        shape, bone_lengths = build[:10] + AVERAGE_SHAPE, np.ones(PARTS)
        bone_lengths[0] += _PALM_LENGTH_SPREAD * build[10]
        unposed = HandParameters(np.zeros(3 * PARTS), shape, bone_lengths=bone_lengths)
        return self._skeleton(unposed).joints, shape, bone_lengths


def _size(joints: np.ndarray) -> float:
    """The length of all the bones together, which hardly changes with the pose."""
    starts, ends = np.transpose(HAND.bones)
    return float(length(joints[ends] - joints[starts]).sum())
