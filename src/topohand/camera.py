"""A pinhole camera. Its frame has x right, y down and z forward; pixel centres lie at integers."""

import math
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from jaxtyping import Float

from topohand.arrays import Array, constant
from topohand.camera_files import read_camera_fields
from topohand.errors import InputError, about

_WIDEST_VIEW_DEGREES = 150
_FILM_DIAGONAL = math.hypot(36, 24)


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point in pixels.

    With `width` and `height`, pictures of any other size are refused. With `world_from_camera`, a
    rigid 4 x 4 transform in metres, results come in the world frame.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    width: int | None = None
    height: int | None = None
    world_from_camera: Array | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        size = () if self.width is None and self.height is None else ("width", "height")
        for name in ("fx", "fy", "cx", "cy", *size):
            value = getattr(self, name)
            is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
            if not is_number or not abs(value) < 1e9:
                raise InputError(f"the camera's {name} must be a number of pixels, not {value!r}")
            if name not in ("cx", "cy") and value <= 0:
                raise InputError(f"the camera's {name} must be above zero, not {value}")
            object.__setattr__(self, name, int(value) if name in size else float(value))
        if self.world_from_camera is not None:
            object.__setattr__(self, "world_from_camera", _rigid(self.world_from_camera))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Camera":
        """Read Open3D's JSON, or JSON whose keys are this class's fields."""
        with about(path):
            return cls(**read_camera_fields(Path(path)))

    @classmethod
    def guess(cls, width: int, height: int, millimetres: float | None = None) -> "Camera":
        """A centred lens of this 35 mm-equivalent focal length; by default a normal one.

        A normal lens, of 43 mm, has a focal length as long as the picture's diagonal.
        """
        focal = math.hypot(width, height) * (millimetres or _FILM_DIAGONAL) / _FILM_DIAGONAL
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)

    @classmethod
    def from_matrix(cls, matrix: Float[np.ndarray, "3 3"]) -> "Camera":
        (fx, _, cx), (_, fy, cy), _ = matrix
        return cls(fx, fy, cx, cy)

    def resized(self, size: tuple[int, int], new_size: tuple[int, int]) -> "Camera":
        """The camera of this one's pictures once resized; sizes are width, then height."""
        x, y = (new / old for new, old in zip(new_size, size, strict=True))
        centre = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return Camera(self.fx * x, self.fy * y, *centre, *new_size, self.world_from_camera)

    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, points: Float[Array, "*batch 3"]) -> Float[Array, "*batch 2"]:
        """Metres in the camera frame to pixels."""
        focal, principal = (constant(x, points) for x in ([self.fx, self.fy], [self.cx, self.cy]))
        return points[..., :2] / points[..., 2:] * focal + principal

    def lift(
        self, pixels_and_depth: Float[np.ndarray, "*batch 3"]
    ) -> Float[np.ndarray, "*batch 3"]:
        """The inverse of `project`, given each point's z as well."""
        return (
            (pixels_and_depth * [1, 1, 0] - [self.cx, self.cy, -1])
            / [self.fx, self.fy, 1]
            * pixels_and_depth[..., 2:]
        )

    def to_world(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        """From the camera frame to the frame of the results, which without a world is the same."""
        pose = self.world_from_camera
        return points.copy() if pose is None else points @ pose[:3, :3].T + pose[:3, 3]

    def from_world(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        pose = self.world_from_camera
        return points.copy() if pose is None else (points - pose[:3, 3]) @ pose[:3, :3]

    def check_picture(self, height: int, width: int) -> None:
        """Refuse a picture that this camera cannot have taken."""
        remedy = "use the intrinsics of this stream at this resolution"
        if self.width is not None and (self.width, self.height) != (width, height):
            raise InputError(
                f"the picture is {width} x {height}, but the camera is for a picture size of "
                f"{self.width} x {self.height}; {remedy}"
            )
        # Resizing a picture displaces the principal point the same way along both axes.
        low, high = sorted([self.cx / width, self.cy / height])
        if self.width is None and (low < 0 or high > 0.95 or high < 0.34 or low > 0.74):
            raise InputError(
                f"the picture is {width} x {height}, but the camera's centre ({self.cx:g}, "
                f"{self.cy:g}) suggests another picture size; {remedy}, or give the camera a "
                "width and height if the picture was cropped"
            )
        view = 2 * math.degrees(math.atan(max(width / self.fx, height / self.fy) / 2))
        if view > _WIDEST_VIEW_DEGREES:
            raise InputError(
                f"focal lengths of {self.fx:g} and {self.fy:g} make the view {view:.0f} degrees "
                f"wide, over the limit of {_WIDEST_VIEW_DEGREES}; give them in pixels"
            )


def _rigid(values: object) -> np.ndarray:
    complaint = "world_from_camera must be a 4 x 4 rotation and translation, last row 0 0 0 1"
    try:
        matrix = np.array(values, dtype=float).reshape(4, 4)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(complaint) from error
    rotation = matrix[:3, :3]
    bounded = (abs(matrix) < 1e9).all() and np.allclose(matrix[3], [0, 0, 0, 1])
    orthogonal = bounded and np.allclose(rotation @ rotation.T, np.eye(3), atol=5e-3)
    if not orthogonal or np.linalg.det(rotation) < 0:
        raise InputError(complaint)
    return matrix
