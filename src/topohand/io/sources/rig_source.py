"""A rig's views as one input: each frame of the first, with the others' nearest in time."""

import math
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

from topohand.camera import Camera
from topohand.camera.rig_files import RigCamera
from topohand.errors import InputError, error_context
from topohand.images.frame import Frame
from topohand.images.rig_frame import RigFrame
from topohand.io.sources.folders import unread_in
from topohand.io.sources.rig import View, open_views
from topohand.io.sources.source import Frames, Source
from topohand.io.sources.stream import RawFrame, Stream
from topohand.io.sources.time_sync import NearestInTime
from topohand.io.trajectory import read_trajectory

_FOR_ALL_VIEWS = ("place", "fps", "threaded", "world_from_camera", "trajectory", "world_frame")


@dataclass(frozen=True)
class RigSource(Source):
    """`place` holds the views. A pose or a trajectory is the first one's, and moves them all."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in fields(self):
            if field.name not in _FOR_ALL_VIEWS and getattr(self, field.name) is not field.default:
                flag = field.name.replace("_", "-")
                raise InputError(f"--{flag} is for one camera; leave it out for a rig")

    @classmethod
    def of(cls, source: Source) -> "RigSource":
        if isinstance(source, RigSource):
            return source
        return cls(**{field.name: getattr(source, field.name) for field in fields(Source)})

    @cached_property
    def views(self) -> dict[str, View]:
        views = open_views(self.place, self.fps, self.threaded)
        return {name: replace(x, world_frame=self.world_frame) for name, x in views.items()}

    @cached_property
    def stream(self) -> Stream:
        """The first view's, but for the files that it reads."""
        folder, streams = Path(self.place), [view.stream for view in self.views.values()]
        places = [folder, *(place for stream in streams for place in stream.places)]
        places += [Path(self.trajectory)] if self.trajectory else []
        unread = [x.relative_to(folder).as_posix() for x in unread_in(folder, places)]
        return replace(streams[0], places=places, passed_over=unread)

    def frames(self, camera: Camera | None, depth_scale: float | None) -> Frames:
        raise InputError(f"{self.place}: is a rig; track it with a RigTracker")

    def rig_frames(
        self, cameras: Mapping[str, RigCamera], depth_scale: float | None
    ) -> Generator[tuple[RawFrame, RigFrame], None, None]:
        """`cameras` are the user's, by view, and take the place of the views' own."""
        poses = read_trajectory(Path(self.trajectory)) if self.trajectory else None
        with ExitStack() as opened:
            (first, leading), *rest = (
                (name, opened.enter_context(closing(_timed(view, cameras.get(name), depth_scale))))
                for name, view in self.views.items()
            )
            others = {name: NearestInTime(timed) for name, timed in rest}
            unpaired = list(others)
            for time, (raw, frame) in leading:
                named, lags = {first: frame}, [0.0]
                for name, other in others.items():
                    lag, (its_raw, its_frame) = other.at(time)
                    if (its_raw.time is None) != (raw.time is None):
                        raise InputError(f"{self.place}: has both clips and stills; add --fps")
                    is_near = abs(lag) <= NearestInTime.REACH
                    named[name] = its_frame if is_near else Frame(None, None, its_frame.camera)
                    lags.append(lag * is_near)
                    unpaired = [x for x in unpaired if not (is_near and x == name)]
                with error_context(self.place):
                    frame, pose = RigFrame.of(named, lags), self.world_from_camera
                    pose = self._on_trajectory(raw, poses).world_from_camera if poses else pose
                yield raw, frame if pose is None else frame.with_camera(world_from_camera=pose)
        if unpaired:
            raise InputError(
                f"{self.place}: no frame of {' or '.join(unpaired)} is at the time of one of "
                f"{first}; give it a time_offset in the rig file"
            )


def _timed(
    view: View, given: RigCamera | None, depth_scale: float | None
) -> Generator[tuple[float, tuple[RawFrame, Frame]], None, None]:
    """On the rig's clock. Stills are a second apart, and so pair only with their namesakes."""
    start = math.nan
    with closing(view.frames(given.camera if given else None, depth_scale)) as frames:
        for index, (raw, frame) in enumerate(frames):
            if raw.time is None:
                yield view.number(index), (raw, frame)
            else:
                start = start if index else raw.time + (given.time_offset if given else 0)
                yield start + raw.elapsed, (raw, frame)
