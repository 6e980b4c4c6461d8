"""NYU: depth, labelled in millimetres with y up."""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.files import find_in, reading
from topohand.datasets.records import Part, Sample, Split
from topohand.io.images import read_color

NYU_CAMERA = Camera(588.03, 587.07, 320, 240, 640, 480)
NYU_FIRST_UNSEEN = 2440
_NYU_JOINTS = [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]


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
