"""What a bag records about its cameras: their lenses, the offset between them, the depth's unit."""

import re
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError, decoding, error_context
from topohand.geometry import rotation_from_quaternion
from topohand.io.ros_messages import camera_from
from topohand.io.sources.rosbag.reader import Bag
from topohand.io.sources.rosbag.topics import ALIGNED

_MOST_TRANSFORMS = 500
"""Messages. What is fixed has been said by then."""


def recorded_camera(
    bag: Bag, color: str | None, depth: str | None, given: Camera | None
) -> Camera | None:
    """The colour's, with the depth's as its `depth_camera` if the two are not registered."""
    (camera, color_frame), (sensor, depth_frame) = (_described(bag, x) for x in (color, depth))
    if not (color and depth and sensor) or ALIGNED.search(depth):
        return camera or sensor
    if not (camera := camera or given):
        raise InputError(f"has no camera_info for {color}; add --camera, or --color-topic none")
    offset = _realsense_offset(bag, color, depth)
    if offset is None and color_frame and depth_frame:
        offset = _offset(bag, color_frame, depth_frame)
    if _look_alike(camera, sensor) and (
        offset is None or np.allclose(offset, np.eye(4), atol=1e-4)
    ):
        return camera
    if offset is None:
        raise InputError(
            f"{depth} is not registered to {color}, and no transform joins the two; give a camera "
            "file with a depth_camera, or use --color-topic none"
        )
    return replace(camera, depth_camera=sensor, color_from_depth=offset)


def recorded_depth_scale(bag: Bag, depth: str) -> float | None:
    """Only RealSense's own recorder says, among the options of the depth's sensor."""
    for topic in bag.topics("Float32", "String"):
        found = re.fullmatch(r"(.*/)option/Depth[ _]Units/value", topic)
        if found and depth.startswith(found[1]):
            with error_context(topic), decoding("metres per unit"):
                scale = round(float(bag.first(topic).data), 9)
            return scale if 0 < scale <= 1 else None
    return None


def _described(bag: Bag, images: str | None) -> tuple[Camera | None, str]:
    """A topic's camera, from the camera_info nearest to it in name, and that camera's frame."""
    homes = {
        re.sub(r"(info/)?[^/]*$", "", topic, count=1): topic for topic in bag.topics("CameraInfo")
    }
    around = [home for home in homes if images and f"{images}/".startswith(home)]
    if images and not around and len(homes) == 1:
        others = bag.topics("Image", "CompressedImage")
        is_taken = any(other.startswith(tuple(homes)) for other in others)
        around = [] if is_taken and not ALIGNED.search(images) else list(homes)
    if not images or not around or not (info := bag.first(topic := homes[max(around, key=len)])):
        return None, ""
    with error_context(topic):
        is_rectified = bool(re.search(r"(?<![a-z])rect", images))
        return camera_from(info, is_rectified), info.header.frame_id.lstrip("/") or topic


def _look_alike(camera: Camera, sensor: Camera) -> bool:
    """Whether they differ in nothing but resolution."""
    if camera.width and camera.height and sensor.width and sensor.height:
        sensor = sensor.resized((sensor.width, sensor.height), (camera.width, camera.height))
    return np.allclose(camera.matrix(), sensor.matrix(), atol=1) and camera.lens == sensor.lens


def _realsense_offset(bag: Bag, color: str, depth: str) -> np.ndarray | None:
    """Its recorder gives each stream the transform to it from a common frame."""
    poses = {
        topic.rpartition("tf/")[0]: _matrix(bag.first(topic))
        for topic in bag.topics("Transform")
        if "/tf/" in topic
    }
    found = [pose for x in (color, depth) for home, pose in poses.items() if x.startswith(home)]
    return found[0] @ np.linalg.inv(found[1]) if len(found) == 2 else None


def _offset(bag: Bag, color_frame: str, depth_frame: str) -> np.ndarray | None:
    parents = {
        link.child_frame_id.lstrip("/"): (link.header.frame_id.lstrip("/"), link.transform)
        for topic in bag.topics("TFMessage")
        for _, message in islice(bag.messages(topic), _MOST_TRANSFORMS)
        for link in message.transforms
    }

    def from_root(frame: str) -> tuple[str, np.ndarray]:
        pose, unvisited = np.eye(4), dict(parents)
        while frame in unvisited:
            frame, transform = unvisited.pop(frame)
            pose = _matrix(transform) @ pose
        return frame, pose

    (root, color), (depth_root, depth) = from_root(color_frame), from_root(depth_frame)
    return np.linalg.inv(color) @ depth if root == depth_root else None


def _matrix(transform: Any) -> np.ndarray:
    turn, shift = transform.rotation, transform.translation
    pose = np.eye(4)
    pose[:3, :3] = rotation_from_quaternion(np.array([turn.x, turn.y, turn.z, turn.w]))
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose
