"""Finger poses that a tracker recorded from real hands, retargeted to the hand model."""

from pathlib import Path

import numpy as np
from torch import Tensor

from topohand.arrays import Float
from topohand.errors import InputError
from topohand.geometry import orthonormal_basis, rotation_from_vector, rotvec_between
from topohand.geometry.skeleton import INDEX_KNUCKLE, LITTLE_KNUCKLE, hand_heading
from topohand.hand_model.layer import FINGER_PARTS, PARTS, HandModel, HandParameters
from topohand.synth.dice import Dice


def read_poses(folder: Path) -> list[Float[np.ndarray, "frames 21 3"]]:
    """The joints in each .npz file, with left hands mirrored into right ones."""
    files = []
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as stored:
            if not {"joints", "is_right"} <= stored.keys() or stored["joints"].shape[1:] != (21, 3):
                raise InputError(f"{path}: needs joints (frames, 21, 3) and is_right (frames)")
            files.append(stored["joints"] * np.where(stored["is_right"], 1, -1)[:, None, None])
    if not files:
        raise InputError(f"{folder}: holds no .npz file of poses")
    return files


class RecordedPoses:
    def __init__(self, files: list[np.ndarray], model: HandModel) -> None:
        joints = model.template.new_tensor(np.concatenate(files))
        self._poses = retarget(joints, model)
        # A long recording repeats itself, so it counts by the root of its length.
        self._odds = joints.new_tensor([len(x) ** -0.5 for x in files for _ in x])

    def sample(self, rng: Dice, count: int) -> Float[Tensor, "n 48"]:
        """Each is moved a little towards another, so that no pose comes twice."""
        these, those = self._poses[rng.pick(self._odds, 2 * count)].chunk(2)
        return these.lerp(those, rng.uniform(0.0, 0.55, count, 1) ** 2)


def retarget(joints: Float[Tensor, "n 21 3"], model: HandModel) -> Float[Tensor, "n 48"]:
    """The poses, with the palm unrotated, whose finger bones point as those of `joints` do."""
    rest = model(HandParameters(joints.new_zeros(3 * PARTS))).joints
    bones, wanted = (x[..., 1:, :].unflatten(-2, (5, 4)).diff(dim=-2) for x in (rest, joints))
    parent = (_palm(joints) @ _palm(rest).mT)[:, None]
    pose = joints.new_zeros(len(joints), PARTS, 3)
    for level, parts in enumerate(np.transpose(FINGER_PARTS).tolist()):
        in_parent = (wanted[:, :, level, None] @ parent)[:, :, 0]
        pose[:, parts] = rotvec_between(bones[:, level], in_parent)
        parent = parent @ rotation_from_vector(pose[:, parts])
    return pose.flatten(1)


def _palm(joints: Tensor) -> Tensor:
    across = joints[..., INDEX_KNUCKLE, :] - joints[..., LITTLE_KNUCKLE, :]
    return orthonormal_basis(hand_heading(joints), across)
