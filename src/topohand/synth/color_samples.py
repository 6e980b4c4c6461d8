"""Colour crops for the estimator and patches for the detector, from renders and from photos.

Both come as layers, to which `composite` adds a backdrop and a camera's faults. That step is cheap,
so a render that is used again looks different each time.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Bool, Float, UInt8
from topohand.geometry import length, unit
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
from topohand.synth.photos.hard_negatives import HardNegative
from topohand.synth.photos.library import LabelledPhoto, PhotoLibrary, cut_all, view_matrices
from topohand.synth.render.color_sensor import simulate_color_sensor
from topohand.synth.render.raster import Views
from topohand.synth.render.shading import Layers, Shader
from topohand.synth.samples import LEAST_VISIBLE, beyond_border, negative_places
from topohand.synth.scenes import Scenes

_ROUGH_SHARE = 0.3
_AIM_ERRORS = ((0.007, 0.15, 0.06), (0.018, 0.55, 0.17))
"""A tracker's, then a detector's: metres sideways, radians of roll, and log of zoom."""
_NEW_BACKDROPS, _DARKENED, _OCCLUDED = 0.3, 0.25, 0.2
"""Shares of the photos."""
_BURNT = 0.12
_TRUST_IN_LABELLED_DEPTH = 0.25
_MOST_HANDS = 4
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
    looks_right: Bool[Tensor, "n"]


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
    sideways, roll, zoom = _roi_errors(rng, count, rough_share)
    centre = hand_centre(scale_to_length(joints)) + rng.normal(sideways[:, None], count, 3)
    is_negative = rng.chance(negatives, count, 1)
    centre = torch.where(is_negative, negative_places(rng, scenes), centre)
    heading = rng.around(hand_heading(joints), torch.where(is_negative, 9.0, roll[:, None]))
    mirrored = rng.chance(wrong_sides, count)
    crop = Crop.look_at(rule, centre * rng.normal(zoom, count).exp()[:, None], heading, mirrored)

    middle = torch.full((count, 2), (rule.size - 1) / 2, device=rng.device)
    views = Views(crop.crop_from_camera, crop.focal, middle, rule.size, rule.size)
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


def cut_color_crops(
    rng: Dice,
    library: PhotoLibrary,
    count: int,
    rule: CropRule,
    negatives: float,
    wrong_sides: float,
) -> ColorCrops:
    photos = library.pick_with_hands(rng, count)
    hands, is_left = _one_hand_each(rng, photos)
    sideways, roll, zoom = _roi_errors(rng, count, _ROUGH_SHARE)
    per_metre = hand_length(hands) / AVERAGE_HAND_LENGTH
    centre = hand_centre(hands)[:, :2] + rng.normal((sideways * per_metre)[:, None], count, 2)
    span = rule.cube * per_metre * rng.normal(zoom, count).exp()
    anywhere = rng.uniform(0.1, 0.9, count, 2) * rng.tensor([x.pixels.shape[1::-1] for x in photos])
    circles = _padded([photo.hand_circles() for photo in photos], rng)
    gaps = length(circles[..., :2] - anywhere[:, None])
    clear = (gaps > 0.2 * span[:, None] + 0.6 * circles[..., 2]) | (circles[..., 2] == 0)
    is_negative = rng.chance(negatives, count) & clear.all(1)
    centre = torch.where(is_negative[:, None], anywhere, centre)
    right, down = hand_heading(hands)[:, :2].T
    upright = torch.atan2(right, -down) + rng.normal(torch.where(is_negative, 2.0, roll), count)
    wrong_side = rng.chance(wrong_sides, count)
    matrices = view_matrices(rng, centre, span, upright, rule.size, is_left ^ wrong_side)

    places = (_moved(hands[..., :2], matrices) + 0.5) * (2 / rule.size) - 1
    joints = torch.cat([places, hands[..., 2:] * (2 / span[:, None, None])], dim=2)
    layers = _photo_layers(rng, cut_all(photos, matrices, rule.size), ~is_negative)
    layers = _occluded(rng, layers, library)
    trust = _TRUST_IN_LABELLED_DEPTH * rng.tensor([not photo.is_stretched for photo in photos])
    return ColorCrops(layers, joints, 0 * trust, trust, ~is_negative, is_negative, ~wrong_side)


def cut_hard_negatives(
    rng: Dice, hard_negatives: list[HardNegative], count: int, rule: CropRule
) -> ColorCrops:
    picked = [hard_negatives[index] for index in rng.index(len(hard_negatives), count).tolist()]
    places = rng.tensor([hard_negative.place for hard_negative in picked])
    span = places[:, 2] * (rule.cube / AVERAGE_HAND_LENGTH) * rng.normal(0.25, count).exp()
    centre = places[:, :2] + rng.normal(0.07 * span[:, None], count, 2)
    roll = torch.atan2(places[:, 3], -places[:, 4]) + rng.normal(0.7, count)
    matrices = view_matrices(rng, centre, span, roll, rule.size)
    no = torch.zeros(count, dtype=torch.bool, device=rng.device)
    layers = _photo_layers(
        rng, cut_all([hard_negative.photo for hard_negative in picked], matrices, rule.size), no
    )
    zeros = places.new_zeros(count)
    return ColorCrops(layers, places.new_zeros(count, 21, 3), zeros, zeros, no, ~no, no)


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
    centres, apparent, headings = _described(hands)
    is_sure = shown * (AVERAGE_HAND_LENGTH / apparent) ** 2 > 1.3 * LEAST_VISIBLE
    centres, apparent, headings, is_sure = (
        torch.cat([x, torch.zeros_like(x)], dim=1)
        for x in (centres, apparent * scenes.present, headings, is_sure)
    )
    return Patches(layers, centres, apparent, headings, is_sure, torch.ones_like(is_sure[:, 0]))


def cut_patches(
    rng: Dice, library: PhotoLibrary, count: int, size: int, lengths: tuple[float, float]
) -> Patches:
    photos = library.pick_with_hands(rng, count)
    hands, _ = _one_hand_each(rng, photos)
    sides = rng.tensor([photo.pixels.shape[1::-1] for photo in photos])
    span = size * hand_length(hands) / rng.log_uniform(*lengths, count)
    centre = hand_centre(hands)[:, :2] + rng.uniform(-0.38, 0.38, count, 2) * span[:, None]
    # Some patches are of the rest of the image, where the faces and elbows are.
    centre = centre.lerp(sides / 2, rng.chance(0.3, count, 1).float())
    roll = rng.normal(torch.where(rng.chance(0.3, count), 2.0, 0.2), count)
    matrices = view_matrices(rng, centre, span, roll, size)

    known = _padded([photo.hands for photo in photos], rng)
    zoom = (size / span)[:, None]
    moved = _moved(known[..., :2].flatten(1, 2), matrices).view(count, -1, 21, 2)
    _, apparent, headings = _described(
        torch.cat([moved, known[..., 2:] * zoom[..., None, None]], -1)
    )
    circles = _padded([photo.hand_circles() for photo in photos], rng)
    is_sure = known.flatten(2).any(2)
    apparent = torch.where(is_sure, apparent, circles[..., 2] * zoom * 2)
    # A photo's edge would give away a small hand, so those are lifted out of it more often.
    may_move = rng.chance((span / sides.amax(1)).clamp(0.5, 2) / 2, count)
    layers = _photo_layers(rng, cut_all(photos, matrices, size), may_move, 0.8)
    centres = _moved(circles[..., :2], matrices)
    return Patches(layers, centres, apparent, headings, is_sure, torch.zeros_like(may_move))


def _roi_errors(rng: Dice, count: int, rough_share: float) -> tuple[Tensor, ...]:
    return rng.tensor(_AIM_ERRORS)[rng.chance(rough_share, count).long()].unbind(1)


def _one_hand_each(rng: Dice, photos: list[LabelledPhoto]) -> tuple[Tensor, Tensor]:
    draws = rng.index(math.factorial(_MOST_HANDS), len(photos)).tolist()
    picked = [(x, draw % len(x.hands)) for x, draw in zip(photos, draws, strict=True)]
    hands = np.array([photo.hands[index] for photo, index in picked])
    return rng.tensor(hands), rng.tensor([x.is_left[index] for x, index in picked]).bool()


def _padded(rows: list[np.ndarray], rng: Dice) -> Tensor:
    table = np.zeros((len(rows), _MOST_HANDS, *rows[0].shape[1:]))
    for slots, row in zip(table, rows, strict=True):
        slots[: len(row)] = row[:_MOST_HANDS]
    return rng.tensor(table)


def _moved(points: Tensor, matrices: Tensor) -> Tensor:
    return functional.pad(points, (0, 1), value=1) @ matrices.mT


def _described(hands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The centre, length and heading of hands whose three coordinates are all in pixels."""
    heading = hand_heading(hands)
    return (
        hand_centre(hands)[..., :2],
        hand_length(hands),
        heading[..., :2] / length(heading)[..., None],
    )


