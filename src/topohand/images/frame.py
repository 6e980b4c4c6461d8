"""What a camera saw at one moment: colour, depth, or both from one viewpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from topohand.arrays import Array
from topohand.camera import Camera
from topohand.errors import InputError
from topohand.images.color import ColorImage, rgb_array
from topohand.images.depth import DepthImage, depth_array
from topohand.images.registration import registered


@dataclass(frozen=True)
class Frame:
    color: ColorImage | None
    depth: DepthImage | None
    camera: Camera
    """The caller's, or a guess. An image of another size has its own, resized from this one."""
    unregistered_depth: DepthImage | None = None
    """What `depth` was made from, if its sensor is beside the colour camera."""

    @property
    def views(self) -> Mapping[str, "Frame"]:
        """By camera name. Only a rig has several, and only a rig's have names."""
        return {"": self}

    @property
    def image(self) -> ColorImage | DepthImage | None:
        """The colour, or else the depth."""
        return self.color or self.depth

    def shows(self, point_world: Array) -> bool:
        if not (image := self.image):
            return False
        point = image.camera.from_world(point_world)
        (x, y), (width, height) = image.camera.project(point), _size(image.values)
        return bool(0 <= x < width and 0 <= y < height and (point[2] > 0 or image.camera.fisheye))

    @property
    def nbytes(self) -> int:
        images = self.color, self.depth, self.unregistered_depth
        return sum(image.values.nbytes for image in images if image)

    @property
    def sensor_depth(self) -> DepthImage | None:
        return self.unregistered_depth or self.depth

    def with_depth_scale(self, scale: float) -> "Frame":
        """With the sensor's values read as `scale` metres per unit."""
        if not (given := self.sensor_depth) or given.scale == scale:
            return self
        given = replace(given, scale=scale)
        if self.unregistered_depth:
            return replace(self, depth=registered(given, self.camera), unregistered_depth=given)
        return replace(self, depth=given)

    def with_camera(self, **fields: Any) -> "Frame":
        """With these fields of each of its cameras replaced."""
        color, depth = self.color, self.depth
        return Frame(
            color and replace(color, camera=replace(color.camera, **fields)),
            depth and replace(depth, camera=replace(depth.camera, **fields)),
            replace(self.camera, **fields),
            self.unregistered_depth,
        )

    @classmethod
    def checked(
        cls,
        color: Array | None,
        depth: Array | None,
        camera: Camera | None,
        depth_scale: float | None = None,
    ) -> "Frame":
        """Wrap a user's arrays, or say what is wrong with them."""
        if depth is None:
            if color is None:
                raise InputError("no image was given; pass color=..., depth=..., or both")
            rgb = rgb_array(color)
            camera = camera or Camera.guess(*_size(rgb))
            camera.check_image(*rgb.shape[:2])
            return cls(ColorImage(rgb, camera), None, camera)
        if camera is None:
            raise InputError("depth needs a camera; use HandTracker(Camera(fx, fy, cx, cy))")
        if sensor := camera.depth_camera:
            sensor = replace(sensor, depth_scale=sensor.depth_scale or camera.depth_scale)
            given = DepthImage.checked(depth, sensor, depth_scale)
            image = None if color is None else cls.checked(color, None, camera).color
            return cls(image, registered(given, camera), camera, given)
        if color is None:
            return cls(None, DepthImage.checked(depth, camera, depth_scale), camera)

        rgb, depth = rgb_array(color), depth_array(depth)
        color_camera, depth_camera = _cameras(camera, _size(rgb), _size(depth))
        depth_image = DepthImage.checked(depth, depth_camera, depth_scale)
        return cls(ColorImage(rgb, color_camera), depth_image, camera)


def _size(image: Array) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _cameras(camera: Camera, *sizes: tuple[int, int]) -> list[Camera]:
    """One for each of two images of the same view; `camera` may be that of either."""
    (width, height), (depth_width, depth_height) = sizes
    # Resizing rounds each side to a whole pixel.
    if abs(width * depth_height - height * depth_width) > max(*sizes[0], *sizes[1]):
        raise InputError(
            f"the colour is {width} x {height} and the depth {depth_width} x {depth_height}, "
            "another aspect ratio, so they cannot show the same view; align the depth to the "
            "colour, or give the camera a depth_camera"
        )
    own_width = camera.width or 2 * camera.cx
    own = min(sizes, key=lambda size: abs(own_width / size[0] - 1))
    camera.check_image(*own[::-1])
    return [camera if size == own else camera.resized(own, size) for size in sizes]
