"""A bag's colour and depth as frames, paired by time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError, error_context
from topohand.io.clock import runs
from topohand.io.ros_messages import eight_bit, encoding_of, picture_from, video_codec
from topohand.io.sources.rosbag.cameras import RecordedCameras
from topohand.io.sources.rosbag.choice import choose_views, image_names
from topohand.io.sources.rosbag.reader import Bag, open_bag, stamp_of
from topohand.io.sources.rosbag.realsense import depth_scales
from topohand.io.sources.stream import RawFrame, RawFrames, Stream
from topohand.io.sources.time_sync import paired_by_time

_ANOTHER_CLOCK = 1.0
"""Seconds. Streams whose stamps lag the recorder's by amounts this far apart share no clock."""


@dataclass(frozen=True)
class _Shot:
    topic: str
    recorded: float
    message: Any
    decoded: np.ndarray | None = None
    """Only a video's must be decoded before it is known to be needed."""

    def image(self, axes: int) -> np.ndarray:
        with error_context(self.topic):
            image = picture_from(self.message) if self.decoded is None else self.decoded
            if axes == 3 and encoding_of(self.message) == "mono16":
                return image if image.ndim == 3 else eight_bit(image)[..., None].repeat(3, 2)
            if image.ndim != axes:
                kinds = ("8-bit images", "depth") if axes == 2 else ("depth", "colour")
                raise InputError(
                    "holds {}, where {} is expected; choose another topic".format(*kinds)
                )
        return image


def bag_stream(
    path: Path, color_topic: str | None, depth_topic: str | None, world_frame: str | None
) -> Stream:
    passed_over: list[str] = []

    def raw_frames(given: Camera | None) -> RawFrames:
        with error_context(path), open_bag(path) as bag:
            views = choose_views(bag, color_topic, depth_topic, given)
            color, depth = (view.topic.name if view else None for view in views)
            passed_over[:] = [name for name in image_names(bag) if name not in (color, depth)]
            cameras = RecordedCameras(bag, *views, given)
            scale_of = depth_scales(bag, depth or "")
            for time, rgb, distances in _paired(bag, color, depth):
                shot = rgb or distances
                assert shot
                moment = time, shot.recorded
                scale = scale_of(distances.recorded, distances.message) if distances else None
                pose = cameras.world_from_camera(world_frame, *moment) if world_frame else None
                yield RawFrame(
                    path,
                    rgb.image(axes=3) if rgb else None,
                    distances.image(axes=2) if distances else None,
                    time,
                    cameras.camera(*moment),
                    depth_scale=scale,
                    lacks_color=bool(color) and rgb is None,
                    world_from_camera=pose,
                )
            if bag.is_cut:
                raise InputError("truncated or damaged; copy it again, or run `mcap recover`")

    places = [path, *(path.iterdir() if path.is_dir() else [])]
    return Stream(raw_frames, places, passed_over=passed_over)


def _paired(
    bag: Bag, color: str | None, depth: str | None
) -> Iterator[tuple[float, _Shot | None, _Shot | None]]:
    """On the colour's clock."""
    color_lag, depth_lag = (_lag(bag, topic) if topic else None for topic in (color, depth))
    apart = (depth_lag or 0.0) - (color_lag or 0.0) if color else 0.0
    colors = _timed(bag, color, color_lag is not None, 0.0)
    depths = _timed(bag, depth, depth_lag is not None, apart * (abs(apart) > _ANOTHER_CLOCK))
    for color_run, depth_run in zip_longest(runs(colors), runs(depths), fillvalue=()):
        yield from paired_by_time(color_run, depth_run)


def _lag(bag: Bag, topic: str) -> float | None:
    """From an image's stamp to its recording; None if its sender leaves the stamps empty."""
    stamps = [(recorded, stamp_of(x)) for recorded, x in islice(bag.messages(topic), 2)]
    return next((recorded - stamp for recorded, stamp in stamps if stamp), None)


def _timed(
    bag: Bag, topic: str | None, is_stamped: bool, shift: float
) -> Iterator[tuple[float, _Shot]]:
    if topic is None:
        return
    shots = (
        ((stamp_of(message) if is_stamped else recorded) + shift, _Shot(topic, recorded, message))
        for recorded, message in bag.messages(topic)
    )
    if codec := video_codec(bag.first(topic)):
        from topohand.io.video import decoded_packets

        packets = ((time, bytes(shot.message.data), shot) for time, shot in shots)
        with error_context(topic):
            for time, image, shot in decoded_packets(packets, codec):
                yield time, replace(shot, decoded=image)
    else:
        yield from shots
