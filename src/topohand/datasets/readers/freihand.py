"""FreiHAND: colour with MANO's labels, in metres."""

from pathlib import Path

from topohand.camera import Camera
from topohand.datasets.files import find_in
from topohand.datasets.records import ManoPose, Part, Sample, Split
from topohand.datasets.submissions import read_json_array, read_test_labels
from topohand.geometry import rotation_from_vector

_FREIHAND_VERSIONS = 4


def freihand(root: Path, part: Part, variant: str) -> Split:
    """Training has all four versions of each frame. Test labels are a download of their own."""
    name = "training" if part == "train" else "evaluation"
    cameras_file = find_in(root, f"{name}_K.json")
    folder, cameras = cameras_file.parent, read_json_array(cameras_file, (3, 3))
    if part == "train":
        shapes = {"xyz": (21, 3), "mano": (1, 61)}
        labels = {
            x: read_json_array(folder / f"training_{x}.json", shapes[x], len(cameras))
            for x in shapes
        }
    else:
        labels = read_test_labels(folder, len(cameras))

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
