"""A hand's surface, fitted in closed form to its joints.

The palm is placed and shaped by least squares. Each finger bone is then swung onto the next joint
and stretched to reach it. Joints cannot tell a hand's build or how a bone is twisted. Those come
from HandGCNFormer-Mesh where there is colour, and are otherwise average.

MANO's users expect a pose, a shape and a translation, and nothing else. So MANO is neither scaled
nor stretched: its shape alone is fitted to the lengths of all the bones.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from topohand.arrays import Float
from topohand.geometry import (
    fit_rotation,
    length,
    rotation_from_vector,
    rotvec_from_rotation,
    twist_and_swing,
    unit,
)
from topohand.geometry.skeleton import HAND, WRIST, hand_length
from topohand.hand import Mesh
from topohand.hand_model.layer import (
    FINGER_PARTS,
    PARTS,
    REACH_FROM_WRIST,
    HandModel,
    HandParameters,
)

_PALM = np.array([WRIST, 1, 5, 9, 13, 17])
_PARTS_BY_LEVEL = np.transpose(FINGER_PARTS)
_PALM_LENGTH_SPREAD = 0.05
_STIFFNESS = 0.001
"""Metres of misfit that justify one standard deviation of shape."""
_WIDEST_MISFIT = 0.0029
"""Metres between a joint and the mesh's own."""
_SHORTEST, _LONGEST = 0.5, 1.6
"""Limits on a bone's length factor."""
_RIGID_PAIRS = np.transpose([*combinations(_PALM, 2), *(x for x in HAND.bones if x[0] != WRIST)])
"""Joints whose distance no pose changes."""
_MANO_STIFFNESS, _MANO_ITERATIONS = 0.002, 3


@dataclass(frozen=True)
class MeshHints:
    """A network's opinion of the hand's pose and shape, taken as a right hand."""

    fingers: Float[np.ndarray, "45"]
    shape: Float[np.ndarray, "10"]


class MeshFitter:
    def __init__(self, model: HandModel, takes_hints: bool = True) -> None:
        """Hints mean nothing unless their network was trained for `model`."""
        self._model, self._takes_hints = model.without_forearm(), takes_hints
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
        if hints and self._takes_hints:
            turns[1:] = hints.fingers.reshape(-1, 3)
            build[:10] = hints.shape - self._model.average_shape
        elif self._model.pose_basis is not None:
            turns[1:] = self._model.pose_basis[0].reshape(-1, 3)
        if is_mano := self._model.is_mano:
            build[:10] = self._fit_shape(joints, build[:10])
        expected = self._average + self._basis @ build
        scale = 1.0 if is_mano else float(hand_length(joints) / hand_length(expected))
        mirror = np.array([-1.0 if is_left else 1.0, 1, 1])
        target = joints * mirror / scale

        palm_centre = target[_PALM].mean(0)
        palm = target[_PALM] - palm_centre
        if is_mano:
            change, rotation = np.zeros(11), fit_rotation(expected[_PALM], palm)
        else:
            change, rotation = self._fit_palm(expected[_PALM], palm)
        turns[0] = rotvec_from_rotation(rotation)
        rest = expected + self._basis @ change
        shape, bone_lengths = self._parameters(build + change)
        wrist = palm_centre - rotation @ rest[_PALM].mean(0)

        rig, goals = (x[1:].reshape(5, 4, 3) for x in (rest / REACH_FROM_WRIST, target - wrist))
        pivots, bones = rig[:, 0] @ rotation.T, rig[:, 1:] - rig[:, :-1]
        axes, rest_lengths = unit(bones), length(bones)
        for level, parts in enumerate(_PARTS_BY_LEVEL):
            wanted = ((goals[:, level + 1] - pivots)[:, None] @ rotation)[:, 0]
            turns[parts] = twist_and_swing(axes[:, level], unit(wanted), turns[parts])
            if not is_mano:
                stretch = length(wanted) / rest_lengths[:, level]
                bone_lengths[parts] = stretch.clip(_SHORTEST, _LONGEST)
            if level < 2:  # No bone starts at a fingertip.
                rotation = rotation @ rotation_from_vector(turns[parts])
                reached = bones[:, level] * bone_lengths[parts, None]
                pivots = pivots + (rotation @ reached[..., None])[..., 0]

        pose = (turns * (mirror * mirror[0])).reshape(-1)
        # In the model's own precision, or its arrays would be converted on every call.
        hand = HandParameters(
            pose=pose.astype("f4"),
            shape=shape.astype("f4"),
            scale=np.array(scale, "f4"),
            bone_lengths=bone_lengths.astype("f4"),
            is_left=np.array(is_left),
        )
        posed = self._model(hand)
        translation = wrist * mirror * scale - posed.joints[WRIST]
        faces = self._model.faces[:, ::-1] if is_left else self._model.faces
        vertices = posed.vertices + translation
        misfit = joints - posed.joints - translation
        joints = joints - unit(misfit) * (length(misfit) - _WIDEST_MISFIT).clip(0)[:, None]
        return Mesh(vertices, faces.copy(), pose, shape, translation, scale, bone_lengths), joints

    def _fit_shape(self, joints: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Gauss-Newton, from `prior` and held near it."""
        wanted, average, basis = (
            x[_RIGID_PAIRS[1]] - x[_RIGID_PAIRS[0]]
            for x in map(_at_pivots, (joints, self._average, self._basis[..., :10]))
        )
        shape, damping = prior, _MANO_STIFFNESS**2
        for _ in range(_MANO_ITERATIONS):
            spans = average + basis @ shape
            slopes = np.einsum("pa,pas->ps", unit(spans), basis)
            pull = slopes.T @ (length(wanted) - length(spans)) - damping * (shape - prior)
            shape = shape + np.linalg.solve(slopes.T @ slopes + damping * np.eye(10), pull)
        return shape

    def _fit_palm(self, expected: np.ndarray, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change of build, in standard deviations, and the palm's rotation."""
        basis, change = self._basis[_PALM], np.zeros(11)
        for _ in range(2):
            rotation = fit_rotation(expected + basis @ change, centred)
            misfit = centred @ rotation - expected
            change = (self._build_from_misfit @ misfit.reshape(-1)).clip(-3, 3)
        return change, rotation

    def _parameters(self, build: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shape and the bone lengths of this build."""
        shape, bone_lengths = build[:10] + self._model.average_shape, np.ones(PARTS)
        bone_lengths[0] += _PALM_LENGTH_SPREAD * build[10]
        return shape, bone_lengths


def _at_pivots(joints: np.ndarray) -> np.ndarray:
    """From the wrist, with the knuckles where the fingers turn."""
    return ((joints - joints[WRIST]).T / np.ravel(REACH_FROM_WRIST)).T
