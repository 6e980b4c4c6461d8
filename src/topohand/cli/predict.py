"""`topohand predict INPUT`"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro
from tqdm import tqdm

from topohand.camera import Camera
from topohand.cli.outputs import Outputs, Result
from topohand.depth import DepthPicture
from topohand.errors import InputError, about
from topohand.frame import Frame
from topohand.hand_tracker import Device, HandTracker
from topohand.io.inputs import Input
from topohand.io.pictures import Photo
from topohand.io.results import Row


@dataclass(frozen=True)
class Predict:
    """Find the hands in colour or depth pictures, and write one line of JSON for each frame."""

    input: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="INPUT")]
    """A picture, a folder of them, or a folder with color/, depth/ and camera.json."""
    depth: Path | None = None
    """The depth picture or folder, when INPUT is the matching colour."""
    camera: Annotated[str | None, tyro.conf.arg(metavar="FILE|fx,fy,cx,cy")] = None
    """Needed for depth. For a photo without one, its EXIF or else a normal lens is assumed."""
    depth_scale: float | None = None
    """Metres per unit. Without it, integers are millimetres and floats are metres."""
    fps: float | None = None
    """Track the pictures as a clip at this rate. Without it they are unrelated stills."""
    max_hands: int = 2
    """The most hands to report in a frame."""
    mesh: tyro.conf.FlagCreatePairsOff[bool] = False
    """Give each hand a mesh."""
    objects: tyro.conf.FlagCreatePairsOff[bool] = False
    """Give each hand the box of what it holds. This needs colour."""
    hand_length: float | None = None
    """Metres from the wrist to the middle fingertip. Without depth, it sets the distance."""
    model: Path | None = None
    """Weights from `topohand export`."""
    hand_model: Path | None = None
    """The MANO file that --model was trained for."""
    device: Device = "auto"
    out: Path | None = None
    """In place of standard output: .jsonl, or .glb or .obj for the meshes of one frame."""
    overlay: Path | None = None
    """Draw the hands: to a picture for one frame, or else to a folder."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(Predict, prog="topohand predict", args=arguments)
    if options.fps is not None and not 0 < options.fps < math.inf:
        raise InputError(f"--fps must be above zero, not {options.fps}")
    given_camera = None if options.camera is None else _parse_camera(options.camera)
    camera_file = given_camera if isinstance(given_camera, Path) else None
    source = Input.find(options.input, options.depth, camera_file)
    camera = given_camera if isinstance(given_camera, Camera) else None
    camera = camera or (Camera.load(source.camera_file) if source.camera_file else None)
    outputs = Outputs(options.out, options.overlay, options.objects)
    outputs.check(source)
    tracker = HandTracker(
        max_hands=options.max_hands,
        mesh=options.mesh or outputs.needs_meshes,
        objects=options.objects,
        depth_scale=options.depth_scale,
        hand_length=options.hand_length,
        model=options.model,
        hand_model=options.hand_model,
        device=options.device,
    )

    summary = _Summary()
    frames = tqdm(source.frames, unit=" frames", disable=None, leave=False, delay=1)
    with outputs.open() as write:
        for index, files in enumerate(frames):
            photo, depth = files.read()
            color = photo.values if photo else None
            time = None if options.fps is None else index / options.fps
            with about(files.path):
                tracker.camera = camera or _camera_of(photo, depth)
                frame = Frame.checked(color, depth, tracker.camera, options.depth_scale)
                hands = (
                    tracker.detect(color, depth)
                    if time is None
                    else tracker.track(color, depth, time)
                )
            row = Row(index, files.path.name, time, "given" if camera else "guessed", hands)
            write(Result(files.path, frame, row))
            summary.add(frame.depth, bool(hands))
    print(summary, file=sys.stderr)


def _camera_of(photo: Photo | None, depth: np.ndarray | None) -> Camera | None:
    """What a frame's own files say, when the user gave no camera."""
    if photo is None or depth is not None:
        raise InputError("depth needs a camera; add --camera FILE or --camera fx,fy,cx,cy")
    height, width, _ = photo.values.shape
    return Camera.guess(width, height, photo.millimetres) if photo.millimetres else None


def _parse_camera(text: str) -> Camera | Path:
    if "," not in text or Path(text).exists():
        return Path(text)
    try:
        fx, fy, cx, cy = map(float, text.split(","))
    except ValueError as error:
        raise InputError(f"--camera {text}: not a file, nor four numbers fx,fy,cx,cy") from error
    return Camera(fx, fy, cx, cy)


@dataclass
class _Summary:
    """Until a hand turns up, notes the range of the depth: a wrong unit is the usual reason."""

    frames: int = 0
    with_hands: int = 0
    nearest: float = math.inf
    farthest: float = 0.0
    scale: float = 0.0

    def add(self, picture: DepthPicture | None, has_hands: bool) -> None:
        self.frames += 1
        self.with_hands += has_hands
        if picture and not self.with_hands:
            values, self.scale = picture.values[::2, ::2], picture.scale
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
