"""Our own layout: `color/`, `depth/` or both, with `camera.json` and `labels.json`."""

import json
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.datasets.files import find_in
from topohand.datasets.records import Part, Sample, Split
from topohand.errors import InputError, decoding, error_context
from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
from topohand.io.atomic import atomic_write
from topohand.io.sources.folders import FrameFiles, find_frames

_WIDEST = 1.0
"""Metres that a hand or its object may span. Any more, and the labels are in another unit."""
_CHECKED_FRAMES, _LARGEST_DEPTH_RATIO = 5, 1.8

Coordinate = float | None


class HandLabel(msgspec.Struct, frozen=True):
    """One hand in labels.json. A point that is unknown is null."""

    side: str
    joints: list[tuple[Coordinate, Coordinate, Coordinate] | None] | None = None
    pixels: list[tuple[Coordinate, Coordinate] | None] | None = None
    """Of the 21 joints, or of the hand's centre alone."""
    size: float | None = None
    """Pixels along the longer side of the box round the hand."""
    held_corners: list[tuple[float, float, float]] | None = None
    held_box: tuple[float, float, float, float] | msgspec.UnsetType | None = msgspec.UNSET
    """The held object's left, top, right and bottom in pixels; null if there is none."""

    def __post_init__(self) -> None:
        if self.side.strip().lower() not in ("left", "right"):
            raise ValueError(f"a side must be left or right, not {self.side!r}")
        for given, count in ((self.joints, 21), (self.held_corners, 8)):
            if given and len(given) != count:
                raise ValueError(f"{count} points are needed, not {len(given)}")
            points = label_points(given or [None], 3)
            if np.isinf(points).any() or (abs(points - points[:, None]) > _WIDEST).any():
                raise ValueError("its points are over a metre apart; give metres")

    @property
    def is_left(self) -> bool:
        return self.side.strip().lower() == "left"


def label_points(points: list, width: int) -> Float[np.ndarray, "n width"]:
    """With NaN for those that are unknown."""
    return np.array([point or [None] * width for point in points], float)


def read_label_file(path: Path) -> Any:
    """JSON in which no key of an object is lost to a second one."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise InputError(f"has {twice[0]!r} twice; join the two entries")
        return dict(pairs)

    with error_context(path), decoding("JSON labels"):
        return json.loads(path.read_bytes(), object_pairs_hook=unique)


def read_hand_labels(path: Path) -> dict[str, list[HandLabel]]:
    """The hands of each image, by the image's name."""
    labels = {}
    with error_context(path), decoding("a list of hands for each image's name"):
        for name, hands in read_label_file(path).items():
            fields = [{key.strip().lower(): x for key, x in hand.items()} for hand in hands]
            try:
                labels[name] = msgspec.convert(fields, list[HandLabel], strict=False)
            except msgspec.ValidationError as error:
                raise InputError(f"in {name}, {error}") from error
    return labels


def own(root: Path, part: Part, variant: str) -> Split:
    """A sample for each hand that has joints. A folder may hold `train/` and `test/`."""
    labels = find_in(root, f"{part}/labels.json", "labels.json")
    if labels.parent != root and labels.parent.name.lower() in {"train", "test"} - {part}:
        raise InputError(f"{root}: has no {part}/ beside {labels.parent.name}/; add one")
    camera = replace(Camera.load(labels.with_name("camera.json")), world_from_camera=None)
    frames = {frame.path.stem: frame for frame in find_frames(labels.parent)}
    samples = []
    for name, hands in read_hand_labels(labels).items():
        if not (frame := frames.get(name) or frames.get(Path(name).stem)):
            raise InputError(f"{labels}: labels {name}, but there is no image of that name; add it")
        samples += [_sample(frame, camera, hand) for hand in hands if hand.joints]
    images = [file for frame in frames.values() for file in frame.files]
    files = [labels, labels.with_name("camera.json"), *images]
    split = Split(len(samples), samples.__getitem__, files)
    if samples and next(iter(frames.values())).must_be_depth:
        _check_depth_unit(split)
    return split


def _sample(files: FrameFiles, camera: Camera, hand: HandLabel) -> Sample:
    return Sample(
        str(files.path),
        camera,
        label_points(hand.joints or [], 3),
        hand.is_left,
        files.color if files.must_be_depth else files.path,
        corners=np.array(hand.held_corners) if hand.held_corners else None,
        read_frame=partial(_frame, files, camera),
    )


def _frame(files: FrameFiles, camera: Camera) -> Frame:
    raw = files.read(camera)
    with error_context(files.path):
        return Frame.checked(raw.color, raw.depth, camera)


def _check_depth_unit(split: Split) -> None:
    ratios: list[float] = []
    for sample in split.some_labelled(_CHECKED_FRAMES):
        depth = sample.image(color=False)
        assert isinstance(depth, DepthImage)
        assert sample.joints is not None
        surface = depth.sample(*depth.camera.project(sample.joints).T)
        ratios += list((surface / sample.joints[:, 2])[surface > 0])
    # Joints that miss the hand see what lies behind it, so the nearer readings decide.
    ratio = np.quantile(ratios, 0.25) if ratios else 1.0
    if not 1 / _LARGEST_DEPTH_RATIO < ratio < _LARGEST_DEPTH_RATIO:
        raise InputError(
            f"{split.files[0]}: the depth at its joints is {ratio:.3g} times their distance; "
            "give camera.json a depth_scale, in metres for each unit"
        )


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
