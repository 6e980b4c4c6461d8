"""Pictures of hands that may hold something, with every right answer for that thing's corners."""

from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int
from topohand.images.crop import WHOLE_FRAME_ORIGIN, CropRule
from topohand.synth.color_samples import levelled, render_color_crops
from topohand.synth.content.objects import FIRST_PROP, Shelf
from topohand.synth.dice import Dice, Rows
from topohand.synth.render.raster import Views
from topohand.synth.render.shading import Layers, Painter
from topohand.synth.scenes import Scenes

_FRAME_FOCAL = 1.2
"""Of the one camera of whole frames, in picture widths."""


@dataclass(frozen=True)
class HandsAndObjects(Rows):
    """A point is three coordinates in half cubes, then its place in the picture from -1 to 1."""

    layers: Layers
    joints: Float[Tensor, "n 21 5"]
    corners: Float[Tensor, "n ways 8 5"]
    fits: Bool[Tensor, "n ways"]
    """Which of the ways to turn and number the corners are right."""
    has_hand: Bool[Tensor, "n"]
    looks_right: Bool[Tensor, "n"]
    holds: Bool[Tensor, "n"]
    prop: Int[Tensor, "n"]
    """Which of the shelf's meshes the thing is; negative for a plain shape."""


def render_hands_and_objects(
    dice: Dice, scenes: Scenes, shelf: Shelf, painter: Painter, rule: CropRule, whole_frame: bool
) -> HandsAndObjects:
    """Half are mirrored into left hands. Their things, mirrored beforehand, look unchanged."""
    count, items = len(scenes.stage), scenes.holdings.items
    corners, fits = shelf.right_answers(items)
    points = torch.cat([scenes.joints[:, 0], corners.flatten(1, 2)], dim=1)
    mirrored = torch.linalg.det(items.rotation) < 0
    if whole_frame:
        signs = torch.where(mirrored[:, None], dice.tensor([-1, 1, 1]), 1.0)
        focal = torch.full((count,), _FRAME_FOCAL * rule.size, device=dice.device)
        middle = torch.full((count, 2), (rule.size - 1) / 2, device=dice.device)
        layers, _ = painter.paint(
            dice, scenes, Views(signs.diag_embed(), focal, middle, rule.size, rule.size)
        )
        points, has_hand = points * signs[:, None], scenes.present[:, 0]
        places = 2 * _FRAME_FOCAL * points[..., :2] / points[..., 2:]
        points = (points - dice.tensor(WHOLE_FRAME_ORIGIN)) / (rule.cube / 2)
    else:
        crops, crop = render_color_crops(
            dice, scenes, painter, rule, 0.0, mirrored.float(), rough_share=0.0
        )
        points, layers, has_hand = (
            levelled(crop, scenes.joints[:, 0], points),
            crops.layers,
            crops.has_hand,
        )
        places = points[..., :2]
    points = torch.cat([points, places], dim=2)
    return HandsAndObjects(
        layers,
        points[:, :21],
        points[:, 21:].unflatten(1, (-1, 8)),
        fits,
        has_hand,
        ~mirrored,
        scenes.holdings.holds & scenes.present[:, 0],
        items.kind - FIRST_PROP,
    )
