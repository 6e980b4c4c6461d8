"""An object's box: its eight corners, and the ways of numbering them that look the same."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from topohand.arrays import Array, Float, constant
from topohand.geometry.skeleton import Skeleton

CORNER_SIGNS = np.array([*product((-1.0, 1.0), repeat=3)])
"""Bits 2, 1 and 0 of a corner's index are its + side in x, y and z."""
BOX = Skeleton(
    names=tuple(f"corner_{corner}" for corner in range(8)),
    bones=tuple(
        (corner, corner | bit) for corner in range(8) for bit in (4, 2, 1) if ~corner & bit
    ),
)
_SIDES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
BOX_FACES = np.array(_SIDES)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
"""Counter-clockwise from outside."""

_SIGNED_ORDERS = [
    np.eye(3)[[*order]] * signs for order in permutations(range(3)) for signs in -CORNER_SIGNS
]
BOX_TURNS = np.array([matrix for matrix in _SIGNED_ORDERS if np.linalg.det(matrix) > 0])
"""The 24 rotations that take axes to axes, the identity first."""
CORNER_ORDERS = ((CORNER_SIGNS @ np.array(_SIGNED_ORDERS) > 0) @ [4, 2, 1]).astype(int)
"""The 48 ways to number a box's corners, mirrored ones among them; 0 to 7 comes first."""


@dataclass(frozen=True)
class KnownObject:
    """One that weights were taught from its mesh."""

    name: str
    centre: tuple[float, ...]
    """Of its box, in metres in the mesh's own frame."""
    size: tuple[float, ...]
    symmetries: tuple[int, ...]
    """Those of `BOX_TURNS` that leave it looking the same."""


def box_corners(
    centre: Float[Array, "*batch 3"], axes: Float[Array, "*batch 3 3"]
) -> Float[Array, "*batch 8 3"]:
    """The columns of `axes` run from the centre to the middle of three sides."""
    return centre[..., None, :] + constant(CORNER_SIGNS, like=axes) @ axes.mT


def box_axes(corners: Float[Array, "*batch 8 3"]) -> Float[Array, "*batch 3 3"]:
    """The `axes` of the skewed box that is nearest to any eight points."""
    return corners.mT @ constant(CORNER_SIGNS / 8, like=corners)
