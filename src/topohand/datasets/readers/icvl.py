"""ICVL: depth of a left hand, labelled in pixels and millimetres."""

from functools import partial
from pathlib import Path

from topohand.camera import Camera
from topohand.datasets.files import find_in, millimetre_png
from topohand.datasets.records import Part, Sample, Split
from topohand.datasets.tables import NamedRows

ICVL_CAMERA = Camera(240.99, 240.96, 160, 120, 320, 240)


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
