"""The boxes of the object models that come with, or beside, a benchmark."""

from functools import cache
from pathlib import Path

import numpy as np

from topohand.arrays import Float
from topohand.datasets.records import reading
from topohand.geometry.box import box_corners


@cache
def model_corners(path: Path) -> Float[np.ndarray, "8 3"]:
    """Along the model's own axes, in its own unit."""
    import trimesh

    with reading(path), path.open("rb") as file:
        low, high = trimesh.load_scene(file, path.suffix[1:], skip_materials=True).bounds
    return box_corners((low + high) / 2, np.diag(high - low) / 2)