def _occluded(rng: Dice, layers: Layers, library: PhotoLibrary) -> Layers:
    """Lay a rounded bar of some other photo over part of some hands, as a held object would lie."""
    rows, size = rng.chance(_OCCLUDED, len(layers)).nonzero()[:, 0], layers.front.shape[2]
    if count := len(rows):
        line = torch.linspace(-1, 1, size, device=rng.device)
        offsets = torch.cartesian_prod(line, line) - rng.uniform(-0.6, 0.6, count, 1, 2)
        cos, sin = unit(rng.normal(1.0, count, 2)).T
        axes = torch.stack([cos, sin, -sin, cos], dim=1).view(count, 2, 2)
        extents = rng.uniform(rng.tensor([0.15, 0.05]), rng.tensor([0.7, 0.3]), count, 1, 2)
        radius = (offsets @ (axes / extents)).square().square().sum(2).view(count, 1, size, size)
        cover = (4 * (1 - radius)).clamp(0, 1)
        paint = library.backdrops_cut(rng, count, size)
        paint = paint.lerp(paint.mean((2, 3), True), rng.uniform(0.0, 1.0, count, 1, 1, 1))
        layers.front[rows] = layers.front[rows].lerp(paint, cover)
        layers.behind[rows] *= 1 - cover
    return layers


def _photo_layers(
    rng: Dice, pieces: Tensor, may_move: Tensor, moved_share: float = _NEW_BACKDROPS
) -> Layers:
    """Darken some hands, since the photos have little dark skin; lift some from their rooms."""
    count = len(pieces)
    colour, inside = pieces[:, :3], (2 * pieces[:, 3:]).clamp(max=1)
    skin = (2 * pieces[:, 3:] - 1).clamp(min=0)
    darkness = rng.chance(_DARKENED, count, 1) * rng.uniform(0.0, 0.6, count, 1)
    colour = colour * (1 - skin * (darkness * rng.tensor([0.92, 1.04, 1.08]))[..., None, None])
    moved = (may_move & rng.chance(moved_share, count))[:, None, None, None]
    kept = torch.where(moved, skin, 1.0)
    # The runtime shows black beyond an image's edges.
    framed = ~moved & rng.chance(0.5, count, 1, 1, 1)
    return Layers(colour * kept, (1 - kept * inside) * ~framed)
