"""What every kind of input is read into."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.io.sources.names import as_text


@dataclass(frozen=True)
class RawFrame:
    """One frame, and what its own files say about it."""

    origin: Path
    color: np.ndarray | None
    depth: np.ndarray | None
    time: float | None = None
    camera: Camera | None = None
    is_guess: bool = False
    """Of `camera`."""
    depth_scale: float | None = None
    lacks_color: bool = False
    """Where the frames around it have some."""
    world_from_camera: np.ndarray | None = None
    """Where a moving camera was at this moment."""
    elapsed: float = 0.0
    """Seconds from the first frame. A recording's clock may be set back, but this never is."""

    @property
    def image(self) -> np.ndarray:
        """The colour, or else the depth."""
        image = self.depth if self.color is None else self.color
        assert image is not None
        return image

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    @property
    def name(self) -> str:
        return as_text(self.origin.name)


RawFrames = Generator[RawFrame, None, None]
Reader = Callable[[Camera | None], RawFrames]
"""Takes the user's camera, if any, so that it can skip the input's own calibration."""


@dataclass(frozen=True)
class Stream:
    raw_frames: Reader
    places: Sequence[Path] = ()
    """The files and folders that it reads."""
    count: int | None = None
    origins: Sequence[Path] = ()
    """Of each frame, if each has a file of its own."""
    is_live: bool = False
    passed_over: list[str] = field(default_factory=list)
    """What the input holds beside its frames. A bag adds its other images' topics once opened."""
