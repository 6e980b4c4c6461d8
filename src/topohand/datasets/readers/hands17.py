"""HANDS 2017: depth, labelled in millimetres."""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.files import find_in, millimetre_png
from topohand.datasets.records import Part, Sample, Split
from topohand.datasets.tables import NamedRows

SR300_CAMERA = Camera(475.065948, 475.065857, 315.944855, 245.287079, 640, 480)
HANDS17_ORDER = [0, 1, 6, 7, 8, 2, 9, 10, 11, 3, 12, 13, 14, 4, 15, 16, 17, 5, 18, 19, 20]
_HELD_OUT = 0.05
"""HANDS 2017's test labels are secret; a local test takes this part of the training frames."""
_BOX_MARGIN = 20
"""Pixels."""


def hands17(root: Path, part: Part, variant: str) -> Split:
    """The frame task. The variant "holdout" tests on the end of the training set instead."""
    if part == "test" and not variant:
        boxes = NamedRows(find_in(root, "frame/BoundingBox.txt"), 4)
        return Split(len(boxes), partial(_boxed_sample, boxes), [boxes.path])
    rows = NamedRows(find_in(root, "training/Training_Annotation.txt"), 63)
    trained = int(len(rows) * (1 - _HELD_OUT)) if variant else len(rows)
    chosen = range(trained) if part == "train" else range(trained, len(rows))

    def sample(index: int) -> Sample:
        name, xyz = rows[chosen[index]]
        path, joints = rows.path.parent / "images" / name, xyz.reshape(21, 3)[HANDS17_ORDER] / 1000
        return Sample(str(path), SR300_CAMERA, joints, read_depth=partial(millimetre_png, path))

    return Split(len(chosen), sample, [rows.path])


def _boxed_sample(boxes: NamedRows, index: int) -> Sample:
    name, numbers = boxes[index]
    path, box = boxes.path.parent / "images" / name, numbers.reshape(2, 2).cumsum(0)

    def depth() -> np.ndarray:
        whole = millimetre_png(path)
        (left, top), (right, bottom) = box + np.array([[-_BOX_MARGIN], [_BOX_MARGIN]])
        v, u = np.ogrid[: whole.shape[0], : whole.shape[1]]
        return whole * ((left < u) & (u < right) & (top < v) & (v < bottom))

    return Sample(str(path), SR300_CAMERA, None, read_depth=depth, box=box)
