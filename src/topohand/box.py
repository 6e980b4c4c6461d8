"""An object's box: its eight corners, and the ways of numbering them that look the same."""

from itertools import permutations, product

import numpy as np
from jaxtyping import Float

from topohand.arrays import Array, constant
from topohand.skeleton import Skeleton

CORNER_SIGNS = np.array([*product((-1.0, 1.0), repeat=3)])
"""Bits 2, 1 and 0 of a corner's index are its + side in x, y and z."""
BOX = Skeleton(
    names=tuple(f"corner_{corner}" for corner in range(8)),
    bones=tuple(
        (corner, corner | bit) for corner in range(8) for bit in (4, 2, 1) if ~corner & bit
    ),
)

_SIGNED_ORDERS = [
    np.eye(3)[[*order]] * signs for order in permutations(range(3)) for signs in -CORNER_SIGNS
]
BOX_TURNS = np.array([matrix for matrix in _SIGNED_ORDERS if np.linalg.det(matrix) > 0])
"""The 24 rotations that take axes to axes, the identity first."""


def box_corners(
    centre: Float[Array, "*batch 3"], axes: Float[Array, "*batch 3 3"]
) -> Float[Array, "*batch 8 3"]:
    """The columns of `axes` run from the centre to the middle of three sides."""
    return centre[..., None, :] + constant(CORNER_SIGNS, like=axes) @ axes.mT


def box_axes(corners: Float[Array, "*batch 8 3"]) -> Float[Array, "*batch 3 3"]:
    """The `axes` of the skewed box that is nearest to any eight points."""
    return corners.mT @ constant(CORNER_SIGNS / 8, like=corners)
