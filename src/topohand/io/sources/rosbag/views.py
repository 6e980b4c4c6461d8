"""Each image topic's lens and place, from the camera_info that belongs to it."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import error_context
from topohand.io.ros_messages import camera_from, matrix_of
from topohand.io.sources.rosbag.reader import REALSENSE_TOPIC, Bag, frame_of
from topohand.io.sources.rosbag.realsense import recorded_lens, recorded_pose
from topohand.io.sources.rosbag.topics import ImageTopic, role_in

_INFO_TYPES = ("sensor_msgs/CameraInfo", "foxglove_msgs/CameraCalibration")


@dataclass(frozen=True)
class View:
    topic: ImageTopic
    camera: Camera | None
    frame: str
    """Empty if neither its images nor its camera_info name one."""
    view_from_frame: np.ndarray = field(default_factory=lambda: np.eye(4))
    """For cameras that share a frame, as a stereo pair's share the left one's once rectified."""


def view_of(bag: Bag, topic: ImageTopic, topics: list[ImageTopic]) -> View:
    if home := REALSENSE_TOPIC.match(topic.name):
        with error_context(topic.name):
            camera, pose = recorded_lens(bag, home[0]), recorded_pose(bag, home[0])
        if camera:
            return View(topic, camera, *pose) if pose else View(topic, camera, home[0])
    if (name := _info_topic(bag, topic, topics)) is None:
        return View(topic, None, topic.frame)
    with error_context(name):
        camera = camera_from(info := bag.first(name), topic.is_rectified, topic.size)
    frame = topic.frame or frame_of(info)
    return View(topic, camera, frame, _view_from_frame(info, topic.is_rectified))


def _info_topic(bag: Bag, topic: ImageTopic, topics: list[ImageTopic]) -> str | None:
    """The nearest in name that is not another camera's; failing that, one in the same frame."""
    infos = {name: info for name in bag.topics(*_INFO_TYPES) if (info := bag.first(name))}

    def merit(name: str) -> tuple | None:
        home, frame = re.sub(r"(info/)?[^/]*$", "", name, count=1), frame_of(infos[name])
        owners = [x for x in topics if x != topic and f"{x.name}/".startswith(home)]
        is_same = bool(frame) and frame == topic.frame
        differs = bool(frame and topic.frame) and not is_same
        if is_around := f"{topic.name}/".startswith(home):
            fits = not (differs and any(owner.frame == frame for owner in owners))
        elif topic.kind == "depth" and (is_same or (topic.is_named_aligned and not differs)):
            fits = is_same or len(infos) == 1
        else:
            fits = not owners and (is_same or len(infos) == 1)
        is_namesake = (role_in(name) == "depth") == (topic.kind == "depth")
        is_left = not matrix_of(infos[name], "p")[3]
        return (is_around and len(home), is_same, is_namesake, is_left) if fits else None

    merits = {name: found for name in infos if (found := merit(name))}
    return max(merits, key=merits.__getitem__, default=None)


def _view_from_frame(info: Any, is_rectified: bool) -> np.ndarray:
    """P's last column is the focal length times the shift. R turns raw rays into rectified."""
    pose, projection = np.eye(4), np.reshape(matrix_of(info, "p"), (3, 4))
    if projection[0, 0] and projection[1, 1]:
        pose[:2, 3] = projection[:2, 3] / projection.diagonal()[:2]
    rotation = np.reshape(matrix_of(info, "r"), (3, 3))
    # A camera that is not one of a pair may leave R empty.
    if not is_rectified and abs(rotation).max() < 2 and abs(np.linalg.det(rotation) - 1) < 0.01:
        pose[:3] = rotation.T @ pose[:3]
    return pose
