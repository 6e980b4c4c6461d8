"""A depth image in its sensor's own unit, converted to metres only where it is sampled."""

from dataclasses import dataclass

import numpy as np

from topohand.arrays import Array, Shaped, namespace
from topohand.camera import Camera
from topohand.errors import InputError

_FARTHEST = 1000.0
"""Metres. Some drivers mark "no reading" with the largest value that they can store."""


def default_scale(dtype: np.dtype, camera: Camera) -> float:
    """Metres per unit: floats are metres, and integers millimetres unless the camera says."""
    return 1.0 if dtype.kind == "f" else camera.depth_scale or 0.001


def depth_array(depth: Array) -> Shaped[np.ndarray, "height width"]:
    """A user's array with two axes, or what is wrong with it."""
    values = np.asarray(depth)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.dtype.kind not in "iuf":
        raise InputError(f"depth must be an array of numbers, not {type(depth).__name__}")
    if values.dtype.itemsize == 1:
        raise InputError(
            "8-bit or colourised depth holds no distances; give the raw 16-bit or float depth"
        )
    if values.ndim != 2 or not values.size:
        raise InputError(f"depth must have the shape (height, width), not {values.shape}")
    return np.ascontiguousarray(values)


@dataclass(frozen=True)
class DepthImage:
    values: Shaped[Array, "height width"]
    scale: float
    """Metres per unit."""
    camera: Camera
    is_scale_assumed: bool = False
    """Nobody stated the unit, so `scale` is the default for the type of `values`."""

    @classmethod
    def checked(cls, depth: Array, camera: Camera, scale: float | None = None) -> "DepthImage":
        """Wrap a user's array, or say what is wrong with it."""
        values = depth_array(depth)
        camera.check_image(*values.shape)
        is_assumed = not scale and (values.dtype.kind == "f" or not camera.depth_scale)
        return cls(values, scale or default_scale(values.dtype, camera), camera, is_assumed)

    def some_readings(self) -> np.ndarray:
        """A few thousand from all over the image, in the sensor's own unit."""
        step = max(1, round(self.values.size**0.5 / 64))
        values = self.values[::step, ::step]
        return values[np.isfinite(values) & (values > 0)]

    def metres(self) -> np.ndarray:
        """The whole image; 0 without a reading."""
        return self._metres(self.values)

    def sample(self, u: Array, v: Array) -> Array:
        """Metres at the pixels nearest to (u, v); 0 outside the image or without a reading."""
        xp, (height, width) = namespace(u), self.values.shape
        column, row = u.round(), v.round()
        inside_column, inside_row = column.clip(0, width - 1), row.clip(0, height - 1)
        index = xp.asarray(inside_row, dtype=xp.int64) * width + xp.asarray(
            inside_column, dtype=xp.int64
        )
        inside = (inside_column == column) & (inside_row == row)
        return self._metres(self.values.reshape(-1)[index]) * inside

    def _metres(self, values: Array) -> Array:
        xp = namespace(values)
        metres = xp.asarray(values, dtype=xp.float32) * self.scale
        return xp.where((metres > 0) & (metres < _FARTHEST), metres, 0.0)
