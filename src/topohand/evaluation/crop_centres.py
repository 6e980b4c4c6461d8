"""Where the crops of a benchmark are aimed. The choice moves results by about a millimetre."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topohand.datasets.records import Part, Sample, Split, find_in, reading
from topohand.datasets.registry import Dataset
from topohand.datasets.tables import read_words
from topohand.errors import InputError
from topohand.geometry import length
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, HAND, hand_length
from topohand.images.color import ColorImage
from topohand.images.frame import Frame
from topohand.runtime.estimate import HandROI
from topohand.runtime.estimator import AnyImage
from topohand.runtime.networks import ModelSet
from topohand.runtime.search.rgbd import Search

UP = np.array([0.0, -1.0, 0.0])
_PLAUSIBLE_MISS, _CHECKED_FRAMES = 0.1, 25
"""Metres between a file's centres and the labels; and the frames that this is checked on."""


class Centres:
    """`source` is "detector", "truth", or a file or folder of V2V-PoseNet's centres."""

    def __init__(self, source: str, dataset: Dataset, part: Part, split: Split) -> None:
        self.source, self._skeleton, self._weights = source, dataset.benchmark.skeleton, ModelSet()
        self.file = None if source in ("detector", "truth") else _file(Path(source), dataset, part)
        if self.file:
            self._rows = _read(self.file, split) * [
                1,
                -1 if dataset.benchmark.centres_y_up else 1,
                1,
            ]
            self._check(self.file, split)

    def roi(self, index: int, sample: Sample, image: AnyImage) -> HandROI | None:
        """None where the source has no answer. A file gives no heading, so its aims point up."""
        if self.file:
            centre = self._rows[index]
            return HandROI(centre, UP, sample.is_left) if np.isfinite(centre).all() else None
        return self.detected(sample, image) if self.source == "detector" else self._true(sample)

    def detected(self, sample: Sample, image: AnyImage) -> HandROI | None:
        """The likeliest hand on the side that the benchmark has, or failing that on the other."""
        color, depth = (image, None) if isinstance(image, ColorImage) else (None, image)
        found = Search(self._weights, Frame(color, depth, sample.camera), AVERAGE_HAND_LENGTH).find(
            2
        )
        found.sort(key=lambda hand: hand.is_left != sample.is_left)
        return replace(found[0].roi, is_left=sample.is_left) if found else None

    def _true(self, sample: Sample) -> HandROI | None:
        joints = sample.joints
        if joints is None or not np.isfinite(joints).all():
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
    rows = read_words(path)
    if len(rows) != split.count:
        raise InputError(
            f"{path}: has {len(rows)} centres, but the split has {split.count} frames; give the "
            "file for this split and release"
        )
    with reading(path):
        centres = [[np.nan] * 3 if words[0] == "invalid" else words for words in rows]
        return np.array(centres, float).reshape(len(rows), 3) / 1000
