"""The options that `predict` and `view` share, and the run through an input that both make."""

import math
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Annotated

import numpy as np
import tyro

from topohand.camera.pinhole import Camera, load_transform
from topohand.errors import InputError
from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
from topohand.io.results.schema import Row
from topohand.io.sources.recordings import passed_over_note
from topohand.io.sources.source import Source
from topohand.tracker import Device, HandTracker


@dataclass(frozen=True)
class InputOptions:
    input: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="INPUT")]
    """An image or a folder of them, a video, a ROS bag, "webcam[:N]" or "realsense[:SERIAL]"."""
    depth: Path | None = None
    """The depth image, folder or video, when INPUT is the matching colour."""
    camera: Annotated[str | None, tyro.conf.arg(metavar="FILE|fx,fy,cx,cy")] = None
    """In place of the input's own. Depth needs one; for colour, a lens is otherwise guessed."""
    world_from_camera: Path | None = None
    """A file with a 4 x 4 transform in metres, for results in the world frame."""
    depth_scale: float | None = None
    """Metres per unit. Unless the input says, integers are millimetres and floats are metres."""
    fps: float | None = None
    """Track images as a clip at this rate. Without it they are unrelated stills."""
    color_topic: str | None = None
    """For a bag with several cameras. "none" leaves the colour out."""
    depth_topic: str | None = None
    """Likewise."""
    max_hands: int = 2
    """The most hands to report in a frame."""
    objects: tyro.conf.FlagCreatePairsOff[bool] = False
    """Give each hand the box of what it holds. This needs colour."""
    hand_length: float | None = None
    """Metres from the wrist to the middle fingertip. Without depth, it sets the distance."""
    model: Path | None = None
    """Weights from `topohand export`."""
    hand_model: Path | None = None
    """Your MANO_RIGHT.pkl. Meshes and their parameters are then MANO's."""
    device: Device = "auto"
    compiled: tyro.conf.FlagCreatePairsOff[bool] = False
    """With --device cuda, also fuse the networks' kernels. That takes minutes the first time."""

    @property
    def camera_file(self) -> Path | None:
        is_file = self.camera and ("," not in self.camera or Path(self.camera).exists())
        return Path(self.camera) if self.camera and is_file else None

    def source(self, threaded: bool = True) -> Source:
        world = load_transform(self.world_from_camera) if self.world_from_camera else None
        topics = self.color_topic, self.depth_topic
        return Source(self.input, self.depth, self.fps, *topics, world, threaded)

    def tracker(self, mesh: bool, threads: int | None = None) -> HandTracker:
        return HandTracker(
            self._camera(),
            max_hands=self.max_hands,
            mesh=mesh,
            objects=self.objects,
            depth_scale=self.depth_scale,
            hand_length=self.hand_length,
            model=self.model,
            hand_model=self.hand_model,
            device=self.device,
            compiled=self.compiled,
            threads=threads,
        )

    def protect_inputs(self, source: Source, outputs: list[Path]) -> None:
        others = self.camera_file, self.world_from_camera, self.model, self.hand_model, self.depth
        inputs = {place.resolve() for place in (*source.stream.places, *filter(None, others))}
        for output in outputs:
            if output.resolve() in inputs:
                raise InputError(f"{output}: is one of the inputs; write the output somewhere else")

    def _camera(self) -> Camera | None:
        if self.camera is None:
            return None
        if self.camera_file:
            return Camera.load(self.camera_file)
        try:
            fx, fy, cx, cy = map(float, self.camera.split(","))
        except ValueError as error:
            raise InputError(
                f"--camera {self.camera}: not a file, nor four numbers fx,fy,cx,cy"
            ) from error
        return Camera(fx, fy, cx, cy)


def follow(
    tracker: HandTracker, source: Source, write: Callable[[Frame, Row], None], quiet: bool = False
) -> str:
    """Returns a summary. Ctrl-C is how a live camera's run ends, so there it is no interruption."""
    summary, stream = _Summary(), source.stream
    with (
        _noting_interrupts() if stream.is_live else nullcontext(Event()) as interrupted,
        closing(tracker.frames_and_rows(source)) as results,
        nullcontext(results)
        if quiet or stream.count == 1
        else _bar(results, stream.count) as progress,
    ):
        for frame, row in progress:
            write(frame, row)
            summary.add(frame.depth, bool(row.hands))
            if interrupted.is_set():
                break
    return f"{summary} {passed_over_note(stream.passed_over)}".strip()


def _bar(results: Iterator, count: int | None) -> AbstractContextManager[Iterable]:
    from tqdm import tqdm

    return tqdm(results, total=count, unit=" frames", disable=None, leave=False, delay=1)


@contextmanager
def _noting_interrupts() -> Iterator[Event]:
    interrupted = Event()

    def note(*_: object) -> None:
        # A second one must work even if the camera hangs.
        signal.signal(signal.SIGINT, usual)
        interrupted.set()

    usual = signal.signal(signal.SIGINT, note)
    print("Press Ctrl-C to finish.", file=sys.stderr)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, usual)


@dataclass
class _Summary:
    """Until a hand turns up, notes the range of the depth: a wrong unit is the usual reason."""

    frames: int = 0
    with_hands: int = 0
    nearest: float = math.inf
    farthest: float = 0.0
    scale: float = 0.0

    def add(self, image: DepthImage | None, has_hands: bool) -> None:
        self.frames += 1
        self.with_hands += has_hands
        if image and not self.with_hands:
            values, self.scale = image.values[::2, ::2], image.scale
            if len(readings := values[np.isfinite(values) & (values > 0)]):
                self.nearest = min(self.nearest, float(readings.min()) * self.scale)
                self.farthest = max(self.farthest, float(readings.max()) * self.scale)

    def __str__(self) -> str:
        counts = f"Found hands in {self.with_hands} of {self.frames} frames."
        if self.with_hands or not self.scale:
            return counts
        if not self.farthest:
            return f"{counts} The depth holds no readings."
        unit = {0.001: "millimetres", 1.0: "metres"}.get(self.scale, f"{self.scale:g} m")
        return (
            f"{counts} The depth ran from {self.nearest:.4g} to {self.farthest:.4g} m, taking its "
            f"unit to be {unit}; if that is wrong, set --depth-scale."
        )
