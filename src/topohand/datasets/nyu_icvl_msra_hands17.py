"""NYU, ICVL, MSRA15 and HANDS 2017. Their labels are in millimetres."""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.records import FROM_OPENGL, Part, Sample, Split, find_in, reading
from topohand.datasets.tables import NamedRows, read_words
from topohand.io.images import read_color, read_depth

NYU_CAMERA = Camera(588.03, 587.07, 320, 240, 640, 480)
ICVL_CAMERA = Camera(240.99, 240.96, 160, 120, 320, 240)
MSRA_CAMERA = Camera(241.42, 241.42, 160, 120, 320, 240)
SR300_CAMERA = Camera(475.065948, 475.065857, 315.944855, 245.287079, 640, 480)

# For each of our joints, the benchmark's.
MSRA_ORDER = [0, 17, 18, 19, 20, *range(1, 17)]
HANDS17_ORDER = [0, 1, 6, 7, 8, 2, 9, 10, 11, 3, 12, 13, 14, 4, 15, 16, 17, 5, 18, 19, 20]
_NYU_JOINTS = [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]

NYU_FIRST_UNSEEN = 2440
MSRA_SUBJECTS = tuple(f"P{number}" for number in range(9))
_MSRA_GESTURES = (*"123456789", "I", "IP", "L", "MP", "RP", "T", "TIP", "Y")
_ICVL_EMPTY = 32001
_HELD_OUT = 0.05
"""HANDS 2017's test labels are secret; a local test takes this part of the training frames."""
_BOX_MARGIN = 20
"""Pixels."""


def millimetre_png(path: Path) -> np.ndarray:
    depth = read_depth(path)
    return np.where(depth == _ICVL_EMPTY, 0, depth) / np.float32(1000)


def nyu(root: Path, part: Part, variant: str) -> Split:
    """The frontal camera and the 14 joints that are scored."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    labels = find_in(root, f"{part}/joint_data.mat")
    with reading(labels):
        try:
            stored = loadmat(labels, variable_names=["joint_xyz"])["joint_xyz"]
        except MatReadError as error:
            raise ValueError(error) from error
        joints = stored[0][:, _NYU_JOINTS] * [0.001, -0.001, 0.001]

    def depth(path: Path) -> np.ndarray:
        return read_color(path).values @ np.array([0, 0.256, 0.001], np.float32)

    def sample(index: int) -> Sample:
        path = labels.with_name(f"depth_1_{index + 1:07d}.png")
        seen = part == "train" or index < NYU_FIRST_UNSEEN
        return Sample(
            str(path), NYU_CAMERA, joints[index], read_depth=partial(depth, path), is_seen=seen
        )

    return Split(len(joints), sample, [labels])


def icvl(root: Path, part: Part, variant: str) -> Split:
    """With the rotated copies. The few training images that the download lacks are unlabelled."""
    names = (
        ["Training/labels.txt"] if part == "train" else [f"Testing/test_seq_{n}.txt" for n in "12"]
    )

    def sample(rows: NamedRows, index: int) -> Sample:
        name, uvd = rows[index]
        path = rows.path.parent / "Depth" / name
        is_there = part == "test" or (path.is_file() and path.stat().st_size > 0)
        joints = ICVL_CAMERA.unproject(uvd.reshape(16, 3) / [1, 1, 1000]) if is_there else None
        return Sample(
            str(path), ICVL_CAMERA, joints, True, read_depth=partial(millimetre_png, path)
        )

    tables = [NamedRows(find_in(root, name), 48) for name in names]
    return Split.chain([Split(len(rows), partial(sample, rows), [rows.path]) for rows in tables])


def msra(root: Path, part: Part, variant: str) -> Split:
    """`variant` is the subject who is left out to be tested on; without one, all are tested."""
    folder = find_in(root, "P0").parent
    tested = [variant] if variant else MSRA_SUBJECTS
    subjects = [x for x in MSRA_SUBJECTS if (x in tested) == (part == "test")]
    gestures = [folder / subject / gesture for subject in subjects for gesture in _MSRA_GESTURES]
    return Split.chain([_msra_gesture(gesture, part) for gesture in gestures])


def _msra_gesture(folder: Path, part: Part) -> Split:
    labels = folder / "joint.txt"
    rows = read_words(labels)
    with reading(labels):
        joints = np.array(rows[1:], float).reshape(int(rows[0][0]), 21, 3)
    joints = joints[:, MSRA_ORDER] * FROM_OPENGL / 1000

    def sample(index: int) -> Sample:
        path = folder / f"{index:06d}_depth.bin"
        depth = partial(_msra_depth, path)
        return Sample(
            str(path), MSRA_CAMERA, joints[index], read_depth=depth, is_seen=part == "train"
        )

    return Split(len(joints), sample, [labels])


def _msra_depth(path: Path) -> np.ndarray:
    with reading(path):
        data, depth = path.read_bytes(), np.zeros((240, 320), np.float32)
        left, top, right, bottom = np.frombuffer(data, "<i4", 6)[2:].tolist()
        depth[top:bottom, left:right] = np.frombuffer(data, "<f4", offset=24).reshape(
            bottom - top, -1
        )
    return depth / 1000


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
    name, (x, y, width, height) = boxes[index]
    path = boxes.path.parent / "images" / name

    def depth() -> np.ndarray:
        whole = millimetre_png(path)
        v, u = np.ogrid[: whole.shape[0], : whole.shape[1]]
        beyond = np.maximum(
            abs(u - x - width / 2) - width / 2, abs(v - y - height / 2) - height / 2
        )
        return whole * (beyond < _BOX_MARGIN)

    return Sample(str(path), SR300_CAMERA, None, read_depth=depth)
