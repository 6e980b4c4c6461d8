"""HO-3D, FreiHAND and ObMan: colour images labelled with MANO, in metres."""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.object_boxes import model_corners
from topohand.datasets.records import FROM_OPENGL, ManoPose, Part, Sample, Split, find_in, reading
from topohand.datasets.submissions import read_json_array
from topohand.datasets.tables import read_words
from topohand.errors import InputError
from topohand.geometry import rotation_from_vector
from topohand.hand_model.layer import JOINT_ORDER
from topohand.io.images import read_color
from topohand.io.safe_pickle import read_pickle

HO3D_ORDER = JOINT_ORDER
"""For each of our joints, the benchmark's: it keeps MANO's order."""
_HO3D_METRES = 0.00012498664727900177
_FREIHAND_VERSIONS = 4
_OBMAN_CAMERA = Camera(480, 480, 128, 128, 256, 256)


def ho3d(root: Path, part: Part, variant: str) -> Split:
    """v2 or v3. Test frames have only their wrist, unless `evaluation_xyz.json` is there too."""
    listing = find_in(root, "train.txt" if part == "train" else "evaluation.txt")
    names, folder = [words[0] for words in read_words(listing)], listing.with_suffix("")
    truth = _test_labels(listing.parent, len(names)) if part == "test" else {}

    def depth(path: Path) -> np.ndarray:
        return read_color(path).values @ np.array([1, 256, 0], np.float32) * _HO3D_METRES

    def sample(index: int) -> Sample:
        sequence, _, frame = names[index].partition("/")
        meta, color = (
            folder / sequence / f"meta/{frame}.pkl",
            folder / sequence / f"rgb/{frame}.png",
        )
        with reading(meta):
            stored = read_pickle(meta)
            if stored["handJoints3D"] is None:
                return Sample(str(meta), Camera.guess(640, 480), None)
            joints, mano = np.full((21, 3), np.nan), None
            if part == "train":
                joints, pose = stored["handJoints3D"], stored["handPose"].ravel()
                palm = FROM_OPENGL[:, None] * rotation_from_vector(pose[:3])
                mano = ManoPose(palm, pose[3:], stored["handBeta"].ravel(), "from-flat")
            else:
                joints[0] = stored["handJoints3D"]
            return Sample(
                str(meta),
                Camera.from_matrix(stored["camMat"]),
                (truth["xyz"][index] if "xyz" in truth else joints)[HO3D_ORDER] * FROM_OPENGL,
                color_file=color if color.is_file() else color.with_suffix(".jpg"),
                read_depth=partial(depth, folder / sequence / f"depth/{frame}.png"),
                vertices=truth["verts"][index] * FROM_OPENGL if "verts" in truth else None,
                mano=mano,
                corners=stored["objCorners3D"].reshape(8, 3) * FROM_OPENGL,
            )

    return Split(len(names), sample, [listing])


def freihand(root: Path, part: Part, variant: str) -> Split:
    """Training has all four versions of each frame. Test labels are a download of their own."""
    name = "training" if part == "train" else "evaluation"
    cameras_file = find_in(root, f"{name}_K.json")
    folder, cameras = cameras_file.parent, read_json_array(cameras_file, 3, 3)
    if part == "train":
        shapes = {"xyz": (21, 3), "mano": (1, 61)}
        labels = {x: _rows(folder / f"training_{x}.json", len(cameras), *shapes[x]) for x in shapes}
    else:
        labels = _test_labels(folder, len(cameras))

    def sample(index: int) -> Sample:
        row, path = index % len(cameras), folder / name / f"rgb/{index:08d}.jpg"
        joints, vertices, mano = (
            labels[x][row] if x in labels else None for x in ("xyz", "verts", "mano")
        )
        pose = None
        if mano is not None:
            pose = ManoPose(
                rotation_from_vector(mano[0, :3]), mano[0, 3:48], mano[0, 48:58], "from-mean"
            )
        camera = Camera.from_matrix(cameras[row])
        return Sample(str(path), camera, joints, color_file=path, vertices=vertices, mano=pose)

    return Split(
        len(cameras) * (_FREIHAND_VERSIONS if part == "train" else 1), sample, [cameras_file]
    )


def obman(root: Path, part: Part, variant: str) -> Split:
    """Corners need ShapeNetCore.v2, in the download's folder or beside it."""
    metas = find_in(root, f"{variant if variant and part == 'test' else part}/meta")
    frames, folder = sorted(path.stem for path in metas.glob("[!.]*.pkl")), metas.parent
    shapenet = next(
        (x for x in (y / "ShapeNetCore.v2" for y in folder.absolute().parents[:2]) if x.is_dir()),
        None,
    )

    def depth(path: Path, near: float, far: float) -> np.ndarray:
        levels = read_color(path).values[..., 2].astype(np.float32)
        return (near + (levels - 1) / 254 * (far - near)) * (levels > 0)

    def sample(index: int) -> Sample:
        meta, corners = metas / f"{frames[index]}.pkl", None
        with reading(meta):
            stored = read_pickle(meta)
            if shapenet:
                model = (
                    shapenet
                    / stored["class_id"]
                    / stored["sample_id"]
                    / "models/model_normalized.obj"
                )
                pose = np.asarray(stored["affine_transform"])
                corners = (model_corners(model) @ pose[:3, :3].T + pose[:3, 3]) * FROM_OPENGL
            # The two keys are swapped in the download.
            near, far = sorted(float(stored[key]) for key in ("depth_min", "depth_max"))
            return Sample(
                str(meta),
                _OBMAN_CAMERA,
                stored["coords_3d"].reshape(21, 3) * FROM_OPENGL,
                stored["side"] == "left",
                folder / f"rgb/{meta.stem}.jpg",
                partial(depth, folder / f"depth/{meta.stem}.png", near, far),
                vertices=stored["verts_3d"].reshape(778, 3) * FROM_OPENGL,
                corners=corners,
            )

    return Split(len(frames), sample, [metas])


def _test_labels(folder: Path, count: int) -> dict[str, np.ndarray]:
    paths = {name: folder / f"evaluation_{name}.json" for name in ("xyz", "verts")}
    return {
        x: _rows(path, count, 21 if x == "xyz" else 778, 3)
        for x, path in paths.items()
        if path.is_file()
    }


def _rows(path: Path, count: int, *shape: int) -> np.ndarray:
    rows = read_json_array(path, *shape)
    if len(rows) != count:
        raise InputError(
            f"{path}: has {len(rows)} frames, but the split has {count}; check its version"
        )
    return rows
