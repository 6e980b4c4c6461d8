"""Turns the detectors' votes into proposals, by weighted non-maximum suppression (NMS)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.geometry import cross, length, sideways_gap
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage
from topohand.images.projector_dots import without_specks
from topohand.runtime.networks import Network

_LEAST_LOGIT = -1.5
_DEPTH_RADII, _COLOR_RADII = (0.05, 0.08), (0.035, 0.045)
"""Metres: votes this near the strongest are averaged with it, and this near are suppressed. In
colour, two hands that are well apart may lie nearly in line."""
_DIM_HIGHLIGHTS = 130
"""An image whose highlights are below this grey level is brightened to it."""
_WIDEST_RAY = 3.75
_SIZE_DISAGREEMENT = 0.045
"""Metres between two votes in one direction, for each unit of the log of their distances' ratio."""


@dataclass(frozen=True)
class Proposal:
    """In the camera frame. From colour, it is as far away as an average hand would be."""

    centre: Float[np.ndarray, "3"]
    heading: Float[np.ndarray, "3"]
    presence_logit: float
    """That its surest voter lies on a hand."""


def propose_in_depth(network: Network, image: DepthImage) -> Iterator[Proposal]:
    """Likeliest first."""
    camera, (height, width) = image.camera, image.values.shape
    view = network.card.view
    assert view
    assert view.focal
    focal, stride, multiple = view.focal, view.stride, view.multiple
    left, top, right, bottom = _field_of_view(camera, width, height)
    x, y = _rays(left, right, focal, multiple), _rays(top, bottom, focal, multiple)
    pixels = camera.project_axes(x, y[:, None], np.ones(1))
    depth = image.sample(*pixels)
    votes = network.run(depth)

    voter_depth = depth[::stride, ::stride]
    row, column = np.nonzero((votes["logit"] > _LEAST_LOGIT) & (voter_depth > 0))
    rays = np.stack([x[column * stride], y[row * stride], np.ones(len(row))], axis=1)
    logit, offset, heading = (votes[name][row, column] for name in ("logit", "offset", "heading"))
    centres = rays * voter_depth[row, column, None] + offset
    return weighted_nms(centres, heading, logit, lambda a, b: length(a - b), *_DEPTH_RADII)


def propose_in_color(network: Network, scales: Sequence[ColorImage]) -> Iterator[Proposal]:
    """Likeliest first, from one image at several `scales`."""
    votes = zip(*(_color_votes(network, image) for image in scales), strict=True)
    centres, headings, logits = map(np.concatenate, votes)

    def gap(these: np.ndarray, that: np.ndarray) -> np.ndarray:
        disagreement = _SIZE_DISAGREEMENT * np.log(length(these) / length(that))
        return np.hypot(sideways_gap(these, that), disagreement)

    return weighted_nms(centres, headings, logits, gap, *_COLOR_RADII)


def _color_votes(network: Network, image: ColorImage) -> tuple[np.ndarray, ...]:
    camera, (height, width) = image.camera, image.values.shape[:2]
    assert network.card.view
    stride, multiple = network.card.view.stride, network.card.view.multiple
    padded = np.zeros((height + -height % multiple, width + -width % multiple, 3), np.uint8)
    padded[:height, :width] = _brightened(without_specks(image.values))
    votes = network.run(padded)

    row, column = np.nonzero(votes["logit"] > _LEAST_LOGIT)
    logit, offset, size, heading = (
        votes[name][row, column] for name in ("logit", "offset", "length", "heading")
    )
    pixels = stride * np.c_[column, row] + offset
    # A lens stretches the edge of its image, so sizes and directions are taken between rays.
    rays, right, down = camera.rays(pixels + np.array([[[0, 0]], [[1, 0]], [[0, 1]]]))
    right, down = right - rays, down - rays
    pixel_angle = length(cross(right, down)) ** 0.5
    centres = rays * (AVERAGE_HAND_LENGTH / (size * pixel_angle))[:, None]
    return centres, (heading[:, :1] * right + heading[:, 1:] * down) / pixel_angle[:, None], logit


def _brightened(values: np.ndarray) -> np.ndarray:
    sample = np.sort(values[::8, ::8].ravel())
    brightest = int(sample[len(sample) * 99 // 100])
    if brightest >= _DIM_HIGHLIGHTS:
        return values
    return (values * np.float32(_DIM_HIGHLIGHTS / max(brightest, 8))).clip(max=255)


def weighted_nms(
    centres: np.ndarray,
    headings: np.ndarray,
    logits: np.ndarray,
    gap_between: Callable[[np.ndarray, np.ndarray], np.ndarray],
    merge_radius: float,
    suppress_radius: float,
) -> Iterator[Proposal]:
    scores = (1 + np.exp(-logits.astype(float))) ** -2
    while scores.any():
        surest = scores.argmax()
        gap = gap_between(centres, centres[surest])
        weights = scores * (gap < merge_radius)
        yield Proposal(weights @ centres / weights.sum(), weights @ headings, float(logits[surest]))
        scores = scores * (gap > suppress_radius)


@lru_cache(8)
def _field_of_view(camera: Camera, width: int, height: int) -> tuple[float, ...]:
    """x / z and y / z at the middle of the image's left, top, right and bottom edges."""
    u, v = [-0.5, camera.cx, width - 0.5, camera.cx], [camera.cy, -0.5, camera.cy, height - 0.5]
    edges = camera.unproject(np.c_[u, v, np.ones(4)])[range(4), [0, 1, 0, 1]]
    return tuple(edges.clip(-_WIDEST_RAY, _WIDEST_RAY).tolist())


def _rays(first: float, last: float, focal: float, multiple: int) -> np.ndarray:
    """Along one axis of the detector's view, which covers the image and a little more."""
    count = multiple * max(1, int(np.ceil((last - first) * focal / multiple - 1e-9)))
    return (np.arange(count) - (count - 1) / 2) / focal + (first + last) / 2
