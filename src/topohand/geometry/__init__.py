"""Vectors, rotations, the skeleton and boxes, for NumPy and torch alike."""

from topohand.geometry.rotations import (
    cross,
    fit_rotation,
    length,
    nearest_rotation,
    orthonormal_basis,
    quaternion_from_rotation,
    rotation_from_quaternion,
    rotation_from_vector,
    rotvec_between,
    rotvec_from_rotation,
    sideways_gap,
    twist_and_swing,
    unit,
    vertex_normals,
)

__all__ = [
    "cross",
    "fit_rotation",
    "length",
    "nearest_rotation",
    "orthonormal_basis",
    "quaternion_from_rotation",
    "rotation_from_quaternion",
    "rotation_from_vector",
    "rotvec_between",
    "rotvec_from_rotation",
    "sideways_gap",
    "twist_and_swing",
    "unit",
    "vertex_normals",
]
