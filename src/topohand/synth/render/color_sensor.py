"""What lenses, exposure and compression do to a perfect colour image."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Float
from topohand.geometry import unit
from topohand.synth.dice import Dice

Images = Float[Tensor, "n 3 height width"]

_TO_YUV = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))
_BLOCK, _CROP_SIDE = 8, 160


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
        partial(_motion_blurred, longest=0.28 * harshness): 0.16,
        _curved: 0.35,
        _noisy: 0.35,
        _coarsened: 0.15,
        _compressed: 0.25,
        _underexposed: 0.06,
        _infrared: 0.09,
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
    each = kernels.repeat_interleave(images.shape[1], dim=0)[:, None]
    return functional.conv2d(padded.flatten(0, 1), each, groups=len(each)).view_as(images)


def _motion_blurred(rng: Dice, images: Tensor, longest: float) -> Tensor:
    """Streaks of up to `longest`, as a share of the smaller side, or of a crop's if less."""
    count, _, height, width = images.shape
    streak = rng.uniform(0.1, 1.0, count, 1) * (longest * min(height, width, _CROP_SIDE))
    streak = streak * unit(rng.normal(1.0, count, 2)) * rng.tensor([2 / width, 2 / height])
    identity = torch.eye(2, 3, device=rng.device)[None]
    grid = functional.affine_grid(identity, [1, 1, height, width], align_corners=False)
    # Each pass averages two shifted copies, so that three passes average eight.
    for share in (1 / 4, 1 / 8, 1 / 16):
        shift = share * streak[:, None, None]
        ahead, behind = (
            functional.grid_sample(images, places, padding_mode="border", align_corners=False)
            for places in (grid + shift, grid - shift)
        )
        images = (ahead + behind) / 2
    return images


def _underexposed(rng: Dice, images: Tensor) -> Tensor:
    count = len(images)
    grain = rng.normal(rng.uniform(0.002, 0.01, count, 1, 1, 1), *images.shape)
    return images * rng.log_uniform(0.08, 0.35, count, 1, 1, 1) + grain


def _infrared(rng: Dice, images: Tensor) -> Tensor:
    """A depth camera's grey stream, in which skin is as bright as in red, with projected dots."""
    count, _, height, width = images.shape
    spread = rng.uniform(0.6, 1.7, count, 1, 1)
    density = rng.uniform(0.005, 0.016, count, 1, 1, 1) / spread[..., None] ** 2
    radii = torch.arange(-4.0, 5, device=rng.device).square()
    kernels = ((radii + radii[:, None]) / (-2 * spread**2)).exp()
    dots = _blurred(rng.chance(density, count, 1, height, width).float(), kernels)
    ambient, power = (rng.uniform(*x, count, 1, 1, 1) for x in ((0.35, 0.9), (0.4, 1.3)))
    grain = rng.normal(rng.uniform(0.005, 0.035, count, 1, 1, 1), count, 1, height, width)
    return (images[:, :1] * (ambient + power * dots) + grain).expand_as(images)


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
