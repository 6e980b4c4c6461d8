"""`topohand predict INPUT`"""

import math
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro
from tqdm import tqdm

from topohand.camera import Camera
from topohand.depth import DepthPicture
from topohand.errors import InputError, about
from topohand.hand_tracker import Device, HandTracker
from topohand.io.files import replacing
from topohand.io.inputs import Input
from topohand.io.pictures import FORMATS, read_depth, write_picture
from topohand.io.results import json_line

_RESULT_SUFFIXES = (".jsonl", ".ndjson", ".json")


@dataclass(frozen=True)
class Predict:
    """Find the hands in depth pictures, and write one line of JSON for each frame."""

    input: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="INPUT")]
    """A depth picture, a folder of them, or a folder with depth/ and camera.json."""
    depth: Path | None = None
    """The depth picture or folder, when INPUT is the matching colour."""
    camera: Annotated[str | None, tyro.conf.arg(metavar="FILE|fx,fy,cx,cy")] = None
    """The depth camera."""
    depth_scale: float | None = None
    """Metres per unit. Without it, integers are millimetres and floats are metres."""
    fps: float | None = None
    """Track the pictures as a clip at this rate. Without it they are unrelated stills."""
    max_hands: int = 2
    model: Path | None = None
    """Weights from `topohand export`."""
    device: Device = "auto"
    out: Path | None = None
    """A .jsonl file, in place of standard output."""
    overlay: Path | None = None
    """Draw the hands: to a picture for one frame, or else to a folder."""


def main(arguments: list[str]) -> None:
    predict(tyro.cli(Predict, prog="topohand predict", args=arguments))


def predict(options: Predict) -> None:
    source = Input.find(options.input, options.depth)
    if options.fps is not None and not 0 < options.fps < math.inf:
        raise InputError(f"--fps must be above zero, not {options.fps}")
    # What is wrong with the picture itself matters more than a missing camera.
    depth = read_depth(source.depth_pictures[0])
    camera = _camera(options, source)
    _check_outputs(options, source)
    tracker = HandTracker(
        camera,
        max_hands=options.max_hands,
        depth_scale=options.depth_scale,
        model=options.model,
        device=options.device,
    )

    summary = _Summary()
    with replacing(options.out) if options.out else nullcontext(sys.stdout.buffer) as rows:
        for frame, path in enumerate(
            tqdm(source.depth_pictures, disable=None, leave=False, delay=1)
        ):
            depth = read_depth(path) if frame else depth
            time = None if options.fps is None else frame / options.fps
            with about(path):
                picture = DepthPicture.checked(depth, camera, options.depth_scale)
            hands = (
                tracker.detect(depth=depth)
                if time is None
                else tracker.track(depth=depth, time=time)
            )
            rows.write(json_line(frame, path.name, time, hands))
            rows.flush()
            if options.overlay:
                # OpenCV takes a tenth of a second to import, and only drawing needs it.
                from topohand.draw import overlay

                write_picture(_overlay_path(options.overlay, path), overlay(picture, hands))
            summary.add(picture, bool(hands))
    print(summary, file=sys.stderr)


def _camera(options: Predict, source: Input) -> Camera:
    if options.camera is None:
        if source.camera_file is None:
            raise InputError(
                f"{options.input}: depth needs a camera; add --camera FILE or --camera fx,fy,cx,cy"
            )
        return Camera.load(source.camera_file)
    if "," not in options.camera or Path(options.camera).exists():
        return Camera.load(options.camera)
    try:
        fx, fy, cx, cy = map(float, options.camera.split(","))
    except ValueError as error:
        raise InputError(
            f"--camera {options.camera}: not a file, nor four numbers fx,fy,cx,cy"
        ) from error
    return Camera(fx, fy, cx, cy)


def _check_outputs(options: Predict, source: Input) -> None:
    out, overlay = options.out, options.overlay
    if out and (out.suffix.lower() not in _RESULT_SUFFIXES or out.is_dir()):
        raise InputError(f"{out}: results are JSON Lines; give --out a file ending in .jsonl")
    targets = [out] if out else []
    if overlay:
        if _is_picture(overlay) and len(source.depth_pictures) > 1:
            raise InputError(
                f"{overlay}: one picture cannot hold many frames; give --overlay a folder"
            )
        targets += [overlay, *(_overlay_path(overlay, path) for path in source.depth_pictures)]
    protected = source.protected | {Path(options.camera or options.input).resolve()}
    for target in targets:
        if target.resolve() in protected:
            raise InputError(f"{target}: is one of the inputs; write the output somewhere else")


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in FORMATS


def _overlay_path(overlay: Path, source: Path) -> Path:
    if _is_picture(overlay):
        return overlay
    return overlay / (source.name if source.suffix.lower() == ".png" else f"{source.name}.png")


@dataclass
class _Summary:
    """Until a hand turns up, notes the range of the depth: a wrong unit is the usual reason."""

    frames: int = 0
    with_hands: int = 0
    nearest: float = math.inf
    farthest: float = 0.0
    scale: float = 0.0

    def add(self, picture: DepthPicture, has_hands: bool) -> None:
        self.frames += 1
        self.with_hands += has_hands
        if not self.with_hands:
            values, self.scale = picture.values[::2, ::2], picture.scale
            if len(readings := values[np.isfinite(values) & (values > 0)]):
                self.nearest = min(self.nearest, float(readings.min()) * self.scale)
                self.farthest = max(self.farthest, float(readings.max()) * self.scale)

    def __str__(self) -> str:
        counts = f"Found hands in {self.with_hands} of {self.frames} frames."
        if self.with_hands:
            return counts
        if not self.farthest:
            return f"{counts} The depth holds no readings."
        unit = {0.001: "millimetres", 1.0: "metres"}.get(self.scale, f"{self.scale:g} m")
        return (
            f"{counts} The depth ran from {self.nearest:.4g} to {self.farthest:.4g} m, taking its "
            f"unit to be {unit}; if that is wrong, set --depth-scale."
        )
