"""Hands for robots: a parallel gripper, joint angles, and what `dex-retargeting` takes."""

from typing import Any, NamedTuple

import numpy as np

from topohand.arrays import Float
from topohand.geometry import cross, length, orthonormal_basis, unit
from topohand.geometry.skeleton import (
    HAND,
    INDEX_KNUCKLE,
    INDEX_TIP,
    LITTLE_KNUCKLE,
    MIDDLE_KNUCKLE,
    THUMB_TIP,
    WRIST,
    hand_heading,
)
from topohand.hand import Hand, wrist_pose

_PITCH = np.radians(35)
"""How far the line from the thumb's tip to the index finger's rises from the palm in a grasp."""
_PALM_FROM_GRIPPER = np.column_stack(
    [(0, 1, 0), (np.cos(_PITCH), 0, np.sin(_PITCH)), (np.sin(_PITCH), 0, -np.cos(_PITCH))]
)

JOINT_ANGLE_NAMES = tuple(
    name
    for base, middle, end in (HAND.names[first : first + 3] for first in range(1, 21, 4))
    for name in (f"{base}_flexion", f"{base}_abduction", f"{middle}_flexion", f"{end}_flexion")
)
"""The keys of `joint_angles`, in order: four for each digit, from the thumb."""


class Gripper(NamedTuple):
    pose: Float[np.ndarray, "4 4"]
    """From the gripper's frame: origin between the jaws, y from the thumb's jaw to the other,
    z the direction of approach."""
    opening: float
    """Metres between the tips of the thumb and the index finger."""


def gripper(hand: Hand) -> Gripper:
    """The parallel gripper whose jaws are the thumb and the index finger.

    It turns with the palm alone. The line between the fingertips is no axis to steer by: it
    swings wildly as they meet, which is the moment that matters.
    """
    thumb, index = hand.joints[[THUMB_TIP, INDEX_TIP]]
    pose = wrist_pose(hand.joints, hand.side == "left")
    pose[:3, :3] = pose[:3, :3] @ _PALM_FROM_GRIPPER
    pose[:3, 3] = (thumb + index) / 2
    return Gripper(pose, float(length(index - thumb)))


def joint_angles(hand: Hand) -> dict[str, float]:
    """Radians from a flat hand with straight digits side by side, the same for either side.

    Flexion curls a digit. Abduction moves a finger to the thumb's side, and the thumb away from
    the plane of the palm.
    """
    is_left = hand.side == "left"
    palm_axes = wrist_pose(hand.joints, is_left)[:3, :3]
    # Forwards, to the thumb's side, and out of the back of the hand.
    joints = hand.joints @ palm_axes * [1, -1 if is_left else 1, 1]
    bones = unit(np.diff(joints[1:].reshape(5, 4, 3), axis=1))

    # A finger curls towards the palm's side. The thumb is turned a quarter, and curls across it.
    curling = np.array([(0, -1, 0), *[(0, 0, -1)] * 4])
    spreading = np.array([(0, 0, -1), *[(0, 1, 0)] * 4])
    first = bones[:, 0]
    flexion = np.arctan2((first * curling).sum(-1), first[:, 0])
    abduction = np.arcsin((first * spreading).sum(-1).clip(-1, 1))

    hinges = spreading - first * np.sin(abduction)[:, None]
    hinges[0] = cross(first[0], joints[LITTLE_KNUCKLE] - joints[1])
    before, after = bones[:, :-1], bones[:, 1:]
    sines = (cross(before, after) * unit(hinges)[:, None]).sum(-1)
    bends = np.arctan2(sines, (before * after).sum(-1))
    angles = np.column_stack([flexion, abduction, bends])
    return dict(zip(JOINT_ANGLE_NAMES, angles.ravel().tolist(), strict=True))


def wrist_relative_joints(hand: Hand) -> Float[np.ndarray, "21 3"]:
    """dex-retargeting's `joint_pos`: from the wrist; z to the middle knuckle, x out of the palm."""
    towards_thumb = hand.joints[INDEX_KNUCKLE] - hand.joints[MIDDLE_KNUCKLE]
    axes = orthonormal_basis(
        hand_heading(hand.joints), towards_thumb * (1 if hand.side == "right" else -1)
    )
    return (hand.joints - hand.joints[WRIST]) @ (axes[:, ::-1] * [-1, 1, 1])


def reference_for(hand: Hand, retargeting: Any) -> Float[np.ndarray, "n 3"]:
    """What to pass to `retargeting.retarget`, for a `SeqRetargeting` of any type.

    A robot hand on a free joint follows the hand through space; any other, only its fingers.
    """
    optimizer = retargeting.optimizer
    indices = np.asarray(optimizer.target_link_human_indices)
    if optimizer.retargeting_type == "POSITION":
        return (hand.joints if optimizer.has_free_joint else wrist_relative_joints(hand))[indices]
    origins, ends = wrist_relative_joints(hand)[indices]
    return ends - origins
