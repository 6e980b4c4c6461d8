"""A crop is a virtual camera that shares the real one's centre and looks straight at a hand.

It is rolled so that the hand points up, mirrored for a left hand, and zoomed so that a cube of
fixed size fills it. Networks see only this view, so one set of weights serves every lens, every
place in the image and both sides. Their coordinates are *crop units*: the two image axes and
the depth, each running from -1 to 1 across the cube.
"""

from dataclasses import dataclass

import numpy as np

from topohand.arrays import Array, Bool, Float, UInt8, namespace
from topohand.geometry import length, orthonormal_basis
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage

WHOLE_FRAME_ORIGIN = (0.0, 0.0, 0.55)
"""A network that sees whole frames answers in half cubes from this point of the camera frame."""


@dataclass(frozen=True)
class CropRule:
    size: int
    """Pixels along each side."""
    cube: float
    """Metres along each edge of the cube around the hand."""


@dataclass(frozen=True)
class Crop:
    rule: CropRule
    crop_from_camera: Float[Array, "*batch 3 3"]
    """Orthogonal; a reflection when the crop is mirrored."""
    distance: Float[Array, "*batch"]
    """Metres from the camera to the cube's centre."""

    @classmethod
    def look_at(
        cls,
        rule: CropRule,
        centre: Float[Array, "*batch 3"],
        heading: Float[Array, "*batch 3"],
        mirrored: Bool[Array, "*batch"],
    ) -> "Crop":
        """Look at `centre`, with the direction `heading` pointing up in the image."""
        xp = namespace(centre)
        axes = orthonormal_basis(centre, -heading)
        forward, down, left = axes[..., 0], axes[..., 1], axes[..., 2]
        right = xp.where(mirrored[..., None], left, -left)
        return cls(rule, xp.stack([right, down, forward], axis=-2), length(centre))

    @property
    def focal(self) -> Float[Array, "*batch"]:
        """In pixels. The principal point is the middle of the image."""
        return self.distance * (self.rule.size / self.rule.cube)

    def encode(self, points_cam: Float[Array, "*batch n 3"]) -> Float[Array, "*batch n 3"]:
        """Metres in the camera frame to crop units."""
        points = points_cam @ self.crop_from_camera.mT
        depth, distance = points[..., 2:], self.distance[..., None, None]
        centred = [points[..., :2] * distance / depth, depth - distance]
        return namespace(points).concat(centred, axis=-1) / (self.rule.cube / 2)

    def decode(self, coordinates: Float[Array, "*batch n 3"]) -> Float[Array, "*batch n 3"]:
        """Crop units to metres in the camera frame."""
        centred, distance = coordinates * (self.rule.cube / 2), self.distance[..., None, None]
        depth = centred[..., 2:] + distance
        points = [centred[..., :2] * depth / distance, depth]
        return namespace(depth).concat(points, axis=-1) @ self.crop_from_camera

    def encode_depth(self, depth: Float[Array, "*batch h w"]) -> Float[Array, "*batch h w"]:
        """This camera's depth image in crop units. No reading (0) counts as far away."""
        centred = (depth - self.distance[..., None, None]) / (self.rule.cube / 2)
        return namespace(depth).where(depth > 0, centred.clip(-1, 1), 1.0)

    def cut(self, image: DepthImage) -> Float[Array, "*batch size size"]:
        """What this camera sees of the real one's image, in crop units."""
        xp, size = namespace(self.distance), self.rule.size
        steps = xp.arange(size, dtype=xp.float32, device=self.distance.device) - (size - 1) / 2
        columns = xp.asarray(self.crop_from_camera.mT, dtype=xp.float32)[..., None, None, :]
        across = steps / xp.asarray(self.focal, dtype=xp.float32)[..., None, None, None]
        rays = columns[..., 0] * across + (columns[..., 1] * across.mT + columns[..., 2])
        x, y, z = (rays[..., axis, :, :] for axis in range(3))
        depth = image.sample(*image.camera.project_axes(x, y, z))
        # A ray's length along the real axis, for each metre along the crop's.
        forward = z.clip(1e-6, None)
        return xp.asarray(self.encode_depth(depth / forward), dtype=xp.float32)

    def cut_color(self, image: ColorImage) -> UInt8[np.ndarray, "size size 3"]:
        """What this one camera sees of the real one's image."""
        size, middle = self.rule.size, (self.rule.size - 1) / 2
        rays = [[1, 0, -middle], [0, 1, -middle], [0, 0, self.focal]]
        return image.view(image.camera.matrix() @ self.crop_from_camera.T @ rays, size)
