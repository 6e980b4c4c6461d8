"""Redraws the depth of a sensor beside the colour camera as the colour camera would see it."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from topohand.camera import Camera
from topohand.images.depth import DepthImage

_COARSENING = 0.9
"""With pixels a little larger than the sensor's, no gaps open between its readings."""


def registered(image: DepthImage, camera: Camera) -> DepthImage:
    assert camera.width
    assert camera.height
    assert camera.color_from_depth is not None
    zoom = min(1.0, _COARSENING * image.camera.fx / camera.fx)
    width, height = (max(1, round(zoom * side)) for side in (camera.width, camera.height))
    small = camera.resized((camera.width, camera.height), (width, height))
    view = Camera(small.fx, small.fy, small.cx, small.cy, width, height, camera.world_from_camera)
    # A pinhole of the same focal length would see less than a fisheye does.
    view = replace(view, fisheye=camera.fisheye)

    # +0.5 makes truncation round; +1 leaves a border for points outside the image.
    shifted = replace(view, cx=view.cx + 1.5, cy=view.cy + 1.5)
    matrix = np.eye(3) if view.fisheye else shifted.matrix()
    projection = (matrix @ camera.color_from_depth[:3]).astype(np.float32)
    rays = _rays(image.camera, image.values.shape, projection[:, :3].tobytes())
    metres = image.metres().ravel()
    x, y, z = (ray * metres + shift for ray, shift in zip(rays, projection[:, 3], strict=True))
    z[(metres == 0) | (z < 1e-3)] = np.inf
    u, v = shifted.project_axes(x, y, z) if view.fisheye else (x / z, y / z)
    column, row = u.clip(0, width + 1).astype(np.int32), v.clip(0, height + 1).astype(np.int32)
    nearest = np.full((height + 2) * (width + 2), np.inf, np.float32)
    np.minimum.at(nearest, row * (width + 2) + column, z)
    return DepthImage(nearest.reshape(height + 2, -1)[1:-1, 1:-1].copy(), 1.0, view)


@lru_cache(4)
def _rays(sensor: Camera, shape: tuple[int, int], turn: bytes) -> np.ndarray:
    """(3, pixels): each pixel's point at a depth of one metre, times the matrix `turn`."""
    row, column = np.indices(shape).reshape(2, -1)
    points = sensor.unproject(np.c_[column, row, np.ones(len(row))]).astype(np.float32)
    return np.frombuffer(turn, np.float32).reshape(3, 3) @ points.T
