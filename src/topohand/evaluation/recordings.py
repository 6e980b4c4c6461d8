"""Scores `HandTracker`'s rows, end to end, against a labelled folder or a labelled clip.

Unlike a benchmark, nothing tells the tracker where a hand is or which side it has.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from topohand.datasets.own import HandLabel, label_points, read_hand_labels, read_label_file
from topohand.errors import InputError, decoding, error_context
from topohand.evaluation.metrics import Metrics, procrustes
from topohand.geometry import length
from topohand.geometry.skeleton import HAND, THUMB_TIP, WRIST
from topohand.hand import Hand
from topohand.io.results.schema import Row

_FOUND_WITHIN = 0.5
"""Hand sizes between the centres of a label and of a hand, in the image."""
_BEYOND_KNUCKLES = [end for start, end in HAND.bones if start != WRIST]
"""Labellers disagree by a centimetre or two on the other joints."""
_FINGERS = ("index", "middle", "ring", "little")

Side = Literal["left", "right"]
Spans = list[tuple[int, int]]
"""Of frames, each with both its ends."""


class ClipLabels(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """When something is true of the left or the right hand."""

    visible: dict[Side, Spans]
    centres: list[tuple[int, Side, float, float, float]] = []
    """A frame, a side, and in pixels that hand's centre and size."""
    still: dict[Side, Spans] = {}
    holding: dict[Side, Spans] = {}
    empty: dict[Side, Spans] = {}
    right_pinches: dict[Literal["index", "middle", "ring", "little"], Spans] = {}


def labels_of(recording: Path) -> Path:
    """A folder's labels.json, also for its color/ or depth/; or the .json of a clip's name."""
    if not recording.is_dir():
        return recording.with_suffix(".json")
    is_stream = recording.name in ("color", "depth") and not (recording / "labels.json").exists()
    return (recording.parent if is_stream else recording) / "labels.json"


class LabelledRecording:
    def __init__(self, labels: Path) -> None:
        self._path, stored = labels, read_label_file(labels)
        camera = labels.with_name("camera.json")
        self.camera_file = camera if camera.is_file() else None
        self._labels: ClipLabels | dict[str, list[HandLabel]]
        with error_context(labels), decoding("the labels of a folder or of a clip"):
            is_clip = isinstance(stored.get("visible"), dict)
            self._labels = (
                msgspec.convert(stored, ClipLabels) if is_clip else read_hand_labels(labels)
            )

    def metrics(self, rows: Iterable[Row], with_objects: bool) -> Metrics:
        rows = list(rows)
        with_objects = with_objects or any(x.held_object for row in rows for x in row.hands)
        with error_context(self._path):
            if isinstance(self._labels, ClipLabels):
                return {"frames": len(rows)} | _clip_metrics(self._labels, rows, with_objects)
            values = defaultdict(list)
            for labels, hands in _by_image(self._labels, rows):
                for name, value in self._frame_values(labels, hands, with_objects):
                    values[name].append(value)
        return {"frames": len(self._labels)} | {x: float(np.mean(values[x])) for x in values}

    def _frame_values(
        self, labels: list[HandLabel], hands: list[Hand], with_objects: bool
    ) -> Iterator[tuple[str, float]]:
        surplus = max(len(hands) - len(labels), 0)
        yield "extra_hands" if labels else "false_hands_per_empty_frame", surplus
        for label in labels:
            if not (label.pixels and len(label.pixels) in (1, 21) and label.size):
                raise InputError(
                    "a hand lacks its size, or its 21 pixels or their centre; add them"
                )
            pixels = label_points(label.pixels, 2)
            near = [x for x in hands if _centre_gap(x, pixels) < _FOUND_WITHIN * label.size]
            hand = min(near, key=lambda x: _centre_gap(x, pixels), default=None)
            yield "found", hand is not None
            if hand:
                yield "side", (hand.side == "left") == label.is_left
            if hand and len(pixels) > 1:
                yield "pixel_error_pct", 100 * np.nanmean(length(hand.pixels - pixels)) / label.size
            if hand and label.joints:
                yield from self._joint_values(hand.joints, label_points(label.joints, 3))
            held = hand.held_object if hand else None
            if with_objects and label.held_box is None:
                yield "false_objects", held is not None
            elif with_objects and isinstance(label.held_box, tuple):
                yield "object_overlap", _iou(held.pixels, label.held_box) if held else 0.0

    def _joint_values(self, joints: np.ndarray, truth: np.ndarray) -> Iterator[tuple[str, float]]:
        known = np.isfinite(truth).all(1)
        aligned = procrustes(joints[None, known], truth[None, known], may_mirror=False)
        yield "aligned_mm", 1000 * length(aligned - truth[known]).mean()
        # Without a camera the distance is a guess.
        if self.camera_file:
            errors = 1000 * length(joints - truth)
            yield "camera_mm", np.nanmean(errors)
            yield "fingers_mm", np.nanmean(errors[_BEYOND_KNUCKLES])


