"""What every reader gives: metres, our camera frame, and our joint order where there are 21."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.errors import InputError
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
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
    box: Float[np.ndarray, "2 2"] | None = None
    """The pixels of the hand's top left and bottom right, where the benchmark gives them."""
    read_frame: Callable[[], Frame] | None = None
    """For images that are not simply those of `camera`."""

    @property
    def is_fully_labelled(self) -> bool:
        return self.joints is not None and bool(np.isfinite(self.joints).all())

    def image(self, color: bool) -> ColorImage | DepthImage:
        if self.read_frame:
            frame = self.read_frame()
            if image := frame.color if color else frame.depth:
                return image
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
    files: Sequence[Path] = field(default=())
    """If one of these changes, so do the samples."""

    def __iter__(self) -> Iterator[Sample]:
        return map(self.sample, range(self.count))

    def some_labelled(self, most: int) -> list[Sample]:
        """Of `most` samples spread evenly through the split, those that have all their joints."""
        rows = np.unique(np.linspace(0, self.count - 1, most, dtype=int)).tolist()
        return [x for x in map(self.sample, rows) if x.is_fully_labelled]

    @classmethod
    def chain(cls, parts: Sequence["Split"]) -> "Split":
        starts = list(accumulate((part.count for part in parts), initial=0))

        def sample(index: int) -> Sample:
            number = bisect_right(starts, index) - 1
            return parts[number].sample(index - starts[number])

        return cls(starts[-1], sample, [path for part in parts for path in part.files])


@dataclass(frozen=True)
class Poses:
    """Labels or predictions for a whole split, with NaN where there are none."""

    joints: Float[np.ndarray, "frames joints 3"]
    vertices: Float[np.ndarray, "frames vertices 3"] | None = None
    corners: Float[np.ndarray, "frames 8 3"] | None = None
    mesh_joints: Float[np.ndarray, "frames joints 3"] | None = None
    """Those of a mesh that was predicted beside `joints`."""
    names: Sequence[str] = ()
    """Of the frames, where known."""


def stacked(rows: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """With NaN for the missing rows; None if all are."""
    like = next((row for row in rows if row is not None), None)
    if like is None:
        return None
    blank = np.full_like(like, np.nan)
    return np.stack([blank if row is None else row for row in rows])
