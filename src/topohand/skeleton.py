"""Joint names and the bones between them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from topohand.arrays import Array
from topohand.geometry import length


@dataclass(frozen=True)
class Skeleton:
    """Any graph of joints."""

    names: tuple[str, ...]
    bones: tuple[tuple[int, int], ...]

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
)
"""The 21 joints in MediaPipe's order: wrist, then thumb to little finger, base to tip."""

WRIST, THUMB_TIP, INDEX_KNUCKLE, INDEX_TIP, MIDDLE_KNUCKLE, LITTLE_KNUCKLE = 0, 4, 5, 8, 9, 17
BONE_STARTS, BONE_ENDS = (list(joints) for joints in zip(*HAND.bones, strict=True))

AVERAGE_HAND_LENGTH = 0.18
"""Metres from the wrist to the tip of the middle finger, over adults of both sexes."""
_MIDDLE_FINGER_SHARE = 0.2248
"""Of the length of all 20 bones, in the average hand."""


def hand_centre(joints: Float[Array, "*batch 21 3"]) -> Float[Array, "*batch 3"]:
    """The point that a crop looks at."""
    return joints.mean(-2)


def hand_heading(joints: Float[Array, "*batch 21 3"]) -> Float[Array, "*batch 3"]:
    """From the wrist to the middle knuckle: the direction that a crop turns upwards."""
    return joints[..., MIDDLE_KNUCKLE, :] - joints[..., WRIST, :]


def hand_length(joints: Float[Array, "*batch 21 3"]) -> Array:
    """From the wrist to the middle fingertip, judged from all the bones, which is steadier."""
    bones = length(joints[..., BONE_ENDS, :] - joints[..., BONE_STARTS, :])
    return bones.sum(-1) * _MIDDLE_FINGER_SHARE


def resized(joints: Float[Array, "*batch 21 3"], to: float = AVERAGE_HAND_LENGTH) -> Array:
    """The hand of length `to` that looks the same from the camera: nearer or farther in step."""
    return joints * (to / hand_length(joints))[..., None, None]
