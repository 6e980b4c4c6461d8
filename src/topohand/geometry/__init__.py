"""Vectors, rotations, the skeleton and boxes, for NumPy and torch alike."""

from topohand.geometry.rotations import (
    compose_swing_twist,
    cross,
    fit_rotation,
    length,
    nearest_rotation,
    orthonormal_basis,
    quaternion_from_rotation,
    rotation_from_quaternion,
    rotation_from_vector,
    rotvec_between,
    sideways_gap,
    unit,
    vertex_normals,
)

__all__ = [
    "compose_swing_twist",
    "cross",
    "fit_rotation",
    "length",
    "nearest_rotation",
    "orthonormal_basis",
    "quaternion_from_rotation",
    "rotation_from_quaternion",
    "rotation_from_vector",
    "rotvec_between",
    "sideways_gap",
    "unit",
    "vertex_normals",
]
