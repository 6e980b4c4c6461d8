"""Any input, from a photo to a live camera, as checked frames."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from topohand.arrays import Array
from topohand.camera import Camera
from topohand.errors import InputError, about
from topohand.images.frame import Frame
from topohand.io.sources.folders import folder_feed, has_streams
from topohand.io.sources.live import live_feed
from topohand.io.sources.prefetch import in_background
from topohand.io.sources.sequences import VIDEO_SUFFIXES, is_sequence, sequence_feed
from topohand.io.sources.stream import Capture, Feed
from topohand.io.sources.tum_bop import BOP_CAMERAS, TUM_LISTS, bop_feed, tum_feed

_BAG_SUFFIXES, _BAG_FOLDER = (".bag", ".mcap", ".db3"), "metadata.yaml"

Frames = Generator[tuple[Capture, Frame], None, None]


@dataclass(frozen=True)
class Source:
    """A picture, a folder of them, a video, a recording, or "webcam" or "realsense"."""

    place: str | PathLike[str]
    depth: str | PathLike[str] | None = None
    """The matching depth, if `place` holds only colour."""
    fps: float | None = None
    """Makes a clip of pictures that have no times of their own."""
    color_topic: str | None = None
    """For a bag with several cameras. "none" leaves the colour out."""
    depth_topic: str | None = None
    world_from_camera: Array | None = None
    """In place of the camera's own."""
    threaded: bool = True
    """Read ahead, on other threads. A live camera always does."""

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"--fps must be above zero, not {self.fps}")

    @cached_property
    def feed(self) -> Feed:
        path, depth = Path(self.place), None if self.depth is None else Path(self.depth)
        is_stored = path.is_file() or path.is_dir()
        feed = None if is_stored else live_feed(str(self.place))
        for given in () if feed else filter(None, (path, depth)):
            if not given.exists():
                raise InputError(f"{given}: no such file or folder; check the path")
        if _is_bag(path):
            from topohand.io.sources.rosbag.stream import bag_feed

            feed = bag_feed(path, self.color_topic, self.depth_topic)
        if feed and depth:
            raise InputError(f"{path}: has its own depth, or none; leave out --depth")
        if feed:
            return feed
        if is_sequence(path) or (depth and is_sequence(depth)):
            return sequence_feed(path, depth, self.threaded)
        if not depth and _holds(path, *TUM_LISTS):
            return tum_feed(path)
        return (
            bop_feed(path) if not depth and _holds(path, BOP_CAMERAS) else folder_feed(path, depth)
        )

    def frames(self, camera: Camera | None, depth_scale: float | None) -> Frames:
        """`camera` and `depth_scale` are the user's, and take the place of the input's own."""
        frames, feed = self._frames(camera, depth_scale), self.feed
        is_worthwhile = feed.is_live or (self.threaded and feed.count != 1)
        return in_background(frames, feed.is_live) if is_worthwhile else frames

    def _frames(self, given: Camera | None, depth_scale: float | None) -> Frames:
        index, elapsed, last_time = None, 0.0, math.inf
        with closing(self.feed.captures(given)) as captures:
            for index, capture in enumerate(captures):
                if capture.time is None and self.fps:
                    capture = replace(capture, time=index / self.fps)
                if capture.time is not None:
                    elapsed, last_time = elapsed + max(capture.time - last_time, 0), capture.time
                with about(capture.origin):
                    camera = _merged(given, capture.camera)
                    frame = self._frame(capture, camera, depth_scale or capture.depth_scale)
                is_guess = not given and (capture.is_guess or not capture.camera)
                yield replace(capture, is_guess=is_guess, elapsed=elapsed), frame
        if index is None:
            raise InputError(f"{self.place}: has no frames; check that the recording was started")

    def _frame(self, capture: Capture, camera: Camera | None, scale: float | None) -> Frame:
        if camera is None and capture.depth is not None:
            raise InputError("depth needs a camera; add --camera FILE or --camera fx,fy,cx,cy")
        camera = camera or Camera.guess(*capture.size)
        if self.world_from_camera is not None:
            camera = replace(camera, world_from_camera=self.world_from_camera)
        if capture.lacks_color and camera.width and camera.height and not camera.depth_camera:
            seen_by = camera.resized((camera.width, camera.height), capture.size)
            return replace(Frame.checked(None, capture.depth, seen_by, scale), camera=camera)
        return Frame.checked(capture.color, capture.depth, camera, scale)


def _merged(given: Camera | None, own: Camera | None) -> Camera | None:
    """The user's camera, beside the recording's depth camera if it names none."""
    if not (given and own and own.depth_camera) or given.depth_camera:
        return given or own
    return replace(
        given,
        width=given.width or own.width,
        height=given.height or own.height,
        depth_camera=own.depth_camera,
        color_from_depth=own.color_from_depth,
    )


def is_recording(path: Path) -> bool:
    """A file or folder that is one input, other than by holding pictures directly."""
    if path.is_dir():
        return _is_bag(path) or has_streams(path) or _holds(path, BOP_CAMERAS, *TUM_LISTS)
    return path.suffix.lower() in VIDEO_SUFFIXES + _BAG_SUFFIXES


def _is_bag(path: Path) -> bool:
    if _holds(path, _BAG_FOLDER):
        return any(".db3" in x.suffixes or ".mcap" in x.suffixes for x in path.iterdir())
    return path.suffix.lower() in _BAG_SUFFIXES and path.is_file()


def _holds(folder: Path, *names: str) -> bool:
    return folder.is_dir() and any((folder / name).is_file() for name in names)
