"""The recordings in a folder, as the views of one scene."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from topohand.camera import Camera
from topohand.errors import InputError, error_context
from topohand.io.sources.folders import camera_file
from topohand.io.sources.names import in_natural_order
from topohand.io.sources.recordings import find_recordings
from topohand.io.sources.source import Source, is_bag
from topohand.io.sources.stream import RawFrames, Stream


@dataclass(frozen=True)
class View(Source):
    camera_file: Path | None = None
    """For a video, which cannot hold its own."""
    numbers: Sequence[int] = ()
    """Of its images among those of all the views, where they share their names."""

    @cached_property
    def stream(self) -> Stream:
        stream = super().stream

        def raw_frames(given: Camera | None) -> RawFrames:
            own = Camera.load(self.camera_file) if self.camera_file and not given else None
            with closing(stream.raw_frames(given or own)) as frames:
                for index, frame in enumerate(frames):
                    if frame.time is None and self.fps:
                        frame = replace(frame, time=self.number(index) / self.fps)
                    yield replace(frame, camera=own, is_guess=False) if own else frame

        places = [*stream.places, *filter(None, [self.camera_file])]
        return replace(stream, raw_frames=raw_frames, places=places)

    def number(self, index: int) -> int:
        return self.numbers[index] if self.numbers else index


def open_views(
    folder: str | PathLike[str], fps: float | None = None, threaded: bool = True
) -> dict[str, View]:
    """By name, in natural order: each folder of images, each video, and each camera of a bag."""
    folder, views = Path(folder), dict[str, View]()
    if not folder.exists():
        raise InputError(f"{folder}: no such file or folder; check the path")
    recordings = find_recordings(folder)[0]
    # Images that lie loose beside the views are no camera's.
    recordings = [x for x in recordings if x != folder or is_bag(x)]
    for path in recordings:
        is_alone = sum(path.parent in other.parents for other in recordings) == 1
        has_own_folder = is_alone and folder in path.parent.parents
        home = path.parent if has_own_folder else path if path.is_dir() else path.with_suffix("")
        name = home.relative_to(folder).as_posix() if path != folder else path.stem
        view = View(path, fps=fps, threaded=threaded, camera_file=_camera_for(path, home))
        for each, named in _cameras_in(view, name).items():
            if views.setdefault(each, named) is not named:
                raise InputError(f"{folder}: holds two views named {each}; rename one")
    if len(views) < 2:
        raise InputError(
            f"{folder}: holds {'one view' if views else 'no views'}; a rig needs a video or a "
            "folder of images for each of two or more cameras, or a bag of them"
        )
    return _numbered(views)


def find_rigs(root: Path, recordings: Sequence[Path]) -> list[Path]:
    """The folders or bags in `root`, if each is a rig; else `root`, as one."""
    takes = dict.fromkeys(root.joinpath(*x.relative_to(root).parts[:1]) for x in recordings)
    views_each = (sum(x.is_relative_to(take) for x in recordings) for take in takes)
    are_rigs = [
        count > 1 or _is_rig_bag(take) for take, count in zip(takes, views_each, strict=True)
    ]
    return [*takes] if all(are_rigs) else [root]


def _is_rig_bag(path: Path) -> bool:
    with suppress(InputError):
        return is_bag(path) and len(_cameras_in(View(path), path.stem)) > 1
    return False


def _camera_for(path: Path, home: Path) -> Path | None:
    """NAME.json beside NAME.mp4, or the camera.json in a video's own folder."""
    if path.is_dir():
        return None
    return beside if (beside := path.with_suffix(".json")).is_file() else camera_file(home)


def _cameras_in(view: View, name: str) -> dict[str, View]:
    if not is_bag(path := Path(view.place)):
        return {name: view}
    from topohand.io.sources.rosbag.choice import topics_by_camera
    from topohand.io.sources.rosbag.reader import open_bag

    with error_context(path), open_bag(path) as bag:
        cameras = topics_by_camera(bag)
    if len(cameras) < 2:
        return {name: view}
    return {
        camera: replace(view, color_topic=color, depth_topic=depth, camera_file=None)
        for camera, (color, depth) in cameras.items()
    }


def _numbered(views: dict[str, View]) -> dict[str, View]:
    """Where the views' images share their names, a dropped frame does not shift those after it."""
    stems = {name: [x.stem for x in view.stream.origins] for name, view in views.items()}
    first, *others = [set(each) for each in stems.values() if each] or [set()]
    if not all(2 * len(each & first) > min(len(each), len(first)) for each in others):
        return views
    ordered = in_natural_order(Path(f"{stem}.png") for stem in first.union(*others))
    numbers = {path.stem: number for number, path in enumerate(ordered)}
    return {
        name: replace(view, numbers=[numbers[stem] for stem in stems[name]])
        for name, view in views.items()
    }
