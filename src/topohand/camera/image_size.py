"""Tells from a principal point that a camera without a size is meant for other images."""

import math
from functools import lru_cache

_USUAL_SIZES = (
    *((320, 240), (424, 240), (480, 270), (512, 424), (640, 360), (640, 400), (640, 480)),
    *((640, 576), (800, 600), (848, 480), (960, 540), (1024, 768), (1280, 720), (1280, 800)),
    *((1280, 960), (1280, 1024), (1600, 1200), (1920, 1080), (1920, 1440), (2048, 1536)),
    *((2560, 1440), (3840, 2160)),
)
_FAR, _NEAR, _EXACT = 0.08, 0.035, 0.01
"""From an image's middle, as a share of its side. Few real lenses are off by over `_NEAR`."""


@lru_cache(16)
def is_for_another_size(cx: float, cy: float, width: int, height: int) -> bool:
    """Whether the point misses this image's middle, and hits that of a likely other image.

    A crop moves the principal point too, so a miss alone counts only if it is gross.
    """

    def misses(size: tuple[float, float]) -> list[float]:
        return sorted(abs((x + 0.5) / side - 0.5) for x, side in zip((cx, cy), size, strict=True))

    least, most = misses((width, height))
    if most >= 0.5 or (least > 2 * _FAR and (cx < width / 2) == (cy < height / 2)):
        return True
    zoom = 2 * math.hypot(cx + 0.5, cy + 0.5) / math.hypot(width, height)
    usual = min(misses(x)[1] for size in _USUAL_SIZES for x in (size, size[::-1]))
    changed = min(misses(size)[1] for size in ((zoom * width, zoom * height), (height, width)))
    return (most > _FAR and min(usual, changed) < _NEAR) or (least > _NEAR and usual < _EXACT)
