"""Rendered colour crops for the estimator, and patches for the detector.

Both come as layers, to which `composite` adds a backdrop and a camera's faults. That step is cheap,
so a render that is used again looks different each time.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Bool, Float, UInt8
from topohand.geometry import length
from topohand.geometry.skeleton import (
    AVERAGE_HAND_LENGTH,
    hand_centre,
    hand_heading,
    hand_length,
    scale_to_length,
)
from topohand.images.crop import Crop, CropRule
from topohand.synth.content.hands import LEFT_HAND, RIGHT_HAND
from topohand.synth.dice import Dice, TensorBatch
from topohand.synth.render.color_sensor import simulate_color_sensor
from topohand.synth.render.raster import Views
from topohand.synth.render.shading import Layers, Shader
from topohand.synth.samples import LEAST_VISIBLE, beyond_border, negative_places
from topohand.synth.scenes import Scenes

_ROUGH_SHARE = 0.3
_ROI_ERRORS = ((0.007, 0.15, 0.06), (0.018, 0.55, 0.17))
"""A tracker's, then a detector's: metres sideways, radians of roll, and log of zoom."""
_BURNT = 0.12
_SHORTEST_FOCAL = 90.0


@dataclass(frozen=True)
class ColorCrops(TensorBatch):
    layers: Layers
    joints: Float[Tensor, "n 21 3"]
    """Crop units, for the hand of the size that puts its centre at depth 0."""
    length: Float[Tensor, "n"]
    """Of that hand, in metres; 0 where a model's labels leave it in doubt."""
    depth_trust: Float[Tensor, "n"]
    """1 where the joints' depths are exact, less for a model's, and 0 in a stretched photo."""
    has_hand: Bool[Tensor, "n"]
    has_no_hand: Bool[Tensor, "n"]
    is_right_in_crop: Bool[Tensor, "n"]


@dataclass(frozen=True)
class Patches(TensorBatch):
    """Parts of whole images. Positions and lengths are pixels."""

    layers: Layers
    centres: Float[Tensor, "n hands 2"]
    lengths: Float[Tensor, "n hands"]
    """That the hand would have if it lay flat; 0 where there is none."""
    headings: Float[Tensor, "n hands 2"]
    """Shorter than 1 when the hand points towards the camera or away."""
    is_sure: Bool[Tensor, "n hands"]
    is_rendered: Bool[Tensor, "n"]


def composite(
    rng: Dice, layers: Layers, shader: Shader, harshness: float, is_piece: bool = True
) -> UInt8[Tensor, "n height width 3"]:
    """An image that `is_piece` of a larger one may reach beyond that one's edge."""
    count, _, height, width = layers.front.shape
    # A camera that exposes for a dark backdrop burns out what stands before it.
    stands_out = layers.behind.mean((1, 2, 3), keepdim=True) > 0.4
    burn = stands_out * rng.chance(_BURNT, count, 1, 1, 1) * rng.uniform(0.3, 1.1, count, 1, 1, 1)
    backdrops = shader.backdrops(rng, count, width)[:, :, :height] * (1 - 0.6 * burn)
    light = torch.addcmul(layers.front * burn.exp(), layers.behind, backdrops)
    images = simulate_color_sensor(rng, light, harshness).mul_(255.49)
    if is_piece:
        images *= ~beyond_border(rng, count, height, width, nearest=0.0)[:, None]
    return images.to(torch.uint8).permute(0, 2, 3, 1).contiguous()


def in_frame(images: Tensor, places: Float[Tensor, "n k 2"]) -> Bool[Tensor, "n k"]:
    """Which places, from -1 to 1, escape the black that `composite` puts beyond a frame's edge."""
    lit = functional.max_pool2d(images[:, None, ::4, ::4, 0].float(), 3, 1, 1)
    return functional.grid_sample(lit, places[:, None], "nearest", "border", False)[:, 0, 0] > 0


