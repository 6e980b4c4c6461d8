"""The result: one hand in one frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from topohand.arrays import Float, Int
from topohand.geometry import orthonormal_basis
from topohand.geometry.skeleton import INDEX_KNUCKLE, LITTLE_KNUCKLE, WRIST, hand_heading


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


@dataclass(frozen=True, eq=False)
class HeldObject:
    """A rigid box round the object in a hand, in the same frame as that hand's joints."""

    corners: Float[np.ndarray, "8 3"]
    """Bits 2, 1 and 0 of a corner's index are its + side in the x, y and z of `pose`."""
    pixels: Float[np.ndarray, "8 2"]
    pose: Float[np.ndarray, "4 4"]
    """From the box's frame, whose origin is its centre; for a known object, from its mesh's."""
    size: Float[np.ndarray, "3"]
    score: float
    """From 0 to 1: that the hand holds something."""
    name: str | None = None
    """If the weights were taught this object."""
    id: int | None = None
    """Stays with the object for as long as it is held."""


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
    """`joints` projected into the image."""
    uncertainty: Float[np.ndarray, "21"]
    """The expected error of each joint."""
    wrist_pose: Float[np.ndarray, "4 4"]
    """From the palm frame: origin at the wrist, x to the middle knuckle, z out of the back."""
    mesh: Mesh | None = None
    """If the tracker was asked for meshes."""
    held_object: HeldObject | None = None
    """If the tracker was asked for objects, and the hand holds one."""
    side_score: float | None = None
    """From 0.5 to 1: that `side` is right. This and the next two are None in older results."""
    distance_from: Literal["depth", "views", "size"] | None = None
    """What placed the hand along its ray: a depth sensor, several cameras, or its usual size."""
    pose_uncertainty: Float[np.ndarray, "21"] | None = None
    """`uncertainty` without the error in the distance."""
    filled: bool = False
    """The hand was not seen, and is interpolated across a short gap."""
    views: Float[np.ndarray, "views 21 2"] | None = None
    """From a rig: `joints` projected into each camera's image, in the order of the views."""


def wrist_pose(joints: Float[np.ndarray, "21 3"], is_left: bool) -> Float[np.ndarray, "4 4"]:
    towards_thumb = joints[INDEX_KNUCKLE] - joints[LITTLE_KNUCKLE]
    pose = np.eye(4)
    pose[:3, :3] = orthonormal_basis(
        hand_heading(joints), -towards_thumb if is_left else towards_thumb
    )
    pose[:3, 3] = joints[WRIST]
    return pose
