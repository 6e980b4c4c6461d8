"""ROS 1 bags, ROS 2 bags and MCAP files, as topics of decoded messages."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from topohand.errors import InputError, decoding, needs_extra

with needs_extra("ros"):
    from mcap.reader import NonSeekingReader, SeekingReader
    from rosbags import rosbag1, rosbag2
    from rosbags.serde import SerdeError
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore
    from rosbags.typesys.store import Typestore

_TRANSFORMS = "tf2_msgs/msg/TFMessage"
_EXPECTED = "a ROS bag or an MCAP file; `rosbag reindex` or `mcap recover` may mend it"


@dataclass(frozen=True)
class Bag:
    types: dict[str, str]
    """Of each topic, spelt as in ROS 2."""
    _raw: Callable[[str], Iterator[tuple[int, bytes, bool]]]
    """A topic's messages: nanoseconds, bytes, and whether those are ROS 1's."""

    def topics(self, *types: str) -> list[str]:
        return [topic for topic, name in self.types.items() if name.rpartition("/")[2] in types]

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """With the second at which each was recorded."""
        with decoding(_EXPECTED):
            for nanoseconds, data, is_ros1 in self._raw(topic):
                yield nanoseconds / 1e9, _decode(data, self.types[topic], is_ros1)

    def first(self, topic: str) -> Any:
        return next((message for _, message in self.messages(topic)), None)


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    suffix = "" if path.is_dir() else path.suffix.lower()
    with ExitStack() as opened:
        with decoding(_EXPECTED):
            if suffix == ".mcap":
                bag = _mcap(path)
            else:
                reader = rosbag1.Reader(path) if suffix == ".bag" else rosbag2.Reader(path)
                opened.enter_context(reader)
                bag = _rosbag(reader)
        yield bag


def _rosbag(reader: rosbag1.Reader | rosbag2.Reader) -> Bag:
    def raw(topic: str) -> Iterator[tuple[int, bytes, bool]]:
        wanted = [connection for connection in reader.connections if connection.topic == topic]
        for _, nanoseconds, data in reader.messages(wanted):
            yield nanoseconds, data, isinstance(reader, rosbag1.Reader)

    return Bag({x.topic: x.msgtype for x in reader.connections if x.msgcount}, raw)


def _mcap(path: Path) -> Bag:
    """A file that was cut short has no index, but can still be read from its start."""
    summary, types = None, {}
    with path.open("rb") as file:
        reader = SeekingReader(file)
        with suppress(Exception):
            summary = reader.get_summary()
        if is_indexed := bool(summary and summary.chunk_indexes and summary.channels):
            assert summary
            for channel in summary.channels.values():
                if schema := summary.schemas.get(channel.schema_id):
                    types[channel.topic] = schema.name
        else:
            file.seek(0)
            # The cut is met again, and reported, once the frames before it have been read.
            with suppress(Exception):
                for schema, channel, _ in NonSeekingReader(file).iter_messages(
                    log_time_order=False
                ):
                    types[channel.topic] = schema.name if schema else ""
            if not types:
                raise InputError("truncated before its first message; copy it again")

    def raw(topic: str) -> Iterator[tuple[int, bytes, bool]]:
        with path.open("rb") as file:
            # Either reader would hold the whole file in memory if asked for the other's order.
            reader = SeekingReader(file, True) if is_indexed else NonSeekingReader(file, True)
            for _, channel, message in reader.iter_messages([topic], log_time_order=is_indexed):
                yield message.log_time, message.data, channel.message_encoding == "ros1"

    return Bag({topic: re.sub(r"/(msg/)?", "/msg/", x, count=1) for topic, x in types.items()}, raw)


def _decode(data: bytes, name: str, is_ros1: bool) -> Any:
    if not is_ros1:
        return _ros2_types().deserialize_cdr(data, name)
    try:
        return _ros1_types().deserialize_ros1(data, name)
    except SerdeError:
        # RealSense's recorder adds a float to each image, without declaring it.
        return _ros1_types().deserialize_ros1(memoryview(data)[:-4], name)


@cache
def _ros1_types() -> Typestore:
    types = get_typestore(Stores.ROS1_NOETIC)
    types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", _TRANSFORMS))
    return types


@cache
def _ros2_types() -> Typestore:
    return get_typestore(Stores.LATEST)
