"""Scenes as a sensor would save them, with their true hands: for tests, scores and users."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, UInt16

from topohand.camera import Camera
from topohand.synth.dice import Dice
from topohand.synth.samples import render_frames
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix

WIDTH, HEIGHT = 640, 480
CAMERA = Camera(475.0, 475.0, (WIDTH - 1) / 2, (HEIGHT - 1) / 2, WIDTH, HEIGHT)
FIELD = 0.35
"""A `SceneMix.field` that keeps most hands wholly inside this camera's picture."""
_BATCH = 4


@dataclass(frozen=True)
class TrueHand:
    joints: Float[np.ndarray, "21 3"]
    is_left: bool


@dataclass(frozen=True)
class Recording:
    depth: UInt16[np.ndarray, "height width"]
    """Millimetres."""
    hands: list[TrueHand]
    """Those of which enough shows."""


def record(mix: SceneMix, count: int, seed: int, device: str = "cpu") -> Iterator[Recording]:
    """`count` frames through `CAMERA`. A longer series begins with the shorter one."""
    dice, sampler = Dice(seed, device), SceneSampler(mix, device)
    for first in range(0, count, _BATCH):
        frames = render_frames(dice, sampler.sample(dice, _BATCH), CAMERA.fx, HEIGHT, WIDTH)
        millimetres = (1000 * frames.depth).round().clamp(min=0).to(torch.int32).cpu().numpy()
        for scene in range(min(_BATCH, count - first)):
            labels = (
                x[scene].cpu().numpy() for x in (frames.joints, frames.is_left, frames.visible)
            )
            hands = [
                TrueHand(joints, bool(left))
                for joints, left, shown in zip(*labels, strict=True)
                if shown
            ]
            yield Recording(millimetres[scene].astype(np.uint16), hands)
