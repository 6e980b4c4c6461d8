"""A hand's surface, fitted in closed form to its joints.

The palm is placed and shaped by least squares. Each finger bone is then swung onto the next joint
and stretched to reach it. Joints cannot tell a hand's build or how a bone is twisted. Those come
from HandGCNFormer-Mesh where there is colour, and are otherwise average.
"""

from dataclasses import dataclass

import numpy as np

from topohand.arrays import Float
from topohand.geometry import (
    compose_swing_twist,
    fit_rotation,
    length,
    rotation_from_vector,
    rotvec_between,
    unit,
)
from topohand.geometry.skeleton import WRIST, hand_length
from topohand.hand import Mesh
from topohand.hand_model.layer import (
    FINGER_PARTS,
    PARTS,
    REACH_FROM_WRIST,
    HandModel,
    HandParameters,
)

_PALM = [WRIST, 1, 5, 9, 13, 17]
_PALM_LENGTH_SPREAD = 0.05
_STIFFNESS = 0.001
"""Metres of misfit that justify one standard deviation of shape."""
_WIDEST_MISFIT = 0.0029
"""Metres between a joint and the mesh's own."""
_SHORTEST, _LONGEST = 0.5, 1.6
"""Limits on a bone's length factor."""


@dataclass(frozen=True)
class MeshHints:
    """A network's opinion of the hand's pose and shape, taken as a right hand."""

    fingers: Float[np.ndarray, "45"]
    shape: Float[np.ndarray, "10"]


class MeshFitter:
    def __init__(self, model: HandModel) -> None:
        self._model = model.without_forearm()
        skeleton = self._model.centred().joints_only()
        # The joints at rest are all but linear in the build: ten shapes, then the palm's length.
        self._average, *varied = (
            skeleton(HandParameters(np.zeros(3 * PARTS), shape, bone_lengths=lengths)).joints
            for shape, lengths in map(self._parameters, np.eye(12, 11, k=-1))
        )
        self._basis = np.moveaxis(np.stack(varied) - self._average, 0, -1)
        basis = (self._basis[_PALM] - self._basis[_PALM].mean(0)).reshape(-1, 11).T
        self._build_from_misfit = np.linalg.solve(
            basis @ basis.T + _STIFFNESS**2 * np.eye(11), basis
        )

    def fit(
        self, joints: Float[np.ndarray, "21 3"], is_left: bool, hints: MeshHints | None = None
    ) -> tuple[Mesh, Float[np.ndarray, "21 3"]]:
        """Also gives `joints` again, drawn to the mesh wherever no hand could reach them."""
        turns, build = np.zeros((PARTS, 3)), np.zeros(11)
        if hints:
            turns[1:] = hints.fingers.reshape(-1, 3)
            build[:10] = hints.shape - self._model.average_shape
        expected = self._average + self._basis @ build
        scale = float(hand_length(joints) / hand_length(expected))
        mirror = np.array([-1.0 if is_left else 1.0, 1, 1])
        target = joints * mirror / scale

        change, turns[0] = self._fit_palm(expected[_PALM], target[_PALM])
        rest = expected + self._basis @ change
        shape, bone_lengths = self._parameters(build + change)
        rotation = rotation_from_vector(turns[0])
        wrist = target[_PALM].mean(0) - rotation @ rest[_PALM].mean(0)

        rig, goals = (x[1:].reshape(5, 4, 3) for x in (rest / REACH_FROM_WRIST, target - wrist))
        pivots = rig[:, 0] @ rotation.T
        for level, parts in enumerate(np.transpose(FINGER_PARTS)):
            bones = rig[:, level + 1] - rig[:, level]
            wanted = ((goals[:, level + 1] - pivots)[:, None] @ rotation)[:, 0]
            turns[parts] = compose_swing_twist(
                rotvec_between(bones, wanted), turns[parts], unit(bones)
            )
            bone_lengths[parts] = (length(wanted) / length(bones)).clip(_SHORTEST, _LONGEST)
            rotation = rotation @ rotation_from_vector(turns[parts])
            pivots = pivots + (rotation @ bones[..., None])[..., 0] * bone_lengths[parts, None]

        pose = (turns * mirror * mirror[0]).reshape(-1)
        posed = self._model(
            HandParameters(
                pose, shape, None, np.array(scale), bone_lengths, is_left=np.array(is_left)
            )
        )
        translation = wrist * mirror * scale - posed.joints[WRIST]
        faces = self._model.faces[:, ::-1] if is_left else self._model.faces
        vertices = posed.vertices + translation
        misfit = joints - posed.joints - translation
        joints = joints - unit(misfit) * (length(misfit) - _WIDEST_MISFIT).clip(0)[:, None]
        return Mesh(vertices, faces.copy(), pose, shape, translation, scale, bone_lengths), joints

    def _fit_palm(self, expected: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change of build, in standard deviations, and the palm's axis-angle rotation."""
        centred, change = target - target.mean(0), np.zeros(11)
        for _ in range(2):
            turn = fit_rotation(expected + self._basis[_PALM] @ change, centred)
            misfit = centred @ rotation_from_vector(turn) - expected
            change = (self._build_from_misfit @ misfit.reshape(-1)).clip(-3, 3)
        return change, turn

    def _parameters(self, build: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shape and the bone lengths of this build."""
        shape, bone_lengths = build[:10] + self._model.average_shape, np.ones(PARTS)
        bone_lengths[0] += _PALM_LENGTH_SPREAD * build[10]
        return shape, bone_lengths
