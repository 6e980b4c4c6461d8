"""The front door for several cameras. All but the search of a frame is as for one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from os import PathLike
from typing import Any

from topohand.arrays import Array
from topohand.camera import Camera
from topohand.camera.rig_files import Rig, RigCamera, of_views, read_rig
from topohand.errors import InputError, error_context
from topohand.images.frame import Frame
from topohand.images.rig_frame import RigFrame
from topohand.io.sources.rig_source import RigSource
from topohand.io.sources.source import Frames, Source
from topohand.runtime.depth_check import DepthCheck
from topohand.runtime.estimate import HandROI
from topohand.runtime.ray_check import RayCheck
from topohand.runtime.search.interface import HandSearch
from topohand.runtime.search.rig import RigSearch, Turns
from topohand.tracker import HandTracker

Cameras = Sequence[Camera] | Mapping[str, Camera | RigCamera] | str | PathLike[str]

_OPENING_FRAMES = 150
"""The most that are read ahead, so that a wrong rig is refused before it gives a row."""


class RigTracker(HandTracker):
    """Finds hands in the views of several cameras, and answers in their world frame.

    `detect` and `track` take lists of images, one for each camera, with None for any that is
    missing. `predict` takes a folder of recordings, or a bag of several cameras.

    Args:
        cameras: Each with its `world_from_camera`: a list, a dict by view name, or a rig file.
            `predict` can do without them if each recording has its own.
        options: Those of `HandTracker`.
    """

    def __init__(self, cameras: Cameras | None = None, **options: Any) -> None:
        self._given, self._options, self._rig = cameras, options, _as_rig(cameras)
        self.cameras = {name: view.camera for name, view in self._rig.items()}
        super().__init__(next(iter(self.cameras.values()), None), **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self._given, **self._options), ()

    def reset(self) -> None:
        super().reset()
        self._depth_checks = defaultdict[str, DepthCheck](self._new_depth_check)
        self._ray_check, self._turns = RayCheck(self.max_hands), Turns()

    def _source(self, source: str | PathLike[str] | Source) -> Source:
        return RigSource.of(super()._source(source))

    def _frames(self, source: Source) -> Frames:
        with closing(self._checked_frames(RigSource.of(source))) as opening:
            for _ in islice(opening, _OPENING_FRAMES):
                if self._ray_check.is_reassured:
                    break
        yield from self._checked_frames(RigSource.of(source))

    def _checked_frames(self, source: RigSource) -> Frames:
        cameras = self._cameras_of(source)
        with closing(source.rig_frames(cameras, self.depth_scale)) as frames:
            for index, (raw, frame) in enumerate(frames):
                with error_context(source.place):
                    if not index and not raw.lacks_color:
                        self._check_has_color(frame)
                    frame = self._checked_views(frame, is_still=raw.time is None)
                yield raw, frame
        with error_context(source.place):
            self._ray_check.conclude()

    def _cameras_of(self, source: RigSource) -> Rig:
        is_file = isinstance(self._given, str | PathLike)
        with error_context(self._given if is_file else source.place):
            return self._rig and of_views(self._rig, [*source.views])

    def _frame(self, color: Array | None, depth: Array | None, is_still: bool) -> Frame:
        if not self.cameras:
            raise InputError("images need their cameras; use RigTracker(cameras)")
        colors, depths = (self._for_each_camera(images) for images in (color, depth))
        views = {name: Frame(None, None, camera) for name, camera in self.cameras.items()}
        for (name, camera), *images in zip(self.cameras.items(), colors, depths, strict=True):
            if any(image is not None for image in images):
                with error_context(f"camera {name}"):
                    views[name] = Frame.checked(images[0], images[1], camera, self.depth_scale)
        if not (frame := RigFrame.of(views)).nbytes:
            raise InputError("no image was given; pass color=[...], depth=[...], or both")
        self._check_has_color(frame)
        return self._checked_views(frame, is_still)

    def _for_each_camera(self, images: Array | None) -> Sequence[Array | None]:
        wanted = len(self.cameras)
        if images is not None and (isinstance(images, Mapping) or len(images) != wanted):
            raise InputError(
                f"a rig of {wanted} cameras needs a list of {wanted} images; put None for one "
                "that is missing"
            )
        return [None] * wanted if images is None else images

    def _checked_views(self, frame: RigFrame, is_still: bool) -> RigFrame:
        views = {}
        for name, view in frame.views.items():
            self._depth_checks[name].source = f"camera {name}"
            with error_context(f"camera {name}"):
                views[name] = self._depth_checks[name].checked(view, is_still)
        searches = {name: self._view_search(self._oriented(x)) for name, x in views.items()}
        self._ray_check.add(searches, dict(zip(views, frame.lags, strict=True)), is_still)
        return RigFrame.of(views, frame.lags)

    def _clip_search(self, frame: Frame) -> HandSearch:
        self._load_networks_for(frame)
        tracks = self._tracks.by_id.values()
        return self._search(frame, [x.seen.roi for x in tracks if not x.missed_frames])

    def _search(self, frame: Frame, last: Sequence[HandROI] = ()) -> HandSearch:
        frame = self._oriented(frame)
        assert isinstance(frame, RigFrame)
        return RigSearch(frame, [*map(self._view_search, frame.views.values())], self._turns, last)


def _as_rig(cameras: Cameras | None) -> Rig:
    if cameras is None:
        return {}
    if isinstance(cameras, str | PathLike):
        return read_rig(cameras)
    listed = enumerate(cameras) if isinstance(cameras, Sequence) else ()
    named: Mapping[str, Any] = (
        cameras if isinstance(cameras, Mapping) else {str(index): x for index, x in listed}
    )
    if len(named) < 2 or not all(isinstance(x, Camera | RigCamera) for x in named.values()):
        raise InputError(
            "cameras must be two or more of Camera, in a list or a dict, or a rig file"
        )
    return {name: RigCamera(x) if isinstance(x, Camera) else x for name, x in named.items()}
