"""Vectors and rotations as pure functions of any batch shape, for NumPy and torch alike."""

from jaxtyping import Float

from topohand.arrays import Array, constant, namespace

_TINY = 1e-20
"""Under a square root, keeps the gradient finite at the zero vector."""


def length(vectors: Float[Array, "... n"]) -> Array:
    return ((vectors * vectors).sum(-1) + _TINY) ** 0.5


def unit(vectors: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    return vectors / length(vectors)[..., None]


def cross(a: Float[Array, "... 3"], b: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    # Broadcasts in both libraries, and is several times faster than `np.cross` on one vector.
    after, before = [1, 2, 0], [2, 0, 1]
    return a[..., after] * b[..., before] - a[..., before] * b[..., after]


def frame(x: Float[Array, "*batch 3"], near_y: Float[Array, "*batch 3"]) -> Array:
    """The rotation whose first column lies along `x` and whose second is closest to `near_y`."""
    x = unit(x)
    z = unit(cross(x, near_y))
    return namespace(x).stack([x, cross(z, x), z], axis=-1)


def rotation_from_vector(axis_angle: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3 3"]:
    """Rodrigues' formula, written with sinc so that it is smooth at zero."""
    xp = namespace(axis_angle)
    identity = constant([[1, 0, 0], [0, 1, 0], [0, 0, 1]], like=axis_angle)
    skew = cross(identity, axis_angle[..., None, :])
    turns = length(axis_angle)[..., None, None] / xp.pi
    return identity + xp.sinc(turns) * skew + 0.5 * xp.sinc(turns / 2) ** 2 * (skew @ skew)


def transform(
    points: Float[Array, "*batch n 3"], target_from_source: Float[Array, "4 4"]
) -> Float[Array, "*batch n 3"]:
    return points @ target_from_source[:3, :3].mT + target_from_source[:3, 3]
