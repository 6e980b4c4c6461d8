"""Each image topic's lens and place, from the camera_info that belongs to it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import error_context
from topohand.io.ros_messages import camera_from, matrix_of
from topohand.io.sources.rosbag.reader import REALSENSE_TOPIC, Bag, frame_of, stamp_of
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
    info_topic: str | None = None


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
    return View(topic, camera, frame, _view_from_frame(info, topic.is_rectified), name)


def views_over_time(bag: Bag, view: View | None) -> Callable[[float], View | None]:
    """For each frame's time in turn. A region of interest may move about the sensor."""
    first = bag.first(view.info_topic) if view and view.info_topic else None
    # Following a topic costs another pass through the file, which a whole image is spared.
    if not (view and view.info_topic and first and _is_partial(first)):
        return lambda _: view
    topic, name, messages = view.topic, view.info_topic, bag.messages(view.info_topic)
    ahead, region, current = next(messages, None), first.roi, view

    def at(time: float) -> View:
        nonlocal ahead, region, current
        while ahead and (stamp_of(info := ahead[1]) or ahead[0]) <= time:
            if info.roi != region:
                with error_context(name):
                    camera = camera_from(info, topic.is_rectified, topic.size)
                region, current = info.roi, replace(current, camera=camera)
            ahead = next(messages, None)
        return current

    return at


def _is_partial(info: Any) -> bool:
    whole = (0, 0), (info.width, info.height)
    return hasattr(info, "roi") and (info.roi.width, info.roi.height) not in whole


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
