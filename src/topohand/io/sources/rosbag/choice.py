"""Picks the colour and the depth from among a bag's image topics."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product, takewhile
from operator import eq

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.io.sources.names import words_of
from topohand.io.sources.rosbag.reader import Bag
from topohand.io.sources.rosbag.topics import IMAGE_TYPES, ImageTopic, image_topics
from topohand.io.sources.rosbag.views import View, view_of

NO_TOPIC = "none"
_STREAM = re.compile(
    r"/(colou?r|rgb(_to_depth)?|depth(_registered)?|(aligned_)?depth_to_\w+|sensor_\d)/.*",
    re.IGNORECASE,
)
"""What follows the camera's name in a topic."""


def choose_views(
    bag: Bag, color: str | None, depth: str | None, given: Camera | None
) -> tuple[View | None, View | None]:
    """Those not named are found, unless there is a choice of cameras."""
    topics = image_topics(bag)
    named = {topic.name: [topic] for topic in topics}
    named[NO_TOPIC] = []
    for name in (color, depth):
        if name is not None and name not in named:
            raise InputError(f"has no images on {name}; {_listing(bag)}")

    @cache
    def view(topic: ImageTopic) -> View:
        """A fault in a camera_info matters only once it is needed."""
        with suppress(InputError):
            return view_of(bag, topic, topics)
        return View(topic, None, topic.frame)

    colors, depths = named.get(color or "", []), named.get(depth or "", [])
    free = [topic for topic in topics if topic.name not in (color, depth)]
    if color is None:
        colors = _best([x for x in free if x.kind in ("color", "grey")], "color", depths, view)
    if depth is None:
        depths = _best([x for x in free if x.kind == "depth"], "depth", colors, view)
    if not (colors or depths):
        raise InputError(f"has no colour or depth to read; {_listing(bag)}")
    if colors and depths:
        # Of a camera's raw and rectified images, a pair with one lens needs no registering.
        pair = min(product(colors, depths), key=lambda x: view(x[0]).camera != view(x[1]).camera)
        colors, depths = [pair[0]], [pair[1]]
    is_described = given and (given.depth_camera or not (colors and depths))
    color_view, depth_view = (
        (view(found[0]) if is_described else view_of(bag, found[0], topics)) if found else None
        for found in (colors, depths)
    )
    return color_view, depth_view


def topics_by_camera(bag: Bag) -> dict[str, tuple[str, str]]:
    """The colour and the depth of each camera, by the start that its topics share."""
    images, cameras = bag.topics(*IMAGE_TYPES), dict[str, dict[str, str]]()
    others = {name: kind for name, kind in bag.types.items() if name not in images}
    for topic in sorted(image_topics(bag), key=lambda topic: topic.name):
        if topic.kind != "other":
            camera = _STREAM.sub("", f"/{topic.stem}/").strip("/")
            cameras.setdefault(camera, dict(others))[topic.name] = bag.types[topic.name]
    chosen = {}
    for camera, types in cameras.items():
        views = choose_views(replace(bag, types=types), None, None, None)
        color, depth = (view.topic.name if view else NO_TOPIC for view in views)
        chosen[camera] = color, depth
    return chosen


def _listing(bag: Bag) -> str:
    known = bag.topics(*IMAGE_TYPES)
    listing = (
        f"its images are on {', '.join(known)}" if known else "it has no images of a known type"
    )
    unknown = [f"{name} is {bag.types[name]}" for name in image_names(bag) if name not in known]
    return f"{listing} ({', '.join(unknown)})" if unknown else listing


def image_names(bag: Bag) -> list[str]:
    """Also of the types that are not read."""
    words = {"image", "video", "ffmpeg"}
    return [x for x, name in bag.types.items() if words.intersection(words_of(name.split("/")[-1]))]


def _best(
    topics: list[ImageTopic],
    kind: str,
    partners: list[ImageTopic],
    view: Callable[[ImageTopic], View],
) -> list[ImageTopic]:
    """One camera's topics, the plainest first."""
    beside = partners[0] if partners else None

    def merit(topic: ImageTopic) -> tuple:
        same = map(eq, topic.name.split("/"), beside.name.split("/") if beside else ())
        shares_frame = bool(beside and topic.frame and topic.frame == beside.frame)
        # Depth is wanted where the colour is, but colour is at its best as it was taken.
        is_in_place = topic.is_named_aligned == (kind == "depth")
        closeness = sum(takewhile(bool, same))
        is_color, is_original = topic.kind != "grey", not topic.is_for_viewing
        return not topic.fault, closeness, is_original, is_color, shares_frame, is_in_place

    if not topics:
        return []
    highest = max(map(merit, topics))
    best = [topic for topic in topics if merit(topic) == highest]
    if best[0].fault:
        raise InputError(f"{best[0].fault}, or leave it out with --{kind}-topic {NO_TOPIC}")
    if not all(x.stem == best[0].stem or _coincide(view(x), view(best[0])) for x in best):
        names = ", ".join(topic.name for topic in best)
        raise InputError(f"has several cameras ({names}); choose one with --{kind}-topic")
    return sorted(best, key=lambda x: ("compressed" in x.name, "mono" in x.name, x.name))


def _coincide(this: View, that: View) -> bool:
    """Two devices may be left with their driver's default frame, but not in one namespace."""
    spaces = {view.topic.name.strip("/").split("/")[0] for view in (this, that)}
    shifts = this.view_from_frame[:3, 3], that.view_from_frame[:3, 3]
    is_known = bool(this.frame and this.camera and that.camera) and len(spaces) == 1
    return is_known and this.frame == that.frame and np.allclose(*shifts, atol=1e-4)
