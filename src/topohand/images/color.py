"""A colour image with its camera, and views of it whose cost does not grow with its size."""

import math
from dataclasses import dataclass

import numpy as np

from topohand.arrays import Array, Float, UInt8
from topohand.camera import Camera
from topohand.errors import InputError

_LONGEST_SIDE = 32_000
"""OpenCV warps nothing longer."""
_MOST_SAMPLES = 3
"""Along each side of a pixel, when a view is coarser than the image."""


def rgb_array(color: Array) -> UInt8[np.ndarray, "height width 3"]:
    """A user's RGB, RGBA or grey array as RGB, or what is wrong with it."""
    values = np.asarray(color)
    if values.dtype != np.uint8:
        found = values.dtype if values.dtype.kind in "biuf" else type(color).__name__
        raise InputError(
            f"color must be an array of uint8, from 0 to 255, not {found}; convert it, or if it "
            "is depth, pass it as depth=..."
        )
    channels = values[..., None] if values.ndim == 2 else values
    if channels.ndim != 3 or channels.shape[2] not in (1, 3, 4) or not values.size:
        raise InputError(
            f"color must have the shape (height, width, 3), not {values.shape}; grey and RGBA "
            "will do too"
        )
    if max(values.shape) > _LONGEST_SIDE:
        raise InputError(f"the image has a side of over {_LONGEST_SIDE} pixels; shrink or cut it")
    rgb = channels.repeat(3, axis=2) if channels.shape[2] == 1 else channels[..., :3]
    return np.ascontiguousarray(rgb)


# OpenCV takes longer to import than a depth image takes to predict, so it waits for colour.


@dataclass(frozen=True)
class ColorImage:
    values: UInt8[np.ndarray, "height width 3"]
    """RGB."""
    camera: Camera

    def view(
        self, pixels_from_view: Float[np.ndarray, "3 3"], size: int
    ) -> UInt8[np.ndarray, "size size 3"]:
        """A square seen through a homography and the lens, black beyond the image's edges.

        The homography is `camera.matrix()` times a map from the view's pixels to rays. These may
        point anywhere, and backwards too.
        """
        import cv2

        corners = pixels_from_view[2] @ [[0, size, 0, size], [0, 0, size, size], [1, 1, 1, 1]]
        is_ahead = corners.min() > 0
        if self.camera.lens or not is_ahead:
            rays_from_view = np.linalg.solve(self.camera.matrix(), pixels_from_view)
            return self._view_along_rays(rays_from_view, size, is_ahead)
        middle, beside = [[size / 2, size / 2, 1], [size / 2 + 1, size / 2, 1]] @ pixels_from_view.T
        samples = _samples(math.dist(middle[:2] / middle[2], beside[:2] / beside[2]))
        shift = (1 - samples) / 2
        fine = pixels_from_view @ [[1, 0, shift], [0, 1, shift], [0, 0, samples]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(self.values, fine, (samples * size,) * 2, flags=flags)
        return cv2.resize(warped, (size, size), interpolation=cv2.INTER_AREA)

    def _view_along_rays(self, rays_from_view: np.ndarray, size: int, is_ahead: bool) -> np.ndarray:
        import cv2

        steps = np.arange(size, dtype="f4")
        across, down, origin = rays_from_view.T.astype("f4")[..., None, None]
        x, y, z = across * steps + (down * steps[:, None] + origin)
        u, v = self.camera.project_axes(x, y, z)
        middle, beside = (size // 2, size // 2), (size // 2, size // 2 - 1)
        samples = _samples(math.hypot(u[middle] - u[beside], v[middle] - v[beside]))
        u, v = (cv2.resize(axis, (samples * size,) * 2) for axis in (u, v))
        warped = cv2.remap(self.values, u, v, cv2.INTER_LINEAR)
        view = cv2.resize(warped, (size, size), interpolation=cv2.INTER_AREA)
        if not is_ahead:
            # Around the backward axis, neighbouring rays land on opposite sides of the image.
            view[z < -np.hypot(x, y)] = 0
        return view

    def zoomed(self, zoom: float) -> "ColorImage":
        return self.resized(*(max(1, round(side * zoom)) for side in self.values.shape[1::-1]))

    def resized(self, width: int, height: int) -> "ColorImage":
        import cv2

        size, values = (self.values.shape[1], self.values.shape[0]), self.values
        if 2 * width < size[0]:
            values = cv2.resize(values, (2 * width, 2 * height))
        # Linear interpolation to half the size is the mean of each 2 x 2 block.
        values = cv2.resize(values, (width, height))
        return ColorImage(values, self.camera.resized(size, (width, height)))


def _samples(stride: float) -> int:
    """Along each side of a view's pixel that spans this many of the image's."""
    return int(min(max(stride + 0.6, 1), _MOST_SAMPLES))
