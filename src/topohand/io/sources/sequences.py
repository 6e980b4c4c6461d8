"""Files that hold a run of images, videos and .npy stacks, alone or beside their depth."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.io.images import as_color, as_depth, image_of
from topohand.io.raw_images import read_npy, stacked_frames
from topohand.io.sources.folders import (
    VIDEO_SUFFIXES,
    FrameFiles,
    camera_file,
    images_in,
    own_camera,
)
from topohand.io.sources.stream import RawFrame, RawFrames, Stream


def is_sequence(path: Path) -> bool:
    suffix = path.suffix.lower() if path.is_file() else ""
    return suffix in VIDEO_SUFFIXES or (suffix == ".npy" and stacked_frames(path) is not None)


def sequence_stream(path: Path, depth: Path | None, threaded: bool, home: Path) -> Stream:
    """`depth` is paired in order. One of the two may be a folder. `home` may hold a camera."""

    def raw_frames(given: Camera | None) -> RawFrames:
        images, own = _images(path, given, threaded), own_camera(home, given)
        if depth is None:
            for time, values in images:
                is_color = values.ndim == 3
                yield RawFrame(
                    path, values if is_color else None, None if is_color else values, time
                )
            return
        for count, pair in enumerate(zip_longest(images, _images(depth, given, threaded))):
            if pair[0] is None or pair[1] is None:
                shorter, longer = (path, depth) if pair[0] is None else (depth, path)
                raise InputError(
                    f"{shorter}: ends after {count} frames, before {longer} does; give each "
                    "colour frame one of depth"
                )
            (time, color), (depth_time, values) = pair
            yield RawFrame(
                path,
                as_color(image_of(color), path).values,
                as_depth(image_of(values), depth),
                depth_time if time is None else time,
                own,
            )

    given = [path, depth] if depth else [path]
    files = (file for place in given for file in images_in(place))
    return Stream(raw_frames, [home, *given, *files, *filter(None, [camera_file(home)])])


def _images(
    place: Path, camera: Camera | None, threaded: bool
) -> Iterator[tuple[float | None, np.ndarray]]:
    if not is_sequence(place):
        for file in images_in(place):
            raw_frame = FrameFiles(file, must_be_depth=False).read(camera)
            yield None, raw_frame.image
    elif place.suffix.lower() == ".npy":
        yield from ((None, read_npy(place, i)) for i in range(stacked_frames(place) or 0))
    else:
        from topohand.io.video import video_frames

        yield from video_frames(place, threaded)
