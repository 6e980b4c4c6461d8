"""A bag's colour and depth as frames, paired by time."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError, error_context
from topohand.io.ros_messages import picture_from
from topohand.io.sources.rosbag.cameras import recorded_camera, recorded_depth_scale
from topohand.io.sources.rosbag.reader import Bag, open_bag
from topohand.io.sources.rosbag.topics import choose_topics
from topohand.io.sources.stream import RawFrame, RawFrames, Stream
from topohand.io.sources.time_sync import paired_by_time

_ANOTHER_CLOCK = 1.0
"""Seconds. Streams whose stamps lag the recorder's by amounts this far apart share no clock."""
_ERA = 2.0**32
"""Seconds that are added each time a clock is set back, to keep the streams in order."""


def bag_stream(path: Path, color_topic: str | None, depth_topic: str | None) -> Stream:
    def raw_frames(given: Camera | None) -> RawFrames:
        with error_context(path), open_bag(path) as bag:
            color, depth = choose_topics(bag, color_topic, depth_topic)
            is_complete = given and (given.depth_camera or not (color and depth))
            camera = None if is_complete else recorded_camera(bag, color, depth, given)
            scale = recorded_depth_scale(bag, depth) if depth else None
            for time, rgb, distances in paired_by_time(*_streams(bag, color, depth)):
                yield RawFrame(
                    path,
                    _image(rgb, color, axes=3),
                    _image(distances, depth, axes=2),
                    time % _ERA if time > 0 else time,
                    camera,
                    depth_scale=scale,
                    lacks_color=bool(color) and rgb is None,
                )

    return Stream(raw_frames, [path, *(path.iterdir() if path.is_dir() else [])])


def _streams(bag: Bag, color: str | None, depth: str | None) -> list[Iterator[tuple[float, Any]]]:
    """Both on the colour's clock."""
    color_lag, depth_lag = (_lag(bag, topic) if topic else None for topic in (color, depth))
    apart = (depth_lag or 0.0) - (color_lag or 0.0) if color else 0.0
    return [
        _timed(bag, color, color_lag is not None, 0.0),
        _timed(bag, depth, depth_lag is not None, apart if abs(apart) > _ANOTHER_CLOCK else 0.0),
    ]


def _lag(bag: Bag, topic: str) -> float | None:
    """From an image's stamp to its recording; None if its sender leaves the stamps empty."""
    stamps = [(recorded, _stamp(x)) for recorded, x in islice(bag.messages(topic), 2)]
    return next((recorded - stamp for recorded, stamp in stamps if stamp), None)


def _timed(
    bag: Bag, topic: str | None, is_stamped: bool, shift: float
) -> Iterator[tuple[float, Any]]:
    last = -math.inf
    for recorded, message in bag.messages(topic) if topic else ():
        time = _stamp(message) if is_stamped else recorded
        shift, last = shift + _ERA * (time < last - _ANOTHER_CLOCK), time
        yield time + shift, message


def _stamp(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def _image(message: Any, topic: str | None, axes: int) -> np.ndarray | None:
    if message is None:
        return None
    with error_context(topic):
        if (image := picture_from(message)).ndim != axes:
            kinds = ("8-bit images", "depth") if axes == 2 else ("depth", "colour")
            raise InputError("holds {}, where {} is expected; choose another topic".format(*kinds))
    return image
