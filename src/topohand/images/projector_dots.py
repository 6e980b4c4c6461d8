"""Removes the dots that a depth camera's projector casts into its infrared images."""

import numpy as np

from topohand.arrays import UInt8

_DOT_SHARE = 1 / 32
"""Of a crop's side: wider than a dot, and narrower than a finger."""
_LOPSIDED = 1.4
"""Noise and texture give as many dark specks as bright ones. Dots are all bright."""


def without_projector_dots(crop: UInt8[np.ndarray, "size size 3"]) -> np.ndarray:
    """A crop in colour, or a grey one without dots, comes back as it is."""
    if (crop[::8, ::8, 0] != crop[::8, ::8, 2]).any():
        return crop
    import cv2

    grey, side = np.ascontiguousarray(crop[..., 0]), round(len(crop) * _DOT_SHARE) | 1
    kernel = np.ones((side, side), np.uint8)
    local = cv2.medianBlur(grey, max(side, 3))
    bright, dark = (cv2.norm(cv2.subtract(*pair)) for pair in ((grey, local), (local, grey)))
    if bright <= _LOPSIDED * dark:
        return crop
    opened = cv2.GaussianBlur(cv2.morphologyEx(grey, cv2.MORPH_OPEN, kernel), (3, 3), 0)
    return cv2.cvtColor(opened, cv2.COLOR_GRAY2RGB)
