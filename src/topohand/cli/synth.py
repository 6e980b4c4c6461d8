"""`topohand synth`"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import tyro
from tqdm import tqdm

from topohand import draw
from topohand.datasets.own import hand_label, write_labels
from topohand.errors import InputError
from topohand.images.depth import DepthImage
from topohand.io.images import write_image
from topohand.nn.cuda import uses_cuda
from topohand.synth.labelled_frames import CAMERA, FIELD, LabelledFrame, render_labelled_frames
from topohand.synth.stage import SceneMix

_SHEET_COLUMNS, _SHEET_TILES = 5, 15


@dataclass(frozen=True)
class Synth:
    """Render colour and depth frames with their true hands, and a contact sheet."""

    out: Path = Path("synth")
    """A new or empty folder."""
    count: int = 30
    seed: int = 0
    scenes: SceneMix = SceneMix(field=FIELD)
    device: Literal["auto", "cpu", "cuda"] = "auto"


def main(arguments: list[str]) -> None:
    options = tyro.cli(Synth, prog="topohand synth", args=arguments)
    out = options.out
    if options.count < 1:
        raise InputError(f"--count must be at least 1, not {options.count}")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty; choose another --out")
    device = "cuda" if uses_cuda(options.device) else "cpu"
    labelled_frames = render_labelled_frames(
        options.scenes, options.count, options.seed, device, color=True
    )
    labels, tiles = {}, []
    for index, labelled_frame in enumerate(
        tqdm(labelled_frames, total=options.count, disable=None)
    ):
        name = f"{index:06d}"
        assert labelled_frame.color is not None
        write_image(out / "color" / f"{name}.png", labelled_frame.color)
        write_image(out / "depth" / f"{name}.png", labelled_frame.depth)
        labels[name] = [
            hand_label(
                hand.joints,
                hand.is_left,
                CAMERA,
                None if hand.held_corners is None else hand.held_corners[0],
            )
            for hand in labelled_frame.hands
        ]
        if index < _SHEET_TILES:
            tiles.append(_tile(labelled_frame, labelled_frame.color))
    write_labels(out, labels, CAMERA)
    write_image(out / "contact-sheet.png", draw.contact_sheet(tiles, _SHEET_COLUMNS))
    print(f"Wrote {options.count} frames and contact-sheet.png to {out}", file=sys.stderr)


def _tile(labelled_frame: LabelledFrame, color: np.ndarray) -> np.ndarray:
    canvas = draw.shaded(DepthImage.checked(labelled_frame.depth, CAMERA))
    for hand in labelled_frame.hands:
        draw.draw_skeleton(canvas, CAMERA.project(hand.joints))
    return cv2.resize(
        np.vstack([color, canvas]), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    )
