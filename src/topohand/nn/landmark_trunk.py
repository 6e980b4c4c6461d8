"""The trunk of MediaPipe's full hand landmark network, without its pooling and dense layers.

It is built like MobileNetV2, with its normalisation folded into the convolutions. Its weights are
Google's (Apache-2.0), converted by `scripts/convert_mediapipe_trunk.py`.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from topohand.arrays import Float, UInt8
from topohand.errors import InputError

LANDMARK_TRUNK = "mediapipe-trunk"

_STEM_INPUTS, _STEM_WIDTH = 4, 32
"""The original's 3 and 24, padded with zeros to widths that have fast int8 kernels."""
_STAGES = (
    ((32, 3, 16),),
    ((64, 3, 24), (144, 3, 24)),
    ((144, 5, 40), (240, 5, 40)),
    ((240, 3, 80), (480, 3, 80), (480, 3, 80), (480, 5, 112), (672, 5, 112), (640, 5, 112)),
    ((640, 5, 192), (592, 5, 192), (512, 5, 192), (416, 5, 192), (512, 3, 512)),
)
"""Each block's inner width, kernel and output width. Each stage halves the map. The last six
blocks are narrower than the original's, half of whose channels there are dead."""
_DIMMEST, _MOST_GAIN = 100.0, 12.0
"""The trunk has seen few dim images. One below this grey level (RMS) is brightened to it."""


def brightened(color: UInt8[Tensor, "n h w 3"]) -> Float[Tensor, "n 4 h w"]:
    """From 0 to 1, and with a blank fourth channel, as the trunk takes it."""
    level = color[:, ::8, ::8].float().square().mean((1, 2, 3), keepdim=True).sqrt()
    gain = _DIMMEST / level.clamp(_DIMMEST / _MOST_GAIN, _DIMMEST)
    padded = torch.cat([color, torch.zeros_like(color[..., :1])], dim=3)
    return (padded.float() * (gain / 255)).clamp(max=1).permute(0, 3, 1, 2)


class _SameConv(nn.Conv2d):
    """TensorFlow's "same" padding: at stride 2, the larger half goes right and below."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, groups: int) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2 * (stride == 1), 1, groups)
        self._margins = (kernel // 2 - 1, kernel // 2) * 2 if stride == 2 else ()

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(functional.pad(maps, self._margins) if self._margins else maps)


class InvertedResidual(nn.Sequential):
    def __init__(self, inputs: int, inner: int, kernel: int, outputs: int, stride: int) -> None:
        super().__init__()
        if inner != inputs:
            self.extend([nn.Conv2d(inputs, inner, 1), nn.ReLU6(True)])
        # The gradient of a depthwise kernel is slow on a CPU, and the other layers can do its job.
        depthwise = _SameConv(inner, inner, kernel, stride, inner).requires_grad_(False)
        self.extend([depthwise, nn.ReLU6(True)])
        if outputs != inner:
            self.append(nn.Conv2d(inner, outputs, 1))
        self._is_residual = inputs == outputs and stride == 1

    def forward(self, maps: Tensor) -> Tensor:
        change = super().forward(maps)
        return maps + change if self._is_residual else change


class LandmarkTrunk(nn.Module):
    """Gives the maps of its last three stages, each through a batch norm of our own."""

    stride = 2 ** len(_STAGES)

    def __init__(self, channels: int, frozen_stages: int) -> None:
        super().__init__()
        if channels != 3 or not 0 <= frozen_stages <= len(_STAGES):
            raise InputError(f"{LANDMARK_TRUNK} reads colour, and has {len(_STAGES)} stages")
        self.stages = nn.ModuleList(nn.Sequential() for _ in _STAGES)
        stages: list[nn.Sequential] = list(self.stages)  # type: ignore[arg-type]
        stages[0].extend([_SameConv(_STEM_INPUTS, _STEM_WIDTH, 3, 2, 1), nn.ReLU6(True)])
        width = _STEM_WIDTH
        for stage, blocks in zip(stages, _STAGES, strict=True):
            for inner, kernel, outputs in blocks:
                stage.append(InvertedResidual(width, inner, kernel, outputs, 1 if stage else 2))
                width = outputs
        self.widths = [blocks[-1][-1] for blocks in _STAGES[-3:]]
        self.norms = nn.ModuleList(map(nn.BatchNorm2d, self.widths))
        self.frozen_stages = frozen_stages
        self.stages[:frozen_stages].requires_grad_(False)
        self.run_frozen: Callable[[Tensor], Sequence[Tensor]] = self.frozen_maps
        """Training may put a faster form of `frozen_maps` here."""

    def frozen_maps(self, image: Tensor) -> list[Tensor]:
        return _through(self.stages[: self.frozen_stages], [image])

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = _through(self.stages[self.frozen_stages :], list(self.run_frozen(image)))
        return [norm(x) for norm, x in zip(self.norms, maps, strict=True)]


def _through(stages: nn.Module, maps: list[Tensor]) -> list[Tensor]:
    """The last three of `maps` and of those that `stages` make from the last of them."""
    for stage in stages.children():
        maps.append(stage(maps[-1]))
    return maps[-3:]
