"""Crops and patches cut from model-labelled photos, in the form of the rendered ones."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from topohand.geometry import length, unit
from topohand.geometry.skeleton import (
    AVERAGE_HAND_LENGTH,
    hand_centre,
    hand_heading,
    hand_length,
)
from topohand.images.crop import CropRule
from topohand.synth.color_samples import ColorCrops, Patches, describe_in_pixels, roi_errors
from topohand.synth.dice import Dice
from topohand.synth.photos.hard_negatives import HardNegative
from topohand.synth.photos.library import LabelledPhoto, PhotoLibrary, cut_all, view_matrices
from topohand.synth.render.shading import Layers

_NEW_BACKDROPS, _DARKENED, _OCCLUDED = 0.3, 0.25, 0.2
"""Shares of the photos."""
_TRUST_IN_LABELLED_DEPTH, _FLAT = 0.25, 0.88
_MOST_HANDS = 4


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
    sideways, roll, zoom = roi_errors(rng, count)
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
    # A label's depths are rough, so it gives the length only of a hand that lies flat in the image.
    lengths = hand_length(joints) * (rule.cube / 2)
    is_flat = hand_length(joints * rng.tensor([1, 1, 0])) > _FLAT * hand_length(joints)
    lengths = lengths * (is_flat & (trust > 0))
    return ColorCrops(layers, joints, lengths, trust, ~is_negative, is_negative, ~wrong_side)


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
    _, apparent, headings = describe_in_pixels(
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
