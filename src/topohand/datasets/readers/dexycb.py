"""DexYCB, by subject, sequence, camera and frame, counting the frames without labels."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.datasets.files import find_in, millimetre_png, model_corners, reading
from topohand.datasets.records import ManoPose, Part, Sample, Split
from topohand.errors import InputError
from topohand.geometry import rotation_from_vector

_SUBJECTS, _SEQUENCES = 10, 100
_SERIALS = (
    *("836212060125", "839512060362", "840412060917", "841412060263"),
    *("932122060857", "932122060861", "932122061900", "932122062010"),
)
_YCB_NUMBERS = (*range(2, 12), 19, 21, 24, 25, 35, 36, 37, 40, 51, 52, 61)
"""What the name of each object's folder begins with, in the order of the ids."""


def dexycb(root: Path, part: Part, variant: str) -> Split:
    """`variant` is the setup: s0 unless given. Training may lack whole subjects."""
    root, setup, parts = find_in(root, "calibration").parent, variant or "s0", []
    for subject in range(1, _SUBJECTS + 1):
        views = [
            (position, serial)
            for position in range(_SEQUENCES)
            for camera, serial in enumerate(_SERIALS)
            if _part_of(setup, subject, position, camera) == part
        ]
        metas = sorted(root.glob(f"[!.]*-subject-{subject:02d}/[!.]*/meta.yml")) if views else []
        # A sequence's part, and every later sample's index, follow from its place among the rest.
        if views and len(metas) != _SEQUENCES and (metas or part == "test"):
            raise InputError(
                f"{root}: has {len(metas)} of subject {subject}'s {_SEQUENCES} sequences, which "
                f"the {part} split of {setup} needs; unpack that subject's whole download there"
            )
        for position, serial in views if metas else ():
            meta = metas[position]
            view = partial(_sample, root, meta, serial, part == "train" or setup != "s1")
            with reading(meta):
                parts.append(Split(int(_yaml(meta)["num_frames"]), view, [meta]))
    return Split.chain(parts)


def _part_of(setup: str, subject: int, position: int, camera: int) -> str:
    if setup == "s0":
        return "train" if position % 5 != 4 else "test" if subject > 2 else "validation"
    key, validation, test = {
        "s1": (subject, [7], [8, 9]),
        "s2": (camera, [6], [7]),
        "s3": (position // 5, [3, 19], [7, 11, 15]),
    }[setup]
    return "test" if key in test else "validation" if key in validation else "train"


def _sample(root: Path, meta: Path, serial: str, is_seen: bool, frame: int) -> Sample:
    folder, lens_file = meta.parent / serial, root / f"calibration/intrinsics/{serial}_640x480.yml"
    with reading(lens_file):
        lens = _yaml(lens_file)["color"]
        camera = Camera(lens["fx"], lens["fy"], lens["ppx"], lens["ppy"], 640, 480)
    with reading(meta):
        sequence = _yaml(meta)
        is_left, grasped = sequence["mano_sides"][0] == "left", sequence["ycb_grasp_ind"]
        number = _YCB_NUMBERS[sequence["ycb_ids"][grasped] - 1]
        shape = _yaml(root / f"calibration/mano_{sequence['mano_calib'][0]}/mano.yml")["betas"]
    labels = folder / f"labels_{frame:06d}.npz"
    with reading(labels), np.load(labels) as stored:
        joints = stored["joint_3d"][0]
        pose = stored["pose_m"][0]
        placing = stored["pose_y"][grasped]
    # A left hand's pose and shape are in terms of the left file, faults included.
    mano = ManoPose(rotation_from_vector(pose[:3]), pose[3:48], np.array(shape), "components")
    return Sample(
        str(labels),
        camera,
        None if (joints == -1).all() else joints,
        is_left,
        folder / f"color_{frame:06d}.jpg",
        partial(millimetre_png, folder / f"aligned_depth_to_color_{frame:06d}.png"),
        is_seen,
        mano=None if is_left else mano,
        corners=model_corners(_model(root, number)) @ placing[:, :3].T + placing[:, 3],
    )


@cache
def _model(root: Path, number: int) -> Path:
    return find_in(root, f"models/{number:03d}_*/textured_simple.obj")


@cache
def _yaml(path: Path) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        pass

    def as_list(loader: Loader, node: Any) -> list:
        return loader.construct_sequence(node)

    Loader.add_constructor("tag:yaml.org,2002:python/tuple", as_list)
    with reading(path):
        try:
            return yaml.load(path.read_bytes(), Loader)
        except yaml.YAMLError as error:
            raise ValueError(error) from error
