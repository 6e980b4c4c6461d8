"""ROS 1 bags, ROS 2 bags and MCAP files, as topics of decoded messages."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from topohand.errors import InputError, decoding, needs_extra

with needs_extra("ros"):
    import zstandard
    from mcap.reader import NonSeekingReader, SeekingReader
    from rosbags import rosbag1, rosbag2
    from rosbags.serde import SerdeError
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore
    from rosbags.typesys.store import Typestore

REALSENSE_TOPIC = re.compile(r"/device_\d+/sensor_\d+/\w+/")
"""The home of one stream in a recording by RealSense's SDK."""
_REALSENSE_IMAGE = "realsense_msgs/msg/Image"
_STAMPED = "time timestamp; string frame_id"
_SIZE = "uint32 width; uint32 height"
_TRANSFORMS = "geometry_msgs/TransformStamped[] transforms"
_DEFINITIONS = {
    "foxglove_msgs/msg/CompressedImage": f"{_STAMPED}; uint8[] data; string format",
    "foxglove_msgs/msg/CompressedVideo": f"{_STAMPED}; uint8[] data; string format",
    "foxglove_msgs/msg/RawImage": f"{_STAMPED}; {_SIZE}; string encoding; uint32 step; "
    "uint8[] data",
    "foxglove_msgs/msg/CameraCalibration": f"{_STAMPED}; {_SIZE}; string distortion_model; "
    "float64[] d; float64[9] k; float64[9] r; float64[12] p",
    "tf/msg/tfMessage": _TRANSFORMS,
    "tf2_msgs/msg/TFMessage": _TRANSFORMS,
    _REALSENSE_IMAGE: "std_msgs/Header header; uint32 height; uint32 width; string encoding; "
    "uint8 is_bigendian; uint32 step; uint8[] data; float32 depth_units",
}
"""Of the types that rosbags may not know. Many bags do not hold their own."""
_LARGEST_MESSAGE = 2**30
_EXPECTED = "a ROS bag or an MCAP file; `rosbag reindex` or `mcap recover` may mend it"


@dataclass(frozen=True)
class Bag:
    types: dict[str, str]
    """Of each topic, spelt as in ROS 2 if it is ROS's."""
    _raw: Callable[[str], Iterator[tuple[int, bytes, bool]]]
    """A topic's messages: nanoseconds, bytes, and whether those are ROS 1's."""
    is_cut: bool = False
    """Its topics then end at the cut, without complaint."""
    _firsts: dict[str, Any] = field(default_factory=dict)

    def topics(self, *types: str) -> list[str]:
        return [topic for topic, name in self.types.items() if name.replace("/msg", "") in types]

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """With the second at which each was recorded."""
        with decoding(_EXPECTED):
            for nanoseconds, data, is_ros1 in self._raw(topic):
                decode = _decode_ros1 if is_ros1 else _decode_ros2
                yield nanoseconds / 1e9, decode(data, self.types[topic], topic)

    def first(self, topic: str) -> Any:
        if topic not in self._firsts:
            self._firsts[topic] = next((message for _, message in self.messages(topic)), None)
        return self._firsts[topic]


def stamp_of(message: Any) -> float:
    stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
    return stamp.sec + stamp.nanosec / 1e9


def frame_of(message: Any) -> str:
    return getattr(message, "header", message).frame_id.lstrip("/")


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    suffix = "" if path.is_dir() else path.suffix.lower()
    with ExitStack() as opened:
        with decoding(_EXPECTED):
            if suffix == ".mcap":
                bag = _mcap(path)
            else:
                is_ros1 = suffix == ".bag"
                reader = rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(_QuotedPath(path))
                opened.enter_context(reader)
                bag = _rosbag(reader)
        yield bag


class _QuotedPath(type(Path())):  # type: ignore[misc]
    """rosbags formats a path into SQLite's URI, where #, ? and % would have a meaning."""

    def __format__(self, _: str) -> str:
        return quote(self.as_posix(), "/:", errors="surrogateescape")


def _rosbag(reader: rosbag1.Reader | rosbag2.Reader) -> Bag:
    def raw(topic: str) -> Iterator[tuple[int, bytes, bool]]:
        wanted = [connection for connection in reader.connections if connection.topic == topic]
        for _, nanoseconds, data in reader.messages(wanted):
            yield nanoseconds, data, isinstance(reader, rosbag1.Reader)

    return Bag({x.topic: x.msgtype for x in reader.connections if x.msgcount}, raw)


def _mcap(path: Path) -> Bag:
    """A file that was cut short has no index, but can still be read from its start."""
    summary, types, is_cut = None, {}, False
    with path.open("rb") as file:
        reader = SeekingReader(file)
        with suppress(Exception):
            summary = reader.get_summary()
        if is_indexed := bool(summary and summary.chunk_indexes and summary.channels):
            assert summary
            for channel in summary.channels.values():
                types[channel.topic] = _type_name(summary.schemas.get(channel.schema_id), channel)
        else:
            file.seek(0)
            try:
                for schema, channel, _ in NonSeekingReader(file, True).iter_messages(
                    log_time_order=False
                ):
                    types[channel.topic] = _type_name(schema, channel)
            except Exception:
                is_cut = True
            if not types:
                raise InputError("truncated before its first message; copy it again")

    def raw(topic: str) -> Iterator[tuple[int, bytes, bool]]:
        with path.open("rb") as file, suppress(Exception) if is_cut else nullcontext():
            # Either reader would hold the whole file in memory if asked for the other's order.
            reader = SeekingReader(file, True) if is_indexed else NonSeekingReader(file, True)
            for _, channel, message in reader.iter_messages([topic], log_time_order=is_indexed):
                yield message.log_time, message.data, channel.message_encoding == "ros1"

    return Bag(types, raw, is_cut)


def _type_name(schema: Any, channel: Any) -> str:
    name = schema.name if schema else ""
    is_ros = channel.message_encoding in ("ros1", "cdr")
    return (
        re.sub(r"/(msg/)?", "/msg/", name, count=1)
        if is_ros
        else f"{channel.message_encoding} {name}"
    )


def _decode_ros1(data: bytes, name: str, topic: str) -> Any:
    if name == "sensor_msgs/msg/Image" and REALSENSE_TOPIC.match(topic):
        # Later versions of the SDK add the depth's unit to each image, without declaring it.
        with suppress(SerdeError):
            return _types(Stores.ROS1_NOETIC).deserialize_ros1(data, _REALSENSE_IMAGE)
    return _types(Stores.ROS1_NOETIC).deserialize_ros1(data, name)


def _decode_ros2(data: bytes, name: str, _: str) -> Any:
    # Only a bag's metadata.yaml says that its messages are compressed, and RealSense writes none.
    if data[:4] == zstandard.FRAME_HEADER:
        if zstandard.frame_content_size(data) > _LARGEST_MESSAGE:
            raise InputError("has a message of over 1 GB; record smaller images")
        data = zstandard.decompress(data, _LARGEST_MESSAGE)
    return _types(Stores.LATEST).deserialize_cdr(data, name)


@cache
def _types(version: Stores) -> Typestore:
    types = get_typestore(version)
    for name, fields in _DEFINITIONS.items():
        if name not in types.types:
            types.register(get_types_from_msg(fields.replace("; ", "\n"), name))
    return types
