"""Vectors and rotations as pure functions. Those that take an `Array` serve NumPy and torch."""

import numpy as np

from topohand.arrays import Array, Float, constant, namespace

_TINY = 1e-20
"""Under a square root, keeps the gradient finite at the zero vector."""


def dot(a: Float[Array, "... n"], b: Array) -> Array:
    # Torch's own `vecdot` would drop to half precision under autocast.
    return np.vecdot(a, b) if isinstance(a, np.ndarray) else (a * b).sum(-1)


def length(vectors: Float[Array, "... n"]) -> Array:
    return (dot(vectors, vectors) + _TINY) ** 0.5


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
    x, y, z, w = (unit(xyzw) * 2**0.5).tolist()
    return np.array(
        [
            [1 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 1 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 1 - x * x - y * y],
        ]
    )


def quaternion_from_rotation(matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "4"]:
    """x, y, z, w, with w >= 0, of the rotation nearest to `matrix`, by Davenport's method."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix.tolist()
    lower_triangle = [
        [xx - yy - zz, 0, 0, 0],
        [yx + xy, yy - xx - zz, 0, 0],
        [zx + xz, zy + yz, zz - xx - yy, 0],
        [zy - yz, xz - zx, yx - xy, xx + yy + zz],
    ]
    quaternion = np.linalg.eigh(lower_triangle).eigenvectors[:, -1]
    return -quaternion if quaternion[3] < 0 else quaternion


def rotvec_from_rotation(matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "3"]:
    """The axis-angle vector of the rotation nearest to `matrix`."""
    quaternion = quaternion_from_rotation(matrix)
    return _turn(quaternion[:3], quaternion[3])


def rotvec_between(start: Float[Array, "... 3"], end: Float[Array, "... 3"]) -> Array:
    """The axis-angle vector of the shortest turn from one direction to another."""
    normal = cross(start, end)
    angle = namespace(normal).arctan2(length(normal), dot(start, end))
    return unit(normal) * angle[..., None]


def nearest_rotation(matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "3 3"]:
    return rotation_from_quaternion(quaternion_from_rotation(matrix))


def twist_and_swing(
    start: Float[np.ndarray, "n 3"], end: Float[np.ndarray, "n 3"], like: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, "n 3"]:
    """A twist about `start`, as large as that in `like`, then the shortest swing to `end`.

    The directions are unit vectors, and the turns axis-angle ones. This multiplies the quaternions
    (start x end, 1 + start . end) and (twist * start, 1).
    """
    angle = length(like)
    twist = dot(like, start) * np.tan(angle / 2) / angle
    halfway = start + end
    return _turn(cross(start, halfway) + twist[:, None] * halfway, dot(start, halfway))


def fit_rotation(
    source: Float[np.ndarray, "n 3"], target: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, "3 3"]:
    """The rotation that best lines up two sets of points."""
    return nearest_rotation(target.T @ (source - source.sum(0) / len(source)))


def _turn(vector: np.ndarray, real: np.ndarray | float) -> np.ndarray:
    """The axis-angle vector of a quaternion of any length, whose real part is not negative."""
    sine = length(vector)
    return vector * (2 * np.arctan2(sine, real) / sine)[..., None]
