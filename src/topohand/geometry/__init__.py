"""Vectors, rotations, the skeleton and boxes, for NumPy and torch alike."""

from topohand.geometry.rotations import (
    best_turn,
    cross,
    frame,
    length,
    nearest_rotation,
    rotation_from_quaternion,
    rotation_from_vector,
    sideways_gap,
    turn_between,
    twisted,
    unit,
    vertex_normals,
)

__all__ = [
    "best_turn",
    "cross",
    "frame",
    "length",
    "nearest_rotation",
    "rotation_from_quaternion",
    "rotation_from_vector",
    "sideways_gap",
    "turn_between",
    "twisted",
    "unit",
    "vertex_normals",
]
