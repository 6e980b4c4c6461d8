"""Our own layout: `color/`, `depth/` or both, with `camera.json` and `labels.json`."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.records import Part, Sample, Split, inside, reading
from topohand.depth import default_scale
from topohand.errors import InputError
from topohand.io.folders import FrameFiles, find_frames
from topohand.io.pictures import read_depth

_LONGEST_HAND = 0.5


def own(root: Path, part: Part, variant: str) -> Split:
    """A sample for each hand that has joints. A folder may hold `train/` and `test/`."""
    labels = inside(root / part if (root / part).is_dir() else root, "labels.json")
    camera = Camera.load(labels.with_name("camera.json"))
    frames = {frame.path.stem: frame for frame in find_frames(labels.parent)}
    if camera.depth_camera:
        raise InputError(f"{labels.parent}: to learn from, depth must be registered to the colour")
    with reading(labels):
        named = dict(json.loads(labels.read_bytes())).items()
        if missing := next((name for name, _ in named if name not in frames), None):
            raise InputError(f"labels {missing}, but there is no picture of that name; add it")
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
