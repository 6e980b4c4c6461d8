"""What lenses, exposure and compression do to a perfect colour picture."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Float
from topohand.geometry import unit
from topohand.synth.dice import Dice

Pictures = Float[Tensor, "n 3 height width"]

_TO_YUV = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))
_BLOCK = 8


def photograph(dice: Dice, light: Pictures, harshness: float = 1.0) -> Pictures:
    """Pictures from 0 to 1. A `harshness` of 0 leaves out the faults that hide detail."""
    count = len(light)
    exposure = dice.normal(0.16, count, 1, 1, 1)
    exposure += dice.chance(0.08 * harshness, count, 1, 1, 1) * dice.uniform(
        0.1, 0.45, count, 1, 1, 1
    )
    exposure -= dice.chance(0.1 * harshness, count, 1, 1, 1) * dice.uniform(
        0.3, 1.3, count, 1, 1, 1
    )
    unevenness = functional.interpolate(
        (exposure + dice.normal(0.11, count, 1, 3, 3)).exp(), light.shape[2:], mode="bilinear"
    )
    pictures = _mixed(_colour_casts(dice, count), light) * unevenness
    pictures = _blurred(pictures, _lens_kernels(dice, count))
    faults: dict[Callable[[Dice, Tensor], Tensor], float] = {
        _shaken: 0.07,
        _curved: 0.35,
        _noisy: 0.35,
        _coarsened: 0.15,
        _compressed: 0.25,
    }
    for fault, share in faults.items():
        if len(rows := dice.chance(share * harshness, count).nonzero()[:, 0]):
            pictures[rows] = fault(dice, pictures[rows].clamp(0, 1))
    return pictures.clamp_(0, 1)


def _colour_casts(dice: Dice, count: int) -> Tensor:
    """White balance and saturation, as matrices; a few pictures are grey."""
    warmth = dice.normal(0.06, count, 1) * dice.tensor([1, 0, -1.2]) + dice.normal(0.025, count, 3)
    warmth = warmth * torch.where(dice.chance(0.1, count, 1), 3.0, 1.0)
    saturation = dice.log_uniform(0.6, 1.35, count, 1, 1) * dice.chance(0.95, count, 1, 1)
    return dice.tensor(_TO_YUV[0]).expand(count, 3, 3).lerp(warmth.exp().diag_embed(), saturation)


def _mixed(matrices: Tensor, pictures: Tensor) -> Tensor:
    return (matrices @ pictures.flatten(2)).view_as(pictures)


def _lens_kernels(dice: Dice, count: int) -> Tensor:
    """Slight softness, which also smooths the rasteriser's edges; then a camera's sharpening."""
    radii = torch.arange(-2.0, 3, device=dice.device).square()
    radii = radii + radii[:, None]
    spread = dice.log_uniform(0.38, 0.72, count, 1, 1)
    narrow, wide = ((radii / (-2 * x**2)).flatten(1).softmax(1) for x in (spread, 2 * spread))
    sharpening = dice.chance(0.35, count, 1) * dice.uniform(0.0, 1.3, count, 1)
    return (narrow + sharpening * (narrow - wide)).view(count, 5, 5)


def _blurred(pictures: Tensor, kernels: Tensor) -> Tensor:
    padded = functional.pad(pictures, (kernels.shape[1] // 2,) * 4, mode="replicate")
    each = kernels.repeat_interleave(3, dim=0)[:, None]
    return functional.conv2d(padded.flatten(0, 1), each, groups=len(each)).view_as(pictures)


def _shaken(dice: Dice, pictures: Tensor) -> Tensor:
    count, line = len(pictures), torch.arange(-4.0, 5, device=dice.device)
    angle = dice.uniform(0.0, math.pi, count, 1, 1)
    along = line * angle.cos() + line[:, None] * angle.sin()
    across = line[:, None] * angle.cos() - line * angle.sin()
    streak = -(along / dice.uniform(1.5, 5.0, count, 1, 1)).square() - 2 * across.square()
    return _blurred(pictures, streak.flatten(1).softmax(1).view_as(streak))


def _curved(dice: Dice, pictures: Tensor) -> Tensor:
    """Another tone curve, and the haze of shooting into the light."""
    shape = (len(pictures), 1, 1, 1)
    bent = pictures + dice.uniform(-0.8, 0.8, *shape) * pictures * (1 - pictures)
    haze = dice.chance(0.4, *shape) * dice.uniform(0.0, 0.5, *shape)
    return bent.lerp(dice.uniform(0.4, 0.9, *shape), haze)


def _noisy(dice: Dice, pictures: Tensor) -> Tensor:
    count, _, height, width = pictures.shape
    grain = dice.normal(dice.log_uniform(0.004, 0.03, count, 1, 1, 1), count, 1, height, width)
    return pictures + grain * (1 + dice.normal(0.4, count, 3, 1, 1))


def _coarsened(dice: Dice, pictures: Tensor) -> Tensor:
    """As if enlarged from a picture in which the hand was small."""
    zoom = float(dice.uniform(0.27, 0.75))
    small = functional.interpolate(pictures, scale_factor=zoom, mode="bilinear", antialias=True)
    small = _compressed(dice, small) if dice.chance(0.5) else small
    return functional.interpolate(small, pictures.shape[2:], mode="bilinear")


def _compressed(dice: Dice, pictures: Tensor) -> Tensor:
    """JPEG's loss: each block's cosine transform is rounded, its fine detail most."""
    count, _, height, width = pictures.shape
    to_yuv, index = dice.tensor(_TO_YUV), torch.arange(_BLOCK, device=dice.device)
    cosines = unit((index[:, None] * (index + 0.5) * (math.pi / _BLOCK)).cos())
    padding = (0, -width % _BLOCK, 0, -height % _BLOCK)
    yuv = functional.pad(_mixed(to_yuv, pictures), padding, mode="replicate")
    blocks = yuv.unflatten(3, (-1, _BLOCK)).unflatten(2, (-1, _BLOCK)).transpose(3, 4).flatten(4)
    coarseness = dice.log_uniform(0.003, 0.018, count, 1) * dice.tensor([1, 2, 2])
    steps = coarseness[..., None, None, None] * (2 + index + index[:, None]).flatten()
    transform = torch.kron(cosines, cosines)
    blocks = ((blocks @ transform.T / steps).round() * steps) @ transform
    yuv = blocks.unflatten(4, (_BLOCK, _BLOCK)).transpose(3, 4).reshape(yuv.shape)
    return _mixed(to_yuv.inverse(), yuv[..., :height, :width].contiguous())
