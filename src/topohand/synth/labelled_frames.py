"""Scenes as a sensor would save them, with their true hands: for tests, scores and users."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from topohand import draw
from topohand.arrays import Float, UInt8, UInt16
from topohand.camera import Camera
from topohand.datasets.own import hand_label, write_labels
from topohand.errors import InputError
from topohand.geometry.box import box_axes
from topohand.images.depth import DepthImage
from topohand.io.images import write_image
from topohand.synth.color_samples import composite
from topohand.synth.dice import Dice
from topohand.synth.render.shading import Shader
from topohand.synth.samples import render_frames
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix

WIDTH, HEIGHT = 640, 480
CAMERA = Camera(475.0, 475.0, (WIDTH - 1) / 2, (HEIGHT - 1) / 2, WIDTH, HEIGHT)
FIELD = 0.35
"""A `SceneMix.field` that keeps most hands wholly inside this camera's image."""
_BATCH = 4
_HARSHNESS = 0.3
_SHEET_COLUMNS, _SHEET_TILES = 5, 15


@dataclass(frozen=True)
class TrueHand:
    joints: Float[np.ndarray, "21 3"]
    is_left: bool
    held_corners: Float[np.ndarray, "ways 8 3"] | None = None
    """Every right answer for the box of what it holds. Known for a scene's first hand only."""


@dataclass(frozen=True)
class LabelledFrame:
    depth: UInt16[np.ndarray, "height width"]
    """Millimetres."""
    color: UInt8[np.ndarray, "height width 3"] | None
    hands: list[TrueHand]
    """Those of which enough shows."""


def render_labelled_frames(
    mix: SceneMix, count: int, seed: int, device: str = "cpu", color: bool = False
) -> Iterator[LabelledFrame]:
    """`count` frames through `CAMERA`. A longer series begins with the shorter one."""
    # Colour has a generator of its own, so that asking for it changes nothing else.
    rng = Dice(seed, device)
    color_rng = Dice(seed + 1, device)
    sampler = SceneSampler(mix, device)
    shader = Shader(sampler.model) if color else None
    for first in range(0, count, _BATCH):
        scenes = sampler.sample(rng, _BATCH)
        frames = render_frames(rng, scenes, CAMERA.fx, HEIGHT, WIDTH)
        millimetres = (1000 * frames.depth).round().clamp(min=0).to(torch.int32).cpu().numpy()
        colors = [None] * _BATCH
        if shader:
            layers, _ = shader.paint(color_rng, scenes, frames.views)
            colors = list(
                composite(color_rng, layers, shader, _HARSHNESS, is_piece=False).cpu().numpy()
            )
        corners, valid = sampler.object_library.symmetric_corners(scenes.holdings.objects)
        corners = corners @ frames.views.view_from_scene.mT[:, None]
        # A mirrored box is numbered the wrong way round, until its z sides change places.
        is_mirrored = torch.linalg.det(box_axes(corners[:, 0])) < 0
        corners[is_mirrored] = corners[is_mirrored][:, :, [corner ^ 1 for corner in range(8)]]
        for scene in range(min(_BATCH, count - first)):
            labels = (
                x[scene].cpu().numpy() for x in (frames.joints, frames.is_left, frames.visible)
            )
            held = (
                corners[scene, valid[scene]].cpu().numpy() if scenes.holdings.holds[scene] else None
            )
            hands = [
                TrueHand(joints, bool(left), box)
                for joints, left, shown, box in zip(*labels, (held, None), strict=True)
                if shown
            ]
            yield LabelledFrame(millimetres[scene].astype(np.uint16), colors[scene], hands)


def write_labelled_frames(out: Path, mix: SceneMix, count: int, seed: int, device: str) -> None:
    """In the layout that `predict`, `evaluate` and `--data own=` read, with a contact sheet."""
    if count < 1:
        raise InputError(f"--count must be at least 1, not {count}")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty; choose another --out")
    frames, labels, tiles = render_labelled_frames(mix, count, seed, device, color=True), {}, []
    for index, frame in enumerate(tqdm(frames, total=count, disable=None)):
        name = f"{index:06d}"
        assert frame.color is not None
        write_image(out / "color" / f"{name}.png", frame.color)
        write_image(out / "depth" / f"{name}.png", frame.depth)
        boxes = [None if x.held_corners is None else x.held_corners[0] for x in frame.hands]
        labels[name] = [
            hand_label(hand.joints, hand.is_left, CAMERA, box)
            for hand, box in zip(frame.hands, boxes, strict=True)
        ]
        if index < _SHEET_TILES:
            tiles.append(_tile(frame, frame.color))
    write_labels(out, labels, CAMERA)
    write_image(out / "contact-sheet.png", draw.contact_sheet(tiles, _SHEET_COLUMNS))


def _tile(labelled_frame: LabelledFrame, color: np.ndarray) -> np.ndarray:
    canvas = draw.shaded(DepthImage.checked(labelled_frame.depth, CAMERA))
    for hand in labelled_frame.hands:
        draw.draw_skeleton(canvas, CAMERA.project(hand.joints))
    return cv2.resize(
        np.vstack([color, canvas]), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    )
