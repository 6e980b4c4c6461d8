"""Turns the detector's votes into places worth a closer look."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from topohand.depth import DepthPicture
from topohand.geometry import length
from topohand.runtime.networks import Network

_LEAST_LOG_ODDS = -1.5
_AGREEMENT, _EXCLUSION = 0.05, 0.08
"""Metres: votes this near the strongest are averaged with it, and this near are spent by it."""


@dataclass(frozen=True)
class Proposal:
    """In the camera frame."""

    centre: Float[np.ndarray, "3"]
    heading: Float[np.ndarray, "3"]
    log_odds: float
    """That its surest voter lies on a hand."""


def propose(network: Network, picture: DepthPicture) -> Iterator[Proposal]:
    """Likeliest first."""
    camera, (height, width) = picture.camera, picture.values.shape
    focal, stride, multiple = (network.card["view"][key] for key in ("focal", "stride", "multiple"))
    x = _rays(width, camera.fx, camera.cx, focal, multiple)
    y = _rays(height, camera.fy, camera.cy, focal, multiple)
    depth = picture.sample(x * camera.fx + camera.cx, y[:, None] * camera.fy + camera.cy)
    votes = network.run(depth)

    voter_depth = depth[::stride, ::stride]
    row, column = np.nonzero((votes["logit"] > _LEAST_LOG_ODDS) & (voter_depth > 0))
    rays = np.stack([x[column * stride], y[row * stride], np.ones(len(row))], axis=1)
    logit, offset, heading = (votes[name][row, column] for name in ("logit", "offset", "heading"))
    centres = rays * voter_depth[row, column, None] + offset
    say = (1 + np.exp(-logit.astype(float))) ** -2
    while say.any():
        surest = say.argmax()
        gap = length(centres - centres[surest])
        weights = say * (gap < _AGREEMENT)
        yield Proposal(weights @ centres / weights.sum(), weights @ heading, float(logit[surest]))
        say = say * (gap > _EXCLUSION)


def _rays(
    pixels: int, focal: float, principal: float, new_focal: float, multiple: int
) -> np.ndarray:
    """x / z along one axis of the detector's view, which covers the picture and a little more."""
    count = multiple * int(np.ceil(pixels * new_focal / focal / multiple))
    return (np.arange(count) - (count - 1) / 2) / new_focal + ((pixels - 1) / 2 - principal) / focal
