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
from topohand.errors import InputError, error_context
from topohand.images.frame import Frame
from topohand.io.clock import Clock
from topohand.io.sources.folders import folder_stream, streams_in, unread_in
from topohand.io.sources.live import live_stream
from topohand.io.sources.prefetch import in_background
from topohand.io.sources.sequences import is_sequence, sequence_stream
from topohand.io.sources.stream import RawFrame, Stream
from topohand.io.sources.tum_bop import bop_stream, is_bop, is_tum, tum_stream
from topohand.io.trajectory import Trajectory, read_trajectory

_BAG_SUFFIXES, _BAG_FOLDER = (".bag", ".mcap", ".db3"), "metadata.yaml"

Frames = Generator[tuple[RawFrame, Frame], None, None]


@dataclass(frozen=True)
class Source:
    """An image, a folder of them, a video, a recording, or "webcam" or "realsense"."""

    place: str | PathLike[str]
    depth: str | PathLike[str] | None = None
    """The matching depth, if `place` holds only colour."""
    fps: float | None = None
    """Makes a clip of images that have no times of their own."""
    color_topic: str | None = None
    """For a bag with several cameras. "none" leaves the colour out."""
    depth_topic: str | None = None
    world_from_camera: Array | None = None
    """In place of the camera's own."""
    threaded: bool = True
    """Read ahead, on other threads. A live camera always does."""
    trajectory: str | PathLike[str] | None = None
    """A TUM file of a moving camera's poses, for results in its world frame."""
    world_frame: str | None = None
    """The tf frame of a bag that results are wanted in."""

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"--fps must be above zero, not {self.fps}")
        if (
            sum(x is not None for x in (self.world_from_camera, self.trajectory, self.world_frame))
            > 1
        ):
            raise InputError(
                "--world-from-camera, --trajectory and --world-frame each set the world; give one"
            )

    @cached_property
    def stream(self) -> Stream:
        path, depth = Path(self.place), None if self.depth is None else Path(self.depth)
        is_stored = path.is_file() or path.is_dir()
        stream = None if is_stored else live_stream(str(self.place))
        for given in () if stream else filter(None, (path, depth)):
            if not given.exists():
                raise InputError(f"{given}: no such file or folder; check the path")
        if is_bag(path):
            from topohand.io.sources.rosbag.stream import bag_stream

            stream = bag_stream(path, self.color_topic, self.depth_topic, self.world_frame)
        elif self.world_frame is not None:
            raise InputError(f"{path}: is no bag, so it has no --world-frame; use --trajectory")
        if stream and depth:
            raise InputError(f"{path}: has its own depth, or none; leave out --depth")
        stream = stream or self._stream_of_files(path, depth)
        if self.trajectory is not None:
            stream = replace(stream, places=[*stream.places, Path(self.trajectory)])
        for folder in filter(None, (path, depth)):
            unread = unread_in(folder, stream.places)
            stream.passed_over.extend(x.relative_to(folder).as_posix() for x in unread)
        return stream

    def _stream_of_files(self, path: Path, depth: Path | None) -> Stream:
        if not depth and is_tum(path):
            return tum_stream(path)
        if not depth and is_bop(path):
            return bop_stream(path)
        color, own_depth = streams_in(path)
        if is_sequence(color or path) or (depth and is_sequence(depth)):
            depth = (streams_in(depth)[1] or depth) if depth else own_depth
            return sequence_stream(color or path, depth, self.threaded, home=path)
        return folder_stream(path, depth)

    def frames(self, camera: Camera | None, depth_scale: float | None) -> Frames:
        """`camera` and `depth_scale` are the user's, and take the place of the input's own."""
        frames, stream = self._frames(camera, depth_scale), self.stream
        is_worthwhile = stream.is_live or (self.threaded and stream.count != 1)
        return in_background(frames, stream.is_live) if is_worthwhile else frames

    def _frames(self, given: Camera | None, depth_scale: float | None) -> Frames:
        index, clock = None, Clock()
        poses = None if self.trajectory is None else read_trajectory(Path(self.trajectory))
        with closing(self.stream.raw_frames(given)) as raw_frames:
            for index, raw_frame in enumerate(raw_frames):
                if raw_frame.time is None and self.fps:
                    raw_frame = replace(raw_frame, time=index / self.fps)
                if raw_frame.time is not None:
                    clock.advance(raw_frame.time)
                with error_context(raw_frame.origin):
                    if poses:
                        raw_frame = self._on_trajectory(raw_frame, poses)
                    camera = _merged(given, raw_frame.camera)
                    frame = self._frame(raw_frame, camera, depth_scale or raw_frame.depth_scale)
                is_guess = not given and (raw_frame.is_guess or not raw_frame.camera)
                yield replace(raw_frame, is_guess=is_guess, elapsed=clock.elapsed), frame
        if index is None:
            raise InputError(f"{self.place}: has no frames; check that the recording was started")

    def _on_trajectory(self, raw_frame: RawFrame, poses: Trajectory) -> RawFrame:
        if raw_frame.time is None:
            raise InputError("has no time at which to read --trajectory; add --fps")
        poses.check_covers(raw_frame.time, self.trajectory)
        return replace(raw_frame, world_from_camera=poses.at(raw_frame.time))

    def _frame(self, raw_frame: RawFrame, camera: Camera | None, scale: float | None) -> Frame:
        if camera is None and raw_frame.depth is not None:
            raise InputError("depth needs a camera; add --camera FILE or --camera fx,fy,cx,cy")
        camera = camera or Camera.guess(*raw_frame.size)
        for pose in (self.world_from_camera, raw_frame.world_from_camera):
            camera = camera if pose is None else camera.placed(pose)
        if raw_frame.lacks_color and camera.width and camera.height and not camera.depth_camera:
            seen_by = camera.resized((camera.width, camera.height), raw_frame.size)
            return replace(Frame.checked(None, raw_frame.depth, seen_by, scale), camera=camera)
        return Frame.checked(raw_frame.color, raw_frame.depth, camera, scale)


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


def is_bag(path: Path) -> bool:
    if (path / _BAG_FOLDER).is_file():
        return any(".db3" in x.suffixes or ".mcap" in x.suffixes for x in path.iterdir())
    return path.suffix.lower() in _BAG_SUFFIXES and path.is_file()
