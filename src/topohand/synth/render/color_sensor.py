"""What lenses, exposure and compression do to a perfect colour image."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Float
from topohand.geometry import unit
from topohand.synth.dice import Dice

Images = Float[Tensor, "n 3 height width"]

_TO_YUV = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))
_BLOCK = 8


def simulate_color_sensor(rng: Dice, light: Images, harshness: float = 1.0) -> Images:
    """Images from 0 to 1. A `harshness` of 0 leaves out the faults that hide detail."""
    count = len(light)
    exposure = rng.normal(0.16, count, 1, 1, 1)
    exposure += rng.chance(0.08 * harshness, count, 1, 1, 1) * rng.uniform(
        0.1, 0.45, count, 1, 1, 1
    )
    exposure -= rng.chance(0.1 * harshness, count, 1, 1, 1) * rng.uniform(0.3, 1.3, count, 1, 1, 1)
    unevenness = functional.interpolate(
        (exposure + rng.normal(0.11, count, 1, 3, 3)).exp(), light.shape[2:], mode="bilinear"
    )
    images = _mixed(_colour_casts(rng, count), light) * unevenness
    images = _blurred(images, _lens_kernels(rng, count))
    faults: dict[Callable[[Dice, Tensor], Tensor], float] = {
        _shaken: 0.07,
        _curved: 0.35,
        _noisy: 0.35,
        _coarsened: 0.15,
        _compressed: 0.25,
    }
    for fault, share in faults.items():
        if len(rows := rng.chance(share * harshness, count).nonzero()[:, 0]):
            images[rows] = fault(rng, images[rows].clamp(0, 1))
    return images.clamp_(0, 1)


def _colour_casts(rng: Dice, count: int) -> Tensor:
    """White balance and saturation, as matrices; a few images are grey."""
    warmth = rng.normal(0.06, count, 1) * rng.tensor([1, 0, -1.2]) + rng.normal(0.025, count, 3)
    warmth = warmth * torch.where(rng.chance(0.1, count, 1), 3.0, 1.0)
    saturation = rng.log_uniform(0.6, 1.35, count, 1, 1) * rng.chance(0.95, count, 1, 1)
    return rng.tensor(_TO_YUV[0]).expand(count, 3, 3).lerp(warmth.exp().diag_embed(), saturation)


def _mixed(matrices: Tensor, images: Tensor) -> Tensor:
    return (matrices @ images.flatten(2)).view_as(images)


def _lens_kernels(rng: Dice, count: int) -> Tensor:
    """Slight softness, which also smooths the rasteriser's edges; then a camera's sharpening."""
    radii = torch.arange(-2.0, 3, device=rng.device).square()
    radii = radii + radii[:, None]
    spread = rng.log_uniform(0.38, 0.72, count, 1, 1)
    narrow, wide = ((radii / (-2 * x**2)).flatten(1).softmax(1) for x in (spread, 2 * spread))
    sharpening = rng.chance(0.35, count, 1) * rng.uniform(0.0, 1.3, count, 1)
    return (narrow + sharpening * (narrow - wide)).view(count, 5, 5)


def _blurred(images: Tensor, kernels: Tensor) -> Tensor:
    padded = functional.pad(images, (kernels.shape[1] // 2,) * 4, mode="replicate")
    each = kernels.repeat_interleave(3, dim=0)[:, None]
    return functional.conv2d(padded.flatten(0, 1), each, groups=len(each)).view_as(images)


def _shaken(rng: Dice, images: Tensor) -> Tensor:
    count, line = len(images), torch.arange(-4.0, 5, device=rng.device)
    angle = rng.uniform(0.0, math.pi, count, 1, 1)
    along = line * angle.cos() + line[:, None] * angle.sin()
    across = line[:, None] * angle.cos() - line * angle.sin()
    streak = -(along / rng.uniform(1.5, 5.0, count, 1, 1)).square() - 2 * across.square()
    return _blurred(images, streak.flatten(1).softmax(1).view_as(streak))


def _curved(rng: Dice, images: Tensor) -> Tensor:
    """Another tone curve, and the haze of shooting into the light."""
    shape = (len(images), 1, 1, 1)
    bent = images + rng.uniform(-0.8, 0.8, *shape) * images * (1 - images)
    haze = rng.chance(0.4, *shape) * rng.uniform(0.0, 0.5, *shape)
    return bent.lerp(rng.uniform(0.4, 0.9, *shape), haze)


def _noisy(rng: Dice, images: Tensor) -> Tensor:
    count, _, height, width = images.shape
    grain = rng.normal(rng.log_uniform(0.004, 0.03, count, 1, 1, 1), count, 1, height, width)
    return images + grain * (1 + rng.normal(0.4, count, 3, 1, 1))


def _coarsened(rng: Dice, images: Tensor) -> Tensor:
    """As if enlarged from an image in which the hand was small."""
    zoom = float(rng.uniform(0.27, 0.75))
    small = functional.interpolate(images, scale_factor=zoom, mode="bilinear", antialias=True)
    small = _compressed(rng, small) if rng.chance(0.5) else small
    return functional.interpolate(small, images.shape[2:], mode="bilinear")


def _compressed(rng: Dice, images: Tensor) -> Tensor:
    """JPEG's loss: each block's cosine transform is rounded, its fine detail most."""
    count, _, height, width = images.shape
    to_yuv, index = rng.tensor(_TO_YUV), torch.arange(_BLOCK, device=rng.device)
    cosines = unit((index[:, None] * (index + 0.5) * (math.pi / _BLOCK)).cos())
    padding = (0, -width % _BLOCK, 0, -height % _BLOCK)
    yuv = functional.pad(_mixed(to_yuv, images), padding, mode="replicate")
    blocks = yuv.unflatten(3, (-1, _BLOCK)).unflatten(2, (-1, _BLOCK)).transpose(3, 4).flatten(4)
    coarseness = rng.log_uniform(0.003, 0.018, count, 1) * rng.tensor([1, 2, 2])
    steps = coarseness[..., None, None, None] * (2 + index + index[:, None]).flatten()
    transform = torch.kron(cosines, cosines)
    blocks = ((blocks @ transform.T / steps).round() * steps) @ transform
    yuv = blocks.unflatten(4, (_BLOCK, _BLOCK)).transpose(3, 4).reshape(yuv.shape)
    return _mixed(to_yuv.inverse(), yuv[..., :height, :width].contiguous())