def _by_image(
    labels: dict[str, list[HandLabel]], rows: list[Row]
) -> Iterator[tuple[list[HandLabel], list[Hand]]]:
    found = {name: row.hands for row in rows for name in (Path(row.source).stem, row.source)}
    for name, hands in labels.items():
        if name not in found:
            raise InputError(f"labels {name}, but there is no frame of that name; add it")
        yield hands, found[name]


def _centre_gap(hand: Hand, pixels: np.ndarray) -> float:
    """Over the joints that are labelled, if the label is not just a centre."""
    return float(length(np.nanmean(hand.pixels - pixels, axis=0)))


def _iou(points: np.ndarray, box: Sequence[float]) -> float:
    """Of the box round `points`, and another."""
    lows, highs = np.array([points.min(0), box[:2]]), np.array([points.max(0), box[2:]])
    common = (highs.min(0) - lows.max(0)).clip(0).prod()
    return float(common / ((highs - lows).prod(1).sum() - common))


def _clip_metrics(labels: ClipLabels, rows: list[Row], with_objects: bool) -> Metrics:
    tracks = {
        side: [next((x for x in row.hands if x.side == side), None) for row in rows]
        for side in ("left", "right")
    }

    def during(side: str, spans: Spans) -> list[Hand | None]:
        if not all(0 <= first <= last < len(rows) for first, last in spans):
            raise InputError(f"names frames beyond the {len(rows)} that there are; check the clip")
        return [hand for first, last in spans for hand in tracks[side][first : last + 1]]

    def is_placed(frame: int, side: str, u: float, v: float, size: float) -> bool:
        (hand,) = during(side, [(frame, frame)])
        return bool(hand and _centre_gap(hand, np.array([[u, v]])) < _FOUND_WITHIN * size)

    def holding_shares(spans: dict[Side, Spans]) -> list[float]:
        by_side = [during(*entry) for entry in spans.items()] if with_objects else []
        return [float(np.mean([bool(x and x.held_object) for x in hands])) for hands in by_side]

    expected = [tracks[side] for side in labels.visible]
    reported = [hand for row in rows for hand in row.hands]
    turns = [
        np.trace(before.wrist_pose[:3, :3].T @ after.wrist_pose[:3, :3])
        for track in expected
        for before, after in pairwise(track)
        if before and after
    ]
    pinches = [
        _pinch(hand, _FINGERS.index(finger))
        for finger, spans in labels.right_pinches.items()
        for hand in during("right", spans)
    ]
    still = [length(x.joints[WRIST]) for entry in labels.still.items() for x in during(*entry) if x]
    low, median, high = np.percentile(still or [np.nan], [5, 50, 95])
    metrics = {
        "found": _mean([bool(x) for entry in labels.visible.items() for x in during(*entry)]),
        "placed": _mean([is_placed(*centre) for centre in labels.centres]),
        "wrong_hands": (len(reported) - sum(bool(x) for y in expected for x in y)) / len(rows),
        # The trace of a quarter turn is 1.
        "flips": int(np.less(turns, 1).sum()),
        "extra_ids": max(len({hand.id for hand in reported}) - len(expected), 0),
        "pinch_finger": _mean([is_right for is_right, _ in pinches]),
        "pinch_mm": 1000 * float(np.median([gap for _, gap in pinches] or [np.nan])),
        "drift_pct": float(100 * (high - low) / median),
        "held": min(holding_shares(labels.holding), default=np.nan),
        "false_held": max(holding_shares(labels.empty), default=np.nan),
    }
    return {name: value for name, value in metrics.items() if np.isfinite(value)}


def _pinch(hand: Hand | None, finger: int) -> tuple[bool, float]:
    """Whether that finger's tip is the nearest to the thumb's, and the gap between them."""
    if hand is None:
        return False, np.inf
    gaps = length(hand.joints[THUMB_TIP + 4 :: 4] - hand.joints[THUMB_TIP])
    return bool(gaps.argmin() == finger), float(gaps[finger])


def _mean(values: list[bool]) -> float:
    return float(np.mean(values)) if values else np.nan
