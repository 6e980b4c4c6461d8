"""FPHA in its depth camera, and FP-HO, its part with object poses, in the colour camera.

The two cameras are not registered, so each has only its own images.
"""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.files import find_in, millimetre_png, model_corners, reading
from topohand.datasets.readers.hands17 import HANDS17_ORDER, SR300_CAMERA
from topohand.datasets.records import Part, Sample, Split
from topohand.datasets.tables import NamedRows, read_words
from topohand.errors import InputError

COLOR_CAMERA = Camera(1395.749023, 1395.749268, 935.732544, 540.681030, 1920, 1080)
_COLOR_FROM_WORLD = np.array(
    [
        [0.999988496304, -0.00468848412856, 0.000982563360594, 0.0257],
        [0.00469115935266, 0.999985218048, -0.00273845880292, 0.00122],
        [-0.000969709653873, 0.00274303671904, 0.99999576807, 0.003902],
    ]
)
_TRAINING_SUBJECTS = ("Subject_1", "Subject_3", "Subject_4")
_FAULTY = ("Subject_2/close_milk/4", "Subject_2/put_tea_bag/2", "Subject_4/flip_sponge/2")


def fpha(root: Path, part: Part, variant: str) -> Split:
    """The action split, or with the variant "subject" the subject split."""

    def sample(sequence: str, skeletons: NamedRows, index: int) -> Sample:
        frame, joints = _joints(skeletons, index)
        path = videos / sequence / f"depth/depth_{frame:04d}.png"
        depth, seen = partial(millimetre_png, path), _is_seen(part, variant)
        return Sample(str(path), SR300_CAMERA, joints, read_depth=depth, is_seen=seen)

    videos, sequences = find_in(root, "Video_files"), _sequences(root, part, variant)
    return Split.chain(
        [Split(len(x), partial(sample, name, x), [x.path]) for name, x in sequences.items()]
    )


def fp_ho(root: Path, part: Part, variant: str) -> Split:
    """Corners are those of the box along the object model's own axes."""

    def sample(sequence: str, skeletons: NamedRows, poses: NamedRows, index: int) -> Sample:
        frame, joints = _joints(skeletons, index)
        name = sequence.split("/")[1].partition("_")[2]
        name = "juice_bottle" if name == "juice" else name
        model = videos.parent / f"Object_models/{name}_model/{name}_model.ply"
        posed_frame, values = poses[index]
        if posed_frame != skeletons[index][0]:
            raise InputError(f"{poses.path}: has frame {posed_frame} where the hand has {frame}")
        pose = values.reshape(4, 4).T
        corners = model_corners(model) @ pose[:3, :3].T + pose[:3, 3] / 1000
        joints, corners = (
            np.c_[x, np.ones(len(x))] @ _COLOR_FROM_WORLD.T for x in (joints, corners)
        )
        path, seen = videos / sequence / f"color/color_{frame:04d}.jpeg", _is_seen(part, variant)
        return Sample(
            str(path), COLOR_CAMERA, joints, color_file=path, is_seen=seen, corners=corners
        )

    videos, parts = find_in(root, "Video_files"), []
    objects = find_in(root, "Object_6D_pose_annotation_v1_1", "Object_6D_pose_annotation_v1")
    for sequence, skeletons in _sequences(root, part, variant).items():
        if (path := objects / sequence / "object_pose.txt").is_file():
            poses = NamedRows(path, 16)
            count = min(len(skeletons), len(poses))
            parts.append(
                Split(count, partial(sample, sequence, skeletons, poses), [skeletons.path, path])
            )
    return Split.chain(parts)


def _sequences(root: Path, part: Part, variant: str) -> dict[str, NamedRows]:
    hands = find_in(root, "Hand_pose_annotation_v1_1", "Hand_pose_annotation_v1")
    if variant:
        names = [
            x.parent.relative_to(hands).as_posix() for x in sorted(hands.glob("*/*/*/skeleton.txt"))
        ]
        names = [x for x in names if x.startswith(_TRAINING_SUBJECTS) == (part == "train")]
    else:
        listing = find_in(root, "data_split_action_recognition.txt")
        names = [words[0] for words in read_words(listing)]
        with reading(listing):
            border = names.index("Test")
        names = names[1:border] if part == "train" else names[border + 1 :]
    return {x: NamedRows(hands / x / "skeleton.txt", 63) for x in names if x not in _FAULTY}


def _joints(skeletons: NamedRows, index: int) -> tuple[int, np.ndarray]:
    frame, xyz = skeletons[index]
    with reading(skeletons.path):
        return int(frame), xyz.reshape(21, 3)[HANDS17_ORDER] / 1000


def _is_seen(part: Part, variant: str) -> bool:
    return part == "train" or not variant
