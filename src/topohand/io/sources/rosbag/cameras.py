"""Where a bag's colour and depth stand, to each other and in the world.

Frame ids, tf and the projection matrices decide. A topic's name counts where they are silent.
"""

from dataclasses import replace

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.io.sources.names import words_of
from topohand.io.sources.rosbag.reader import Bag
from topohand.io.sources.rosbag.transforms import Transforms
from topohand.io.sources.rosbag.views import View, views_over_time

_REMEDY = "give a camera file with a depth_camera, or use --depth-topic none"


class RecordedCameras:
    """Each frame is named by its stamp, and by the time of its recording."""

    def __init__(
        self, bag: Bag, color: View | None, depth: View | None, given: Camera | None
    ) -> None:
        self._main, self._transforms, self._given = color or depth, Transforms(bag), given
        self._views = views_over_time(bag, color), views_over_time(bag, depth)
        self._last: tuple[tuple, np.ndarray | None, Camera | None] | None = None

    def camera(self, time: float, recorded: float) -> Camera | None:
        """The colour's, with the depth's as its `depth_camera` if the two are not registered."""
        color, depth = (view_at(time) for view_at in self._views)
        if not (color and depth) or (self._given and self._given.depth_camera):
            return next(view.camera for view in (color, depth) if view)
        lenses = color.camera, depth.camera
        offset = self._color_from_depth(color, depth, time, recorded)
        if not (self._last and self._last[0] == lenses and _is_same(offset, self._last[1])):
            self._last = lenses, offset, _joined(color, depth, offset, self._given)
        return self._last[2]

    def world_from_camera(self, world: str, time: float, recorded: float) -> np.ndarray:
        view = self._main
        assert view
        if not view.frame:
            raise InputError(f"{view.topic.name} names no tf frame; use --trajectory instead")
        pose = self._transforms.between(world.lstrip("/"), view.frame, time, recorded, strict=True)
        if pose is None:
            frames = ", ".join(self._transforms.frames[:40]) or "none"
            raise InputError(
                f"no transform joins {view.frame} to {world} at {time:.3f} s; give --world-frame "
                f"one that it is joined to. The bag's frames are: {frames}"
            )
        # A right camera with a frame of its own still states its shift from the left one.
        has_own_frame = "right" in words_of(view.frame)
        return pose if has_own_frame else pose @ np.linalg.inv(view.view_from_frame)

    def _color_from_depth(
        self, color: View, depth: View, time: float, recorded: float
    ) -> np.ndarray | None:
        stated = color.view_from_frame @ np.linalg.inv(depth.view_from_frame)
        if color.frame and color.frame == depth.frame:
            return stated if color.camera and depth.camera else np.eye(4)
        if color.frame and depth.frame:
            offset = self._transforms.between(color.frame, depth.frame, time, recorded, False)
            if offset is not None:
                return offset
        return stated if depth.camera and abs(stated[:3, 3]).max() > 1e-4 else None


def _joined(
    color: View, depth: View, offset: np.ndarray | None, given: Camera | None
) -> Camera | None:
    """`offset` is None if the recording does not state one."""
    camera, sensor, name = color.camera, depth.camera, depth.topic.name
    is_apart = bool(color.frame and depth.frame) and color.frame != depth.frame
    if offset is None and (depth.topic.is_named_aligned if sensor else not is_apart):
        offset = np.eye(4)
    is_in_place = _is_same(offset, np.eye(4))
    if is_in_place and (sensor is None or _is_stale(sensor, depth, color)):
        return camera or sensor
    if sensor is None:
        raise InputError(
            f"{name} is in the frame {depth.frame} and the colour in {color.frame}, but it has no "
            f"{depth.topic.stem}/camera_info; record that too, {_REMEDY}"
        )
    if camera is None and is_in_place and (depth.topic.is_named_aligned or not given):
        return sensor
    if not (camera := camera or given):
        raise InputError(
            f"has no camera_info for {color.topic.name}; add --camera, or --color-topic none"
        )
    if camera.width is None and color.topic.size:
        camera = replace(camera, width=color.topic.size[0], height=color.topic.size[1])
    if (offset is None or is_in_place) and _look_alike(camera, sensor):
        return camera
    if offset is None:
        raise InputError(
            f"{name} is not registered to {color.topic.name}, and no transform joins the two; "
            f"{_REMEDY}"
        )
    return replace(camera, depth_camera=sensor, color_from_depth=offset)


def _is_stale(sensor: Camera, depth: View, color: View) -> bool:
    """Some drivers leave the sensor's own camera_info beside depth that they have registered."""
    is_registered = depth.topic.is_named_aligned or depth.topic.size == color.topic.size
    return is_registered and depth.topic.size != (sensor.width, sensor.height)


def _is_same(this: np.ndarray | None, that: np.ndarray | None) -> bool:
    return this is that if this is None or that is None else abs(this - that).max() < 1e-4


def _look_alike(camera: Camera, sensor: Camera) -> bool:
    """Whether they differ in nothing but resolution."""
    if camera.width and camera.height and sensor.width and sensor.height:
        sensor = sensor.resized((sensor.width, sensor.height), (camera.width, camera.height))
    return np.allclose(camera.matrix(), sensor.matrix(), atol=1) and camera.lens == sensor.lens
