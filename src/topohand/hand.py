"""The result: one hand in one frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float

from topohand.geometry import frame
from topohand.mesh import Mesh
from topohand.skeleton import INDEX_KNUCKLE, LITTLE_KNUCKLE, WRIST, hand_heading


@dataclass(frozen=True, eq=False)
class Hand:
    """3D fields are metres in the camera frame, or in the world frame if the camera has one."""

    id: int
    """Stays with the hand through a clip."""
    side: Literal["left", "right"]
    """Anatomical, as pictured."""
    score: float
    """From 0 to 1: that this is a hand."""
    joints: Float[np.ndarray, "21 3"]
    """The wrist, then thumb to little finger, base to tip."""
    pixels: Float[np.ndarray, "21 2"]
    """`joints` projected into the picture."""
    uncertainty: Float[np.ndarray, "21"]
    """The expected error of each joint."""
    wrist_pose: Float[np.ndarray, "4 4"]
    """From the palm frame: origin at the wrist, x to the middle knuckle, z out of the back."""
    mesh: Mesh | None = None
    """If the tracker was asked for meshes."""


def wrist_pose(joints: Float[np.ndarray, "21 3"], is_left: bool) -> Float[np.ndarray, "4 4"]:
    towards_thumb = joints[INDEX_KNUCKLE] - joints[LITTLE_KNUCKLE]
    pose = np.eye(4)
    pose[:3, :3] = frame(hand_heading(joints), -towards_thumb if is_left else towards_thumb)
    pose[:3, 3] = joints[WRIST]
    return pose
