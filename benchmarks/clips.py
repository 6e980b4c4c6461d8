"""A recording in memory, and the clips of other sizes and of two hands that are made from it."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from topohand import Camera, HandTracker, Source

_MOST_PIXELS = 250_000_000
"""In all of a clip's frames; a clip of larger ones is cut short."""


@dataclass(frozen=True)
class Clip:
    colors: list[np.ndarray]
    depths: list[np.ndarray | None]
    camera: Camera | None

    @classmethod
    def read(cls, folder: Path, with_camera: bool = True) -> "Clip":
        captures = [capture for capture, _ in Source(folder).frames(None, None)]
        camera = captures[0].camera if with_camera else None
        return cls([x.color for x in captures], [x.depth for x in captures], camera)

    def sized(self, width: int, height: int) -> "Clip":
        """As wide as asked, with rows cut from the top and the bottom if it is then too tall."""
        size = self.colors[0].shape[1::-1]
        whole = width, round(size[1] * width / size[0])
        top, count = max(whole[1] - height, 0) // 2, _MOST_PIXELS // (width * height)
        colors, depths = (
            [cv2.resize(x, whole, interpolation=blend)[top : top + height] for x in frames[:count]]
            for frames, blend in (
                (self.colors, cv2.INTER_LINEAR),
                (self.depths, cv2.INTER_NEAREST_EXACT),
            )
        )
        camera = self.camera.resized(size, whole)
        return Clip(colors, depths, replace(camera, cy=camera.cy - top, height=len(colors[0])))

    def with_two_hands(self) -> "Clip":
        """The half of the image in which the hand mostly is, beside its mirror image."""
        rows = map(HandTracker(self.camera, max_hands=1).detect, self.colors[::5])
        middle = np.median([hand.pixels[:, 0].mean() for hands in rows for hand in hands])
        half = self.colors[0].shape[1] // 2
        left = int(np.clip(middle - half / 2, 0, half))
        colors, depths = (
            [np.hstack([band := x[:, left : left + half], band[:, ::-1]]) for x in frames]
            for frames in (self.colors, self.depths)
        )
        return Clip(colors, depths, replace(self.camera, cx=half - 0.5, width=2 * half))
