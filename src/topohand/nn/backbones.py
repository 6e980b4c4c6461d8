"""Convolutional backbones. Each returns feature maps from fine to coarse."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from topohand.arrays import Float, UInt8
from topohand.errors import InputError

_FLATTEST_CONTRAST = 5.0
"""Grey levels. Keeps the noise of a blank crop from being blown up."""


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def with_slopes(depth: Float[Tensor, "n 1 h w"], gain: float) -> Float[Tensor, "n 3 h w"]:
    """Depth beside its two slopes, squashed so that a finger on a table rivals a silhouette.

    `gain` turns the difference between neighbouring pixels into a slope.
    """
    dx = functional.pad(depth[..., 2:] - depth[..., :-2], (1, 1))
    dy = functional.pad(depth[..., 2:, :] - depth[..., :-2, :], (0, 0, 1, 1))
    channels = torch.cat([depth, (dx * (gain / 4)).tanh(), (dy * (gain / 4)).tanh()], dim=1)
    return channels.contiguous(memory_format=torch.channels_last)


def standardised(color: UInt8[Tensor, "n h w 3"]) -> Float[Tensor, "n 3 h w"]:
    """To mean 0 and spread 1, so that dark skin and dim rooms show as much as any other."""
    image = color.permute(0, 3, 1, 2).float()
    image = image - image.mean((1, 2, 3), keepdim=True)
    return image * (image.square().mean((1, 2, 3), True) + _FLATTEST_CONTRAST**2).rsqrt()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv_norm(width, width), conv_norm(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.second(self.first(features).relu_())).relu_()


class SmallResNet(nn.Module):
    """A strided stem, then one stage for each further width: halve the map, then one residual."""

    def __init__(self, channels: int, widths: Sequence[int], stem_stride: int) -> None:
        super().__init__()
        self.stem = conv_norm(channels, widths[0], 2 * stem_stride - 1, stem_stride)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_norm(inputs, outputs, stride=2), nn.ReLU(True), _Residual(outputs))
            for inputs, outputs in pairwise(widths)
        )
        self.widths = list(widths[1:])
        self.stride = stem_stride * 2 ** len(self.stages)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [self.stem(image).relu_()]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class TimmBackbone(nn.Module):
    """The last three stages of any timm model."""

    def __init__(self, channels: int, name: str, pretrained: bool, frozen_stages: int = 0) -> None:
        super().__init__()
        # Importing timm takes seconds, and the compact networks do without it.
        import timm

        if not timm.is_model(name):
            raise InputError(f"timm has no backbone {name!r}; see timm.list_models()")
        self.model = timm.create_model(
            name, pretrained, in_chans=channels, features_only=True, out_indices=(-3, -2, -1)
        )
        stages: Any = self.model.feature_info
        self.widths: list[int] = stages.channels()
        self.stride: int = stages.reduction()[-1]
        if not 0 <= frozen_stages < len(stages):
            raise InputError(f"{name} has {len(stages)} stages; freeze fewer than that")
        if frozen_stages:
            last_frozen = stages[frozen_stages - 1]["module"]
            weights = self.model.named_parameters()
            names = [name for name, _ in self.model.named_modules()]
            frozen = set(names[: names.index(last_frozen)])
            for name, weight in weights:
                if name.rpartition(".")[0] in frozen or name.startswith(f"{last_frozen}."):
                    weight.requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.model(image)
