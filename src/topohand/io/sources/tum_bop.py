"""Folders in the layouts of the TUM RGB-D and BOP benchmarks."""

import json
import math
from dataclasses import replace
from pathlib import Path

from topohand.camera import Camera
from topohand.errors import InputError, decoding, error_context
from topohand.io.sources.folders import FrameFiles, find_frames, own_camera, stream_of_files
from topohand.io.sources.stream import RawFrames, Stream
from topohand.io.sources.time_sync import paired_by_time

_TUM_LISTS, _BOP_CAMERAS = ("rgb.txt", "depth.txt"), "scene_camera.json"
_TUM_SCALE = 1 / 5000
_TUM_CAMERA = Camera(525, 525, 319.5, 239.5, 640, 480)
"""The one that the benchmark advises, since it is the one that the depth was registered with."""


def is_tum(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _TUM_LISTS)


def is_bop(folder: Path) -> bool:
    return (folder / _BOP_CAMERAS).is_file()


def tum_stream(folder: Path) -> Stream:
    colors, depths = (_timed_files(folder / name) for name in _TUM_LISTS)
    times, frames = [], []
    for time, color, depth in paired_by_time(colors, depths):
        times.append(time)
        frames.append(
            FrameFiles(depth, True, color) if depth else FrameFiles(color or folder, False)
        )

    def raw_frames(given: Camera | None) -> RawFrames:
        own = own_camera(folder, given)
        for time, frame in zip(times, frames, strict=True):
            raw_frame = frame.read()
            yield replace(
                raw_frame,
                time=time,
                camera=own or _TUM_CAMERA,
                is_guess=not own,
                depth_scale=_TUM_SCALE,
                lacks_color=bool(colors) and raw_frame.color is None,
            )

    return stream_of_files(raw_frames, frames, folder, *(folder / name for name in _TUM_LISTS))


def _timed_files(listing: Path) -> list[tuple[float, Path]]:
    if not listing.exists():
        return []
    with error_context(listing), decoding("lines of a time and an image's path"):
        lines = filter(None, map(str.strip, listing.read_text("utf-8-sig").splitlines()))
        rows = (line.split(maxsplit=1) for line in lines if not line.startswith("#"))
        files = sorted((float(time), listing.parent / name) for time, name in rows)
        if not files or not all(math.isfinite(time) for time, _ in files):
            raise InputError("lists no images, or a time that is no number; check the file")
    return files


def bop_stream(folder: Path) -> Stream:
    color = next((x for x in (folder / "rgb", folder / "gray") if x.is_dir()), None)
    depth = folder / "depth" if color and (folder / "depth").is_dir() else None
    frames, cameras = find_frames(color or folder, depth), folder / _BOP_CAMERAS

    def raw_frames(given: Camera | None) -> RawFrames:
        with error_context(cameras), decoding("JSON with an entry for each image"):
            entries = {int(id): entry for id, entry in json.loads(cameras.read_bytes()).items()}
        for frame in frames:
            with error_context(cameras), decoding(f"a cam_K for {frame.path.name}"):
                entry = entries[int(frame.path.stem)]
                camera = Camera.from_dict({"cam_K": entry["cam_K"]})
                camera = replace(camera, depth_scale=entry.get("depth_scale", 1) / 1000)
            raw_frame = frame.read()
            # Its images are cropped at will, so the centre says nothing of their size.
            camera = replace(camera, width=raw_frame.size[0], height=raw_frame.size[1])
            yield replace(raw_frame, camera=camera, is_guess=False, depth_scale=camera.depth_scale)

    return stream_of_files(raw_frames, frames, folder, cameras)
