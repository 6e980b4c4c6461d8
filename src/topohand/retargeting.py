"""Hands in the form that the `dex-retargeting` package takes. It is not imported here."""

from typing import Any

import numpy as np

from topohand.arrays import Float
from topohand.geometry import orthonormal_basis
from topohand.geometry.skeleton import INDEX_KNUCKLE, MIDDLE_KNUCKLE, WRIST, hand_heading
from topohand.hand import Hand


def wrist_relative_joints(hand: Hand) -> Float[np.ndarray, "21 3"]:
    """Its `joint_pos`: metres from the wrist; z to the middle knuckle, x out of the palm."""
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
