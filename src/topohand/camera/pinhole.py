"""A camera. Its frame has x right, y down and z forward; pixel centres lie at integers."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from topohand.arrays import Array, Float, namespace
from topohand.camera.calibration import camera_fields, world_from_camera
from topohand.camera.calibration_syntax import BARE_MATRIX, read_entries
from topohand.camera.distortion import LEAST_Z, WIDEST_FISHEYE, Lens, lens_of
from topohand.camera.image_size import is_for_another_size
from topohand.errors import InputError, error_context

_WIDEST_VIEW_DEGREES = 150
_FILM_DIAGONAL = math.hypot(36, 24)


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point in pixels.

    With `width` and `height`, images of any other size are refused. With `world_from_camera`, a
    rigid 4 x 4 transform in metres, results come in the world frame.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    width: int | None = None
    height: int | None = None
    world_from_camera: Array | None = field(default=None, compare=False)
    distortion: Sequence[float] = ()
    """OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, or the first few; with `fisheye`, its k1 to k4."""
    fisheye: bool = False
    depth_scale: float | None = None
    """Metres per unit of integer depth."""
    depth_camera: "Camera | None" = None
    """With `color_from_depth`, a rigid 4 x 4 transform: for depth that is not yet registered."""
    color_from_depth: Array | None = field(default=None, compare=False)
    mirrored: bool = False
    """Its images are mirror images, so x is reversed between them and the results."""

    def __post_init__(self) -> None:
        size = () if self.width is None and self.height is None else ("width", "height")
        for name in ("fx", "fy", "cx", "cy", *size):
            value = getattr(self, name)
            if not _is_number(value):
                found = reprlib.repr(value)
                raise InputError(f"the camera's {name} must be a number of pixels, not {found}")
            if name not in ("cx", "cy") and value < 1:
                raise InputError(
                    f"the camera's {name} must be above zero, and in pixels, not {value}"
                )
            object.__setattr__(self, name, int(value) if name in size else float(value))
        for name in ("world_from_camera", "color_from_depth"):
            if (transform := getattr(self, name)) is not None:
                object.__setattr__(self, name, _rigid(transform, name))
        object.__setattr__(self, "distortion", _coefficients(self.distortion, self.fisheye))
        if (scale := self.depth_scale) is not None and not (_is_number(scale) and scale > 0):
            raise InputError("the camera's depth_scale must be metres per unit, above zero")
        if (self.depth_camera is None) != (self.color_from_depth is None):
            raise InputError("depth_camera and color_from_depth go together; give both")
        if self.depth_camera and not size:
            raise InputError("a camera with a depth_camera needs its own width and height")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Camera":
        """Read a calibration tool's file, a bare matrix, or these fields."""
        with error_context(path):
            return cls.from_dict(read_entries(Path(path)))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Camera":
        """From the names and values that such a file holds."""
        fields = camera_fields(content)
        if isinstance(sensor := fields.pop("depth_camera"), Mapping):
            fields["depth_camera"] = cls.from_dict({**sensor, "depth_camera": None})
        elif sensor is not None:
            raise InputError("depth_camera must hold the depth sensor's own calibration")
        return cls(**fields)

    @classmethod
    @lru_cache(8)
    def guess(cls, width: int, height: int, millimetres: float | None = None) -> "Camera":
        """A centred lens of this 35 mm-equivalent focal length; by default a normal one.

        A normal lens, of 43 mm, has a focal length as long as the image's diagonal.
        """
        focal = math.hypot(width, height) * (millimetres or _FILM_DIAGONAL) / _FILM_DIAGONAL
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)

    @classmethod
    def from_matrix(cls, matrix: Float[np.ndarray, "3 3"]) -> "Camera":
        (fx, _, cx), (_, fy, cy), _ = matrix
        return cls(fx, fy, cx, cy)

    def resized(self, size: tuple[int, int], new_size: tuple[int, int]) -> "Camera":
        """The camera of this one's images once resized; sizes are width, then height."""
        x, y = (new / old for new, old in zip(new_size, size, strict=True))
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        width, height = new_size
        return replace(
            self, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy, width=width, height=height
        )

    def placed(self, world_from_camera: Array) -> "Camera":
        """This camera at another pose. For each frame of a clip, it is cheaper than `replace`."""
        camera = copy(self)
        pose = _rigid(world_from_camera, "world_from_camera")
        object.__setattr__(camera, "world_from_camera", pose)
        return camera

    @property
    def lens(self) -> Lens | None:
        """None if straight lines stay straight."""
        return lens_of(tuple(self.distortion), self.fisheye)

    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, points: Float[Array, "*batch 3"]) -> Float[Array, "*batch 2"]:
        """Metres in the camera frame to pixels. Only a fisheye shows a point whose z is below 0."""
        pixels = self.project_axes(points[..., 0], points[..., 1], points[..., 2])
        return namespace(points).stack(pixels, -1)

    def project_axes(self, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
        """`project` on an array for each axis, which is faster for a grid of rays."""
        if self.lens:
            x, y = self.lens.project(x, y, z)
        else:
            z = z.clip(LEAST_Z, None)
            x, y = x / z, y / z
        return x * self.fx + self.cx, y * self.fy + self.cy

    def rays(self, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 3"]:
        """The unit vector in the camera frame along which each pixel looks."""
        rays = self._rays(pixels)
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    def unproject(
        self, pixels_and_depth: Float[np.ndarray, "*batch 3"]
    ) -> Float[np.ndarray, "*batch 3"]:
        """The inverse of `project`, given each point's z as well.

        Near 90 degrees off a fisheye's axis z says little of the distance, so use `rays` there.
        """
        rays, z = self._rays(pixels_and_depth[..., :2]), pixels_and_depth[..., 2:]
        return rays * (abs(z / rays[..., 2:]) if self.fisheye else z)

    def _rays(self, pixels: np.ndarray) -> np.ndarray:
        x, y = (pixels[..., 0] - self.cx) / self.fx, (pixels[..., 1] - self.cy) / self.fy
        return self.lens.rays(x, y) if self.lens else np.stack([x, y, np.ones_like(x)], -1)

    def to_world(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        """From the camera frame to the frame of the results, which without a world is the same."""
        pose, points = self.world_from_camera, points * self._mirror
        return points if pose is None else points @ pose[:3, :3].T + pose[:3, 3]

    def from_world(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        if (pose := self.world_from_camera) is not None:
            # A rotation from a file is rounded, so its transpose is not quite its inverse.
            points = (points - pose[:3, 3]) @ np.linalg.inv(pose[:3, :3]).T
        return points * self._mirror

    @property
    def pose(self) -> Float[np.ndarray, "4 4"]:
        """`world_from_camera`, or the identity."""
        return np.eye(4) if self.world_from_camera is None else self.world_from_camera

    @property
    def is_own_world(self) -> bool:
        return self.world_from_camera is None and not self.mirrored

    @cached_property
    def _mirror(self) -> np.ndarray:
        return np.array([-1.0 if self.mirrored else 1.0, 1, 1])

    def check_image(self, height: int, width: int) -> None:
        """Refuse an image that this camera cannot have taken."""
        remedy = "use the intrinsics of this stream at this resolution"
        if self.width is not None and (self.width, self.height) != (width, height):
            raise InputError(
                f"the image is {width} x {height}, but the camera is for an image size of "
                f"{self.width} x {self.height}; {remedy}"
            )
        if self.width is None and is_for_another_size(self.cx, self.cy, width, height):
            raise InputError(
                f"the image is {width} x {height}, but the camera's centre ({self.cx:g}, "
                f"{self.cy:g}) suggests another image size; {remedy}, or give the camera a "
                "width and height if the image was cropped"
            )
        spans = width / self.fx, height / self.fy
        # A fisheye's circle may fill only the shorter side.
        view = math.degrees(min(spans) if self.fisheye else 2 * math.atan(max(spans) / 2))
        limit = math.degrees(2 * WIDEST_FISHEYE) if self.fisheye else _WIDEST_VIEW_DEGREES
        if view > limit:
            raise InputError(
                f"focal lengths of {self.fx:g} and {self.fy:g} make the view {view:.0f} degrees "
                f"wide, over the limit of {limit:.0f}; give them in pixels"
            )


def load_transform(path: Path) -> np.ndarray:
    """A file's bare 4 x 4 matrix, or its `world_from_camera`."""
    with error_context(path):
        entries = read_entries(path)
        named = {"world_from_camera": entries.get(BARE_MATRIX)} | entries
        return _rigid(world_from_camera(named), "world_from_camera")


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    return is_real and bool(abs(value) < 1e9)


def _coefficients(distortion: Sequence[float], is_fisheye: bool) -> tuple[float, ...]:
    """Without the zeros at the end."""
    values = [*distortion.ravel()] if isinstance(distortion, np.ndarray) else [*distortion]
    if not all(map(_is_number, values)):
        raise InputError("the camera's distortion must be a list of numbers")
    while values and not values[-1]:
        values.pop()
    if len(values) > (most := 4 if is_fisheye else 8):
        raise InputError(
            f"the camera's distortion has {len(values)} coefficients; calibrate it with {most}"
        )
    return tuple(map(float, values))


def _rigid(values: object, name: str) -> np.ndarray:
    complaint = f"{name} must be a 4 x 4 rotation and translation, last row 0 0 0 1"
    try:
        matrix = np.array(values, dtype=float).reshape(4, 4)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(complaint) from error
    rotation = matrix[:3, :3]
    bounded = (abs(matrix) < 1e9).all() and abs(matrix[3] - [0, 0, 0, 1]).max() < 1e-5
    orthogonal = bounded and abs(rotation @ rotation.T - np.eye(3)).max() < 5e-3
    if not orthogonal or np.linalg.det(rotation) < 0:
        raise InputError(complaint)
    return matrix
