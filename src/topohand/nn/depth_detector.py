"""Finds hands in a whole depth frame: each patch of surface on a hand votes for the hand's centre.

A vote is an offset in metres from the patch's own 3D point, so a proposal's distance is measured
rather than guessed, and nothing assumes that the hand is the nearest object. The frame is first
resampled to one focal length, which makes a hand's size in pixels a function of its depth alone.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Float
from topohand.nn.backbones import SmallResNet, with_slopes
from topohand.nn.heads import VotingNetwork

_FAR, _OFFSET_UNIT = 6.0, 0.05


@dataclass(frozen=True)
class DetectorConfig:
    focal: float = 128.0
    """Pixels; at 128, a hand one metre away is 23 pixels long."""
    widths: tuple[int, ...] = (16, 24, 48, 80)


@dataclass(frozen=True)
class Votes:
    logit: Float[Tensor, "n rows columns"]
    """That the voter lies on a hand."""
    offset: Float[Tensor, "n rows columns 3"]
    """Metres from the voter to the hand's centre."""
    heading: Float[Tensor, "n rows columns 3"]
    """From the wrist towards the knuckles; shorter than 1 when in doubt."""


class Detector(VotingNetwork):
    stride = 4

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(SmallResNet(3, config.widths, stem_stride=2), 7)
        self.config = config

    def forward(self, depth: Float[Tensor, "n height width"]) -> Votes:
        """`depth` is in metres, and its sides are multiples of the backbone's stride."""
        log_depth = torch.where(depth > 0, depth, _FAR).clamp(0.05, _FAR).log()
        votes = self._votes(with_slopes(log_depth[:, None], gain=self.config.focal))
        # Hands are rare, so training starts from "no".
        return Votes(votes[..., 0] - 3, votes[..., 1:4] * _OFFSET_UNIT, votes[..., 4:])
