"""What RealSense's own recorder keeps: as ROS 1 messages in a .bag, and as text in a .db3."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import decoding, error_context
from topohand.io.ros_messages import camera_from, pose_from
from topohand.io.sources.rosbag.reader import REALSENSE_TOPIC, Bag
from topohand.io.trajectory import pose_matrix

_TEXT = "std_msgs/String"


def recorded_lens(bag: Bag, home: str) -> Camera | None:
    if f"{home}camera_info" in bag.topics(_TEXT):
        fields = _fields(bag.first(f"{home}camera_info"))
        return Camera.from_dict(fields | {"coeffs": fields.get("coeffs", "0").split(",")})
    infos = (bag.first(x) for x in bag.topics("sensor_msgs/CameraInfo") if x.startswith(home))
    return next(map(camera_from, filter(None, infos)), None)


def recorded_pose(bag: Bag, home: str) -> tuple[str, np.ndarray] | None:
    """A frame that the device's streams share, and the transform from it to this one."""
    for topic in bag.topics("geometry_msgs/Transform", _TEXT):
        if topic.startswith(f"{home}tf/") and (message := bag.first(topic)):
            frame = topic.removeprefix(f"{home}tf/")
            if not hasattr(message, "data"):
                return frame, pose_matrix(pose_from(message))
            with decoding(f"a rotation and a translation on {topic}"):
                fields, pose = _fields(message), np.eye(4)
                columns = f"{fields['rotation']},{fields['translation']}".split(",")
                pose[:3] = np.array(columns, float).reshape(4, 3).T
            return frame, pose
    return None


def depth_scales(bag: Bag, depth: str) -> Callable[[float, Any], float | None]:
    """Gives metres per unit for each depth image in turn, and the time of its recording.

    As in the SDK, a frame's own unit comes before the sensor's option, which is read at the start.
    """
    if not (home := REALSENSE_TOPIC.match(depth)):
        return lambda *_: None
    option, notes_topic = _option(bag, depth), f"{home[0]}image/metadata"
    notes = bag.messages(notes_topic) if notes_topic in bag.topics(_TEXT) else iter(())
    note = next(notes, None)

    def scale(recorded: float, image: Any) -> float | None:
        nonlocal note
        while note and note[0] < recorded:
            note = next(notes, None)
        noted = _fields(note[1]) if note and note[0] == recorded else {}
        return _unit(getattr(image, "depth_units", noted.get("depth_units", 0))) or option

    return scale


def _option(bag: Bag, depth: str) -> float | None:
    sensor = "/".join(depth.split("/")[:3])
    for topic in bag.topics("std_msgs/Float32", _TEXT):
        if topic.replace(" ", "_") == f"{sensor}/option/Depth_Units/value":
            with error_context(topic), decoding("metres per unit"):
                return _unit(float(bag.first(topic).data))
    return None


def _unit(value: str | float) -> float | None:
    with suppress(ValueError):
        return scale if 0 < (scale := round(float(value), 9)) <= 1 else None
    return None


def _fields(message: Any) -> dict[str, Any]:
    """From name=value;name=value."""
    return dict(part.partition("=")[::2] for part in message.data.split(";"))
