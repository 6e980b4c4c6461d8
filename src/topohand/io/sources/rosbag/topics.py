"""Picks the colour and the depth from among a bag's topics."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import eq

from topohand.errors import InputError, error_context
from topohand.io.ros_messages import picture_from
from topohand.io.sources.rosbag.reader import Bag

NO_TOPIC = "none"
_TRANSPORT = re.compile(r"/compressed(Depth)?$")
_STAGE = re.compile(r"/(image(_raw|_rect|_color|_mono)*|data)$")
_NOT_SEEN = re.compile(r"(?<![a-z])(ir|infra|confidence|disparity|mask|seg)", re.IGNORECASE)
_NAMED_DEPTH = re.compile(r"/(aligned_)?depth(_registered|_to_\w+|_\d)?/", re.IGNORECASE)
_STREAM = re.compile(
    r"/(colou?r|rgb|depth(_registered)?|(aligned_)?depth_to_\w+|sensor_\d)/.*", re.IGNORECASE
)
"""What follows the camera's name in a topic."""
ALIGNED = re.compile(r"aligned_depth_to_color|depth_to_(rgb|color)|depth_registered")


@dataclass(frozen=True)
class _Topic:
    name: str
    is_depth: bool
    fault: str | None


def _view(topic: str) -> str:
    """The same for a camera's raw, rectified and compressed images."""
    return _STAGE.sub("", _TRANSPORT.sub("", topic))


def choose_topics(bag: Bag, color: str | None, depth: str | None) -> tuple[str | None, str | None]:
    """Those not named are found, unless there is a choice of cameras."""
    names = bag.topics("Image", "CompressedImage")
    listing = f"its images are on {', '.join(names)}" if names else "it has no images"
    for name in (color, depth):
        if name not in (None, NO_TOPIC, *names):
            raise InputError(f"has no images on {name}; {listing}")
    topics = [x for name in names if (x := _examined(bag, name))] if None in (color, depth) else []
    seen = [topic for topic in topics if not _NOT_SEEN.search(topic.name)]
    if color is None:
        colors = [x for x in seen if not x.is_depth and not _NAMED_DEPTH.search(f"/{x.name}/")]
        color = _best(colors, "color", beside=depth)
    if depth is None:
        depth = _best([topic for topic in seen if topic.is_depth], "depth", beside=color)
    color, depth = (None if name == NO_TOPIC else name for name in (color, depth))
    if not (color or depth):
        raise InputError(f"has no colour or depth to read; {listing}")
    return color, depth


def topics_by_camera(bag: Bag) -> dict[str, tuple[str, str]]:
    """The colour and the depth of each camera, by the start that its topics share."""
    cameras: dict[str, dict[str, str]] = {}
    for name in sorted(bag.topics("Image", "CompressedImage")):
        if not _NOT_SEEN.search(name):
            camera = _STREAM.sub("", f"/{_view(name)}/").strip("/")
            cameras.setdefault(camera, {})[name] = bag.types[name]
    chosen = {name: choose_topics(replace(bag, types=x), None, None) for name, x in cameras.items()}
    return {name: (color or NO_TOPIC, depth or NO_TOPIC) for name, (color, depth) in chosen.items()}


def _examined(bag: Bag, name: str) -> _Topic | None:
    if (message := bag.first(name)) is None:
        return None
    try:
        with error_context(name):
            return _Topic(name, picture_from(message).ndim == 2, None)
    except InputError as error:
        return _Topic(name, bool(_NAMED_DEPTH.search(f"/{name}/")), str(error))


def _best(topics: list[_Topic], kind: str, beside: str | None) -> str | None:
    def merit(topic: _Topic) -> tuple:
        same = map(eq, topic.name.split("/"), (beside or "").split("/"))
        return not topic.fault, sum(takewhile(bool, same)), bool(ALIGNED.search(topic.name))

    if not topics:
        return None
    highest = max(map(merit, topics))
    best = [topic for topic in topics if merit(topic) == highest]
    if best[0].fault:
        raise InputError(f"{best[0].fault}, or leave it out with --{kind}-topic {NO_TOPIC}")
    if len({_view(topic.name) for topic in best}) > 1:
        names = ", ".join(topic.name for topic in best)
        raise InputError(f"has several cameras ({names}); choose one with --{kind}-topic")
    return min(best, key=lambda x: ("compressed" in x.name, "mono" in x.name, x.name)).name
