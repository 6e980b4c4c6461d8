"""Removes the dots that a depth camera's projector casts into its infrared images."""

import numpy as np

from topohand.arrays import UInt8

_LOPSIDED = 1.4
"""Noise and texture give as many dark specks as bright ones. Dots are all bright."""
_WIDER_THAN_A_DOT = 7
"""Pixels of a crop; a finger is twice as wide."""


def has_projector_dots(image: UInt8[np.ndarray, "height width 3"]) -> bool:
    if (image[::8, ::8, 0] != image[::8, ::8, 2]).any():
        return False
    import cv2

    local = cv2.medianBlur(grey := np.ascontiguousarray(image[..., 0]), 5)
    bright, dark = (cv2.norm(cv2.subtract(*pair)) for pair in ((grey, local), (local, grey)))
    return bright > _LOPSIDED * dark


def without_projector_dots(crop: UInt8[np.ndarray, "size size 3"]) -> np.ndarray:
    """Each dot is filled in from around it. A crop that has none comes back as it is."""
    if not has_projector_dots(crop):
        return crop
    import cv2

    def blurred(values: np.ndarray, spread: float) -> np.ndarray:
        return cv2.GaussianBlur(values.astype("f4"), (0, 0), spread)

    grey = crop[..., 0]
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_WIDER_THAN_A_DOT,) * 2)
    ambient = blurred(cv2.morphologyEx(blurred(grey, 0.7), cv2.MORPH_OPEN, disc), 1.5)
    dots = (grey > 1.22 * ambient + 10).astype("u1")
    clear = 1 - cv2.dilate(dots, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    filled = (blurred(grey * clear, 1.3) + 0.03 * ambient) / (blurred(clear, 1.3) + 0.03)
    return cv2.cvtColor(filled.astype("u1"), cv2.COLOR_GRAY2RGB)


def without_specks(image: UInt8[np.ndarray, "height width 3"]) -> np.ndarray:
    """For a shrunken image, in which a projector's dots are a pixel or two wide."""
    if not has_projector_dots(image):
        return image
    import cv2

    return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((3, 3), "u1"))
