"""What every reader gives: metres, our camera frame, and our joint order where there are 21."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.errors import InputError, decoding, error_context
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage
from topohand.io.images import read_color

Part = Literal["train", "test"]
FROM_OPENGL = np.array([1.0, -1.0, -1.0])


@dataclass(frozen=True)
class ManoPose:
    palm: Float[np.ndarray, "3 3"]
    fingers: Float[np.ndarray, "45"]
    shape: Float[np.ndarray, "10"]
    fingers_are: Literal["from-flat", "from-mean", "components"]


@dataclass(frozen=True)
class Sample:
    """One hand in one frame. Its images are read only when asked for."""

    name: str
    camera: Camera
    joints: Float[np.ndarray, "joints 3"] | None
    """None if unlabelled; NaN for a single joint that is."""
    is_left: bool = False
    color_file: Path | None = None
    read_depth: Callable[[], np.ndarray] | None = None
    """Gives metres."""
    is_seen: bool | None = None
    """Whether its subject is in the training split too, where the labels tell."""
    vertices: Float[np.ndarray, "vertices 3"] | None = None
    mano: ManoPose | None = None
    corners: Float[np.ndarray, "8 3"] | None = None

    def image(self, color: bool) -> ColorImage | DepthImage:
        if color and self.color_file:
            return ColorImage(read_color(self.color_file).values, self.camera)
        if not color and self.read_depth:
            return DepthImage(np.ascontiguousarray(self.read_depth(), np.float32), 1.0, self.camera)
        kind = "colour" if color else "depth"
        raise InputError(f"{self.name}: has no {kind} image; choose a network of the other kind")


@dataclass(frozen=True)
class Split:
    """Samples in the benchmark's own order."""

    count: int
    sample: Callable[[int], Sample]
    label_files: Sequence[Path] = field(default=())
    """If one of these changes, so do the samples."""

    def __iter__(self) -> Iterator[Sample]:
        return map(self.sample, range(self.count))

    @classmethod
    def chain(cls, parts: Sequence["Split"]) -> "Split":
        starts = list(accumulate((part.count for part in parts), initial=0))

        def sample(index: int) -> Sample:
            number = bisect_right(starts, index) - 1
            return parts[number].sample(index - starts[number])

        return cls(starts[-1], sample, [path for part in parts for path in part.label_files])


@dataclass(frozen=True)
class Poses:
    """Labels or predictions for a whole split, with NaN where there are none."""

    joints: Float[np.ndarray, "frames joints 3"]
    vertices: Float[np.ndarray, "frames vertices 3"] | None = None
    corners: Float[np.ndarray, "frames 8 3"] | None = None
    mesh_joints: Float[np.ndarray, "frames joints 3"] | None = None
    """Those of a mesh that was predicted beside `joints`."""


def stacked(rows: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """With NaN for the missing rows; None if all are."""
    like = next((row for row in rows if row is not None), None)
    if like is None:
        return None
    blank = np.full_like(like, np.nan)
    return np.stack([blank if row is None else row for row in rows])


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
