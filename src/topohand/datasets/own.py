"""Our own layout: `color/`, `depth/` or both, with `camera.json` and `labels.json`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.datasets.records import Part, Sample, Split, find_in, reading
from topohand.errors import InputError
from topohand.images.depth import default_scale
from topohand.io.atomic import atomic_write
from topohand.io.images import read_depth
from topohand.io.sources.folders import FrameFiles, find_frames

_LONGEST_HAND = 0.5


def own(root: Path, part: Part, variant: str) -> Split:
    """A sample for each hand that has joints. A folder may hold `train/` and `test/`."""
    labels = find_in(root / part if (root / part).is_dir() else root, "labels.json")
    camera = Camera.load(labels.with_name("camera.json"))
    frames = {frame.path.stem: frame for frame in find_frames(labels.parent)}
    if camera.depth_camera:
        raise InputError(f"{labels.parent}: to learn from, depth must be registered to the colour")
    with reading(labels):
        named = dict(json.loads(labels.read_bytes())).items()
        if missing := next((name for name, _ in named if name not in frames), None):
            raise InputError(f"labels {missing}, but there is no image of that name; add it")
        samples = [
            _sample(frames[name], camera, x)
            for name, hands in named
            for x in hands
            if "joints" in x
        ]
    return Split(len(samples), samples.__getitem__, [labels, labels.with_name("camera.json")])


def _sample(frame: FrameFiles, camera: Camera, hand: dict) -> Sample:
    joints = np.array([joint or [np.nan] * 3 for joint in hand["joints"]], float).reshape(21, 3)
    if (
        np.nanmax(joints.max(0, where=np.isfinite(joints), initial=-np.inf) - joints)
        > _LONGEST_HAND
    ):
        raise InputError(f"the hand in {frame.path.stem} is over half a metre long; give metres")
    if hand["side"] not in ("left", "right"):
        raise InputError(f"a side must be left or right, not {hand['side']!r}")
    corners = np.reshape(hand["held_corners"], (8, 3)) if hand.get("held_corners") else None
    color = frame.color if frame.must_be_depth else frame.path
    depth = partial(_metres, frame.path, camera) if frame.must_be_depth else None
    return Sample(
        str(frame.path), camera, joints, hand["side"] == "left", color, depth, corners=corners
    )


def _metres(path: Path, camera: Camera) -> np.ndarray:
    depth = read_depth(path)
    return depth * np.float32(default_scale(depth.dtype, camera))


def hand_label(
    joints: Float[np.ndarray, "21 3"],
    is_left: bool,
    camera: Camera,
    held_corners: np.ndarray | None,
) -> dict[str, Any]:
    pixels = camera.project(joints.astype(float))
    return {
        "side": "left" if is_left else "right",
        "size": round(float(np.ptp(pixels, axis=0).max()), 2),
        "pixels": pixels.round(2).tolist(),
        "joints": joints.astype(float).round(5).tolist(),
        "held_corners": None
        if held_corners is None
        else held_corners.astype(float).round(5).tolist(),
    }


def write_labels(folder: Path, labels: dict[str, list[dict[str, Any]]], camera: Camera) -> None:
    """`labels` holds the hands of each image, under the image's name without its suffix."""
    matrix = [camera.fx, 0, 0, 0, camera.fy, 0, camera.cx, camera.cy, 1]
    open3d = {"width": camera.width, "height": camera.height, "intrinsic_matrix": matrix}
    for name, content in (("camera.json", open3d), ("labels.json", labels)):
        with atomic_write(folder / name) as file:
            file.write(json.dumps(content).encode() + b"\n")
