"""Joint names and the bones between them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from topohand.arrays import Array, Float
from topohand.geometry.rotations import length


@dataclass(frozen=True)
class Skeleton:
    """Any graph of joints."""

    names: tuple[str, ...]
    bones: tuple[tuple[int, int], ...]
    axis: tuple[int, int] = (0, 1)
    """The root, and a joint that lies from there towards the fingers."""

    def heading(self, joints: Float[Array, "*batch joints 3"]) -> Float[Array, "*batch 3"]:
        return joints[..., self.axis[1], :] - joints[..., self.axis[0], :]

    def adjacency(self) -> Float[np.ndarray, "joints joints"]:
        """1 where two joints share a bone; the diagonal is 0."""
        matrix = np.zeros((len(self.names), len(self.names)), np.float32)
        for start, end in self.bones:
            matrix[start, end] = matrix[end, start] = 1
        return matrix


HAND = Skeleton(
    names=(
        "wrist",
        *(f"thumb_{joint}" for joint in ("cmc", "mcp", "ip", "tip")),
        *(
            f"{finger}_{joint}"
            for finger in ("index", "middle", "ring", "little")
            for joint in ("mcp", "pip", "dip", "tip")
        ),
    ),
    bones=tuple((0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, 21)),
    axis=(0, 9),
)
"""The 21 joints in MediaPipe's order: wrist, then thumb to little finger, base to tip."""
_NYU = Skeleton(
    names=(
        *(
            f"{finger}_{joint}"
            for finger in ("little", "ring", "middle", "index", "thumb")
            for joint in ("tip", "mid")
        ),
        *("thumb_root", "wrist_1", "wrist_2", "palm"),
    ),
    bones=(
        *((tip, tip + 1) for tip in (0, 2, 4, 6, 8, 9)),
        *((13, joint) for joint in (1, 3, 5, 7, 10, 11, 12)),
    ),
    axis=(13, 5),
)
_ICVL = Skeleton(
    names=(
        "palm",
        *(
            f"{finger}_{joint}"
            for finger in ("thumb", "index", "middle", "ring", "little")
            for joint in ("root", "mid", "tip")
        ),
    ),
    bones=tuple((0 if joint % 3 == 1 else joint - 1, joint) for joint in range(1, 16)),
    axis=(0, 7),
)
SkeletonName = Literal["hand", "nyu", "icvl"]
SKELETONS = {"hand": HAND, "nyu": _NYU, "icvl": _ICVL}

WRIST, THUMB_TIP, INDEX_KNUCKLE, INDEX_TIP, MIDDLE_KNUCKLE, LITTLE_KNUCKLE = 0, 4, 5, 8, 9, 17
BONE_STARTS, BONE_ENDS = (list(joints) for joints in zip(*HAND.bones, strict=True))

AVERAGE_HAND_LENGTH = 0.18
"""Metres from the wrist to the tip of the middle finger, over adults of both sexes."""
MIDDLE_FINGER_SHARE = 0.2248
"""Of the length of all 20 bones, in the average hand."""


def hand_centre(joints: Float[Array, "*batch 21 3"]) -> Float[Array, "*batch 3"]:
    """The point that a crop looks at."""
    return joints.sum(-2) / joints.shape[-2]


def hand_heading(joints: Float[Array, "*batch 21 3"]) -> Float[Array, "*batch 3"]:
    """From the wrist to the middle knuckle: the direction that a crop turns upwards."""
    return HAND.heading(joints)


def hand_length(joints: Float[Array, "*batch 21 3"]) -> Array:
    """From the wrist to the middle fingertip, judged from all the bones, which is steadier."""
    # Slices, since a CUDA graph cannot take indices from the host.
    fingers = joints[..., 1:, :].reshape(*joints.shape[:-2], 5, 4, 3)
    in_fingers = length(fingers[..., 1:, :] - fingers[..., :-1, :]).sum((-2, -1))
    in_palm = length(fingers[..., 0, :] - joints[..., :1, :]).sum(-1)
    return (in_fingers + in_palm) * MIDDLE_FINGER_SHARE


def scale_to_length(joints: Float[Array, "*batch 21 3"], to: float = AVERAGE_HAND_LENGTH) -> Array:
    """The hand of length `to` that looks the same from the camera: nearer or farther in step."""
    return joints * (to / hand_length(joints))[..., None, None]
