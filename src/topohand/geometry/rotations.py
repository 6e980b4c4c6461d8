"""Vectors and rotations as pure functions. Those that take an `Array` serve NumPy and torch."""

import numpy as np

from topohand.arrays import Array, Float, constant, namespace

_TINY = 1e-20
"""Under a square root, keeps the gradient finite at the zero vector."""


def length(vectors: Float[Array, "... n"]) -> Array:
    return ((vectors * vectors).sum(-1) + _TINY) ** 0.5


def unit(vectors: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    return vectors / length(vectors)[..., None]


def cross(a: Float[Array, "... 3"], b: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    # Broadcasts in both libraries, and is several times faster than `np.cross` on one vector.
    concat = namespace(a).concat
    a, b = concat([a, a], axis=-1), concat([b, b], axis=-1)
    return a[..., 1:4] * b[..., 2:5] - a[..., 2:5] * b[..., 1:4]


def sideways_gap(a: Float[Array, "... 3"], b: Float[Array, "... 3"]) -> Array:
    """Between the lines of sight to two points, at the distance of the nearer."""
    return length(unit(a) - unit(b)) * namespace(a).minimum(length(a), length(b))


def orthonormal_basis(x: Float[Array, "*batch 3"], near_y: Float[Array, "*batch 3"]) -> Array:
    """The rotation whose first column lies along `x` and whose second is closest to `near_y`."""
    x = unit(x)
    z = unit(cross(x, near_y))
    return namespace(x).stack([x, cross(z, x), z], axis=-1)


def vertex_normals(vertices: Float[np.ndarray, "n 3"], faces: np.ndarray) -> np.ndarray:
    a, b, c = vertices[faces.T]
    sums = [
        np.bincount(faces.ravel(), axis.repeat(3), len(vertices)) for axis in cross(b - a, c - a).T
    ]
    # A vertex of no face still needs a direction.
    return unit(np.transpose(sums) + np.array([0, 0, 1e-9]))


def rotation_from_vector(axis_angle: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3 3"]:
    """Rodrigues' formula, by the half angle, which keeps its precision near zero."""
    xp = namespace(axis_angle)
    identity = constant([[1, 0, 0], [0, 1, 0], [0, 0, 1]], like=axis_angle)
    skew = cross(identity, axis_angle[..., None, :])
    half = length(axis_angle)[..., None, None] / 2
    skew = skew * (xp.sin(half) / half)
    return identity + xp.cos(half) * skew + 0.5 * (skew @ skew)


def rotation_from_quaternion(xyzw: Float[np.ndarray, "4"]) -> Float[np.ndarray, "3 3"]:
    return rotation_from_vector(_turn(xyzw[:3], xyzw[3:]))


def quaternion_from_rotation(matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "4"]:
    """x, y, z, w, with w >= 0, of the rotation nearest to `matrix`, by Davenport's method."""
    gains = np.eye(4) * matrix.trace()
    gains[:3, :3] = matrix + matrix.T - gains[:3, :3]
    gains[3, :3] = gains[:3, 3] = (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]]
    quaternion = np.linalg.eigh(gains).eigenvectors[:, -1]
    return quaternion * np.copysign(1, quaternion[3])


def rotvec_between(start: Float[Array, "... 3"], end: Float[Array, "... 3"]) -> Array:
    """The axis-angle vector of the shortest turn from one direction to another."""
    normal = cross(start, end)
    angle = namespace(normal).arctan2(length(normal), (start * end).sum(-1))
    return unit(normal) * angle[..., None]


def nearest_rotation(matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "3 3"]:
    u, _, vt = np.linalg.svd(matrix)
    return u * [1, 1, np.linalg.det(u @ vt)] @ vt


def compose_swing_twist(
    swing: Float[np.ndarray, "n 3"], like: np.ndarray, axis: np.ndarray
) -> np.ndarray:
    """A twist about the unit `axis`, as large as that in `like`, then `swing`; all axis-angle."""
    (swing_sine, swing_cosine), (sine, cosine) = _quaternion(swing), _quaternion(like)
    sine = axis * (sine * axis).sum(-1, keepdims=True)
    product = swing_sine * cosine + sine * swing_cosine + cross(swing_sine, sine)
    return _turn(product, swing_cosine * cosine - (swing_sine * sine).sum(-1, keepdims=True))


def fit_rotation(source: Float[np.ndarray, "n 3"], target: Float[np.ndarray, "n 3"]) -> np.ndarray:
    """The axis-angle vector that best lines up two sets of points."""
    quaternion = quaternion_from_rotation(target.T @ (source - source.mean(0)))
    return _turn(quaternion[:3], quaternion[3:])


def _quaternion(turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its vector part and its real part."""
    half = length(turn)[..., None] / 2
    return unit(turn) * np.sin(half), np.cos(half)


def _turn(vector: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The axis-angle vector of a quaternion of any length, the short way round."""
    return unit(vector) * np.copysign(2, real) * np.arctan2(length(vector)[..., None], abs(real))
