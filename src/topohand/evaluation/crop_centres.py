"""The centres of a benchmark's crops. The choice moves results by about a millimetre."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topohand.datasets.files import find_in
from topohand.datasets.frame_names import frame_order
from topohand.datasets.records import Part, Sample, Split
from topohand.datasets.registry import Dataset
from topohand.datasets.tables import read_table
from topohand.errors import InputError, error_context
from topohand.geometry import length
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, HAND, WRIST, hand_length
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.estimator import AnyImage, estimate_hand
from topohand.runtime.networks import ModelSet
from topohand.runtime.search.rgbd import Search

UP = np.array([0.0, -1.0, 0.0])
_PLAUSIBLE_MISS, _CHECKED_FRAMES = 0.1, 25
"""Metres between a file's centres and the labels; and the frames that this is checked on."""
_BOX_PASSES = 2
SOURCES = {"detector": "our detector", "truth": "the true joints", "box": "the benchmark's box"}


class Centres:
    """`source` is one of `SOURCES`, or a file or folder of V2V-PoseNet's centres."""

    def __init__(
        self, source: str, dataset: Dataset, part: Part, weights: ModelSet | None = None
    ) -> None:
        self.source, self._skeleton = source, dataset.benchmark.skeleton
        self._weights, split = weights or ModelSet(), dataset.open(part)
        self.file = None if source in SOURCES else _file(Path(source), dataset, part)
        if self.file:
            self._rows = _read(self.file, split)
            self._rows[:, 1] *= -1 if dataset.benchmark.centres_y_up else 1
            self._check(self.file, split)
        if source == "box" and all(split.sample(x).box is None for x in (0, split.count - 1)):
            raise InputError(f"{dataset}: its {part} frames have no boxes; give other --centres")

    def roi(self, index: int, sample: Sample, image: AnyImage) -> HandROI | None:
        """None where the source has no answer. A file gives no heading, so its ROIs point up."""
        if self.file:
            centre = self._rows[index]
            return HandROI(centre, UP, sample.is_left) if np.isfinite(centre).all() else None
        if self.source == "truth":
            return self._true(sample)
        if self.source == "detector" and (found := self.detect(sample, image)):
            return replace(found.roi, is_left=sample.is_left)
        return self._in_box(sample, image)

    def detect(self, sample: Sample, image: AnyImage) -> HandEstimate | None:
        """The likeliest hand on the side that the benchmark has, or failing that on the other."""
        color, depth = (image, None) if isinstance(image, ColorImage) else (None, image)
        search = Search(self._weights, Frame(color, depth, image.camera), AVERAGE_HAND_LENGTH)
        return min(search.find(2), key=lambda hand: hand.is_left != sample.is_left, default=None)

    def _in_box(self, sample: Sample, image: AnyImage) -> HandROI | None:
        """A box has no distance or heading, so the estimator improves on a guess at them."""
        if sample.box is None:
            return None
        middle, wrist = sample.box.mean(0), None if sample.joints is None else sample.joints[WRIST]
        if wrist is None:
            assert isinstance(image, DepthImage)
            readings = image.sample(*np.meshgrid(*np.linspace(sample.box[0], sample.box[1], 20).T))
            if not readings.any():
                return None
        distance = np.quantile(readings[readings > 0], 0.25) if wrist is None else wrist[2]
        centre = image.camera.unproject(np.r_[middle, distance][None])[0]
        roi = HandROI(centre, UP if wrist is None else centre - wrist, sample.is_left)
        networks = self._weights.color if isinstance(image, ColorImage) else self._weights.depth
        for _ in range(_BOX_PASSES):
            better = estimate_hand(networks.estimator, image, roi).roi
            if (
                abs(image.camera.project(better.centre[None]) - middle) < sample.box[1] - middle
            ).all():
                roi = better
        return roi

    def _true(self, sample: Sample) -> HandROI | None:
        joints = sample.joints
        if joints is None or not sample.is_fully_labelled:
            return None
        size = float(hand_length(joints)) if self._skeleton is HAND else AVERAGE_HAND_LENGTH
        return HandROI(joints.mean(0), self._skeleton.heading(joints), sample.is_left, size)

    def _check(self, path: Path, split: Split) -> None:
        rows = np.linspace(0, split.count - 1, _CHECKED_FRAMES, dtype=int)
        pairs = ((self._true(split.sample(row)), self._rows[row]) for row in rows.tolist())
        misses = [length(roi.centre - x) for roi, x in pairs if roi and np.isfinite(x).all()]
        if misses and np.median(misses) > _PLAUSIBLE_MISS:
            raise InputError(
                f"{path}: its centres lie {np.median(misses):.2f} m from the hands; give x, y, z "
                "in millimetres as V2V-PoseNet does, not u, v, depth"
            )


def _file(path: Path, dataset: Dataset, part: Part) -> Path:
    if not path.is_dir():
        return path
    fold = f"_{dataset.variant[1:]}" if dataset.benchmark.has_folds else ""
    return find_in(path, f"center_{part}{fold}_refined.txt*")


def _read(path: Path, split: Split) -> np.ndarray:
    names, rows = read_table(path, 3)
    with error_context(path):
        if len(rows) != split.count:
            raise InputError(
                f"has {len(rows)} centres, but the split has {split.count} frames; give the file "
                "for this split and release"
            )
        return (rows[frame_order(names, [x.name for x in split])] if names else rows) / 1000
