"""Folders in the layouts of the TUM RGB-D and BOP benchmarks."""

import json
import math
from dataclasses import replace
from pathlib import Path

from topohand.camera import Camera
from topohand.errors import InputError, about, decoding
from topohand.io.sources.folders import FrameFiles, feed_of_files, find_frames, own_camera
from topohand.io.sources.stream import Captures, Feed
from topohand.io.sources.time_sync import paired_by_time

TUM_LISTS, BOP_CAMERAS = ("rgb.txt", "depth.txt"), "scene_camera.json"
_TUM_SCALE = 1 / 5000
_TUM_CAMERA = Camera(525, 525, 319.5, 239.5, 640, 480)
"""The one that the benchmark advises, since it is the one that the depth was registered with."""


def tum_feed(folder: Path) -> Feed:
    colors, depths = (_timed_files(folder / name) for name in TUM_LISTS)
    times, frames = [], []
    for time, color, depth in paired_by_time(colors, depths):
        times.append(time)
        frames.append(
            FrameFiles(depth, True, color) if depth else FrameFiles(color or folder, False)
        )

    def captures(given: Camera | None) -> Captures:
        own = own_camera(folder, given)
        for time, frame in zip(times, frames, strict=True):
            capture = frame.read()
            yield replace(
                capture,
                time=time,
                camera=own or _TUM_CAMERA,
                is_guess=not own,
                depth_scale=_TUM_SCALE,
                lacks_color=bool(colors) and capture.color is None,
            )

    return feed_of_files(captures, frames, folder)


def _timed_files(listing: Path) -> list[tuple[float, Path]]:
    if not listing.exists():
        return []
    with about(listing), decoding("lines of a time and a picture's path"):
        lines = filter(None, map(str.strip, listing.read_text("utf-8-sig").splitlines()))
        rows = (line.split(maxsplit=1) for line in lines if not line.startswith("#"))
        files = sorted((float(time), listing.parent / name) for time, name in rows)
        if not files or not all(math.isfinite(time) for time, _ in files):
            raise InputError("lists no pictures, or a time that is no number; check the file")
    return files


def bop_feed(folder: Path) -> Feed:
    color = next((x for x in (folder / "rgb", folder / "gray") if x.is_dir()), None)
    depth = folder / "depth" if color and (folder / "depth").is_dir() else None
    frames, cameras = find_frames(color or folder, depth), folder / BOP_CAMERAS

    def captures(given: Camera | None) -> Captures:
        with about(cameras), decoding("JSON with an entry for each picture"):
            entries = {int(id): entry for id, entry in json.loads(cameras.read_bytes()).items()}
        for frame in frames:
            with about(cameras), decoding(f"a cam_K for {frame.path.name}"):
                entry = entries[int(frame.path.stem)]
                camera = Camera.described_by({"cam_K": entry["cam_K"]})
                camera = replace(camera, depth_scale=entry.get("depth_scale", 1) / 1000)
            capture = frame.read()
            # Its pictures are cropped at will, so the centre says nothing of their size.
            camera = replace(camera, width=capture.size[0], height=capture.size[1])
            yield replace(capture, camera=camera, is_guess=False, depth_scale=camera.depth_scale)

    return feed_of_files(captures, frames, folder)
