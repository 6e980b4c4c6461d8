"""MSRA15: depth of nine subjects, labelled in millimetres with y up and z backwards."""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.files import find_in, reading
from topohand.datasets.records import FROM_OPENGL, Part, Sample, Split
from topohand.datasets.tables import read_words

MSRA_CAMERA = Camera(241.42, 241.42, 160, 120, 320, 240)
MSRA_ORDER = [0, 17, 18, 19, 20, *range(1, 17)]
MSRA_SUBJECTS = tuple(f"P{number}" for number in range(9))
_MSRA_GESTURES = (*"123456789", "I", "IP", "L", "MP", "RP", "T", "TIP", "Y")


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
