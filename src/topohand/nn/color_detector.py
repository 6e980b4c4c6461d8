"""Finds hands in a colour image: each cell near a hand's centre gives its place, size and roll.

It knows hands of one range of sizes. The runtime shows it the image at several scales.
"""

from dataclasses import dataclass

from torch import Tensor

from topohand.arrays import Float, UInt8
from topohand.nn.backbones import TimmBackbone
from topohand.nn.heads import VotingNetwork

_TYPICAL_LENGTH, _OFFSET_UNIT = 40.0, 0.25


@dataclass(frozen=True)
class ColorDetectorConfig:
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    """A timm model."""
    frozen_stages: int = 2
    """Keep this many of its first stages as they were on ImageNet."""
    lengths: tuple[float, float] = (14.0, 112.0)
    """Pixels: the shortest and the longest hand that it learns to find."""


@dataclass(frozen=True)
class ColorVotes:
    logit: Float[Tensor, "n rows columns"]
    """That the voter lies near the centre of a hand."""
    offset: Float[Tensor, "n rows columns 2"]
    """Pixels from the voter to that centre."""
    length: Float[Tensor, "n rows columns"]
    """Pixels that the hand would measure if it lay flat."""
    heading: Float[Tensor, "n rows columns 2"]
    """From the wrist towards the knuckles; shorter than 1 when in doubt."""


class ColorDetector(VotingNetwork):
    stride = 8

    def __init__(self, config: ColorDetectorConfig, pretrained: bool = False) -> None:
        super().__init__(TimmBackbone(3, config.backbone, pretrained, config.frozen_stages), 6)
        self.config = config

    def forward(self, color: UInt8[Tensor, "n height width 3"]) -> ColorVotes:
        """The image's sides are multiples of the backbone's stride."""
        # ImageNet's mean and spread.
        votes = self._votes((color.permute(0, 3, 1, 2).float() - 115) / 58)
        length = _TYPICAL_LENGTH * votes[..., 3].clamp(-3, 3).exp()
        offset = votes[..., 1:3] * (_OFFSET_UNIT * length.detach()[..., None])
        return ColorVotes(votes[..., 0] - 3, offset, length, votes[..., 4:])
