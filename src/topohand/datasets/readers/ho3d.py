"""HO-3D: colour and depth with MANO's labels, in metres and OpenGL's axes."""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.files import find_in, reading
from topohand.datasets.records import FROM_OPENGL, ManoPose, Part, Sample, Split
from topohand.datasets.submissions import read_test_labels
from topohand.datasets.tables import read_words
from topohand.geometry import rotation_from_vector
from topohand.hand_model.layer import JOINT_ORDER
from topohand.io.images import read_color
from topohand.io.safe_pickle import read_pickle

_HO3D_METRES = 0.00012498664727900177


def ho3d(root: Path, part: Part, variant: str) -> Split:
    """v2 or v3. Test frames have only their wrist, unless `evaluation_xyz.json` is there too."""
    listing = find_in(root, "train.txt" if part == "train" else "evaluation.txt")
    names, folder = [words[0] for words in read_words(listing)], listing.with_suffix("")
    truth = read_test_labels(listing.parent, len(names)) if part == "test" else {}

    def depth(path: Path) -> np.ndarray:
        return read_color(path).values @ np.array([1, 256, 0], np.float32) * _HO3D_METRES

    def sample(index: int) -> Sample:
        sequence, _, frame = names[index].partition("/")
        meta = folder / sequence / f"meta/{frame}.pkl"
        color = folder / sequence / f"rgb/{frame}.png"
        with reading(meta):
            stored = read_pickle(meta)
            if stored["handJoints3D"] is None:
                return Sample(str(meta), Camera.guess(640, 480), None)
            joints, mano, box = np.full((21, 3), np.nan), None, stored.get("handBoundingBox")
            if part == "train":
                joints, pose = stored["handJoints3D"], stored["handPose"].ravel()
                palm = FROM_OPENGL[:, None] * rotation_from_vector(pose[:3])
                mano = ManoPose(palm, pose[3:], stored["handBeta"].ravel(), "from-flat")
            else:
                joints[0] = stored["handJoints3D"]
            return Sample(
                str(meta),
                Camera.from_matrix(stored["camMat"]),
                (truth["xyz"][index] if "xyz" in truth else joints)[JOINT_ORDER] * FROM_OPENGL,
                color_file=color if color.is_file() else color.with_suffix(".jpg"),
                read_depth=partial(depth, folder / sequence / f"depth/{frame}.png"),
                vertices=truth["verts"][index] * FROM_OPENGL if "verts" in truth else None,
                mano=mano,
                corners=stored["objCorners3D"].reshape(8, 3) * FROM_OPENGL,
                box=None if box is None else np.reshape(box, (2, 2)),
            )

    return Split(len(names), sample, [listing])