def render_color_crops(
    rng: Dice,
    scenes: Scenes,
    shader: Shader,
    rule: CropRule,
    negatives: float,
    wrong_sides: float | Tensor,
    rough_share: float = _ROUGH_SHARE,
) -> tuple[ColorCrops, Crop]:
    """Like `render_crops`, but zoomed by the size that the hand appears to have."""
    count, joints = len(scenes.stage), scenes.joints[:, 0]
    sideways, roll, zoom = roi_errors(rng, count, rough_share)
    centre = hand_centre(scale_to_length(joints)) + rng.normal(sideways[:, None], count, 3)
    is_negative = rng.chance(negatives, count, 1)
    centre = torch.where(is_negative, negative_places(rng, scenes), centre)
    heading = rng.around(hand_heading(joints), torch.where(is_negative, 9.0, roll[:, None]))
    mirrored = rng.chance(wrong_sides, count)
    crop = Crop.look_at(rule, centre * rng.normal(zoom, count).exp()[:, None], heading, mirrored)

    views = Views.square(crop.crop_from_camera, crop.focal, rule.size)
    layers, owner = shader.paint(rng, scenes, views)

    both = torch.stack(
        [normalise_scale(crop, hand, hand) for hand in scenes.joints.unbind(1)], dim=1
    )
    miss = length(hand_centre(both)[..., :2]).masked_fill(~scenes.present, torch.inf)
    shown = (owner == RIGHT_HAND).sum((1, 2)) * (rule.cube / rule.size) ** 2
    has_hand = (miss[:, 0] < 0.6) & (miss[:, 0] < miss[:, 1] + 0.1) & (shown > LEAST_VISIBLE)
    sizes = hand_length(crop.decode(both[:, 0]))
    labels = has_hand & ~is_negative[:, 0], miss.amin(1) > 0.9, ~mirrored
    return ColorCrops(layers, both[:, 0], sizes, torch.ones_like(sizes), *labels), crop


def normalise_scale(crop: Crop, joints: Tensor, points: Tensor) -> Tensor:
    """`points` in crop units, in a scene resized about the camera to put the hand at depth 0."""
    forward = (hand_centre(joints) * crop.crop_from_camera[:, 2]).sum(1)
    return crop.encode(points * (crop.distance / forward)[:, None, None])


def render_patches(
    rng: Dice, scenes: Scenes, shader: Shader, size: int, lengths: tuple[float, float]
) -> Patches:
    count, spot = len(scenes.stage), scenes.stage.spot
    wanted = rng.log_uniform(*lengths, count)
    focal = (wanted * spot[:, 2] / AVERAGE_HAND_LENGTH).clamp(min=_SHORTEST_FOCAL)
    signs = torch.where(rng.chance(0.5, count, 1), rng.tensor([-1, 1, 1]), 1.0)
    sight = (spot * signs)[:, :2] / spot[:, 2:]
    principal = rng.uniform(0.1, 0.9, count, 2) * size - focal[:, None] * sight
    views = Views(signs.diag_embed(), focal, principal, size, size)
    layers, owner = shader.paint(rng, scenes, views)

    points = scenes.joints @ views.pixels_from_scene().mT[:, None]
    distance = hand_centre(points)[..., None, 2:]
    depths = (points[..., 2:] / distance - 1) * focal[:, None, None, None]
    hands = torch.cat([points[..., :2] / points[..., 2:], depths], dim=-1)
    shown = torch.stack([(owner == hand).sum((1, 2)) for hand in (RIGHT_HAND, LEFT_HAND)], dim=1)
    centres, apparent, headings = describe_in_pixels(hands)
    is_sure = shown * (AVERAGE_HAND_LENGTH / apparent) ** 2 > 1.3 * LEAST_VISIBLE
    centres, apparent, headings, is_sure = (
        torch.cat([x, torch.zeros_like(x)], dim=1)
        for x in (centres, apparent * scenes.present, headings, is_sure)
    )
    return Patches(layers, centres, apparent, headings, is_sure, torch.ones_like(is_sure[:, 0]))


def roi_errors(rng: Dice, count: int, rough_share: float = _ROUGH_SHARE) -> tuple[Tensor, ...]:
    return rng.tensor(_ROI_ERRORS)[rng.chance(rough_share, count).long()].unbind(1)


def describe_in_pixels(hands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The centre, length and heading of hands whose three coordinates are all in pixels."""
    heading = hand_heading(hands)
    return (
        hand_centre(hands)[..., :2],
        hand_length(hands),
        heading[..., :2] / length(heading)[..., None],
    )
