"""Finding and decoding the files that several downloads have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from topohand.arrays import Float
from topohand.errors import InputError, decoding, error_context
from topohand.geometry.box import box_corners
from topohand.io.images import read_depth

_ICVL_EMPTY = 32001


def find_in(root: Path, *names: str) -> Path:
    """The first of `names` that exists, in `root` or in the one folder that it was unpacked to."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; check the path")
    for pattern in (*names, *(f"*/{name}" for name in names)):
        if len(found := sorted(root.glob(pattern))) == 1:
            return found[0]
    raise InputError(f"{root}: holds no {names[0]}; give the folder that the download unpacks to")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with the file's content becomes one line that names it."""
    with error_context(path), decoding("the benchmark's own layout"):
        yield


def millimetre_png(path: Path) -> np.ndarray:
    depth = read_depth(path)
    return np.where(depth == _ICVL_EMPTY, 0, depth) / np.float32(1000)


@cache
def model_corners(path: Path) -> Float[np.ndarray, "8 3"]:
    """Of an object model's box, along its own axes and in its own unit."""
    import trimesh

    with reading(path), path.open("rb") as file:
        low, high = trimesh.load_scene(file, path.suffix[1:], skip_materials=True).bounds
    return box_corners((low + high) / 2, np.diag(high - low) / 2)
