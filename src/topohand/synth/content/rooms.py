"""Walls, floors, tables, furniture and clutter."""

import torch
from torch import Tensor

from topohand.geometry import frame, length, unit
from topohand.synth.content.primitives import blobs, boxes
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import Stage, clear_of_sight

_FURNITURE, _CLUTTER, _HEAP, _STICKS = 10, 8, 22, 7
_WALL_HALF_SIZES = (0.05, 6.0, 6.0)


def surroundings(dice: Dice, stage: Stage, joints: Tensor) -> list[Meshes]:
    """Everything but people, kept clear of `joints` (n, k, 3) and mostly out of their way."""
    return [
        _walls(dice, stage),
        _tables(dice, stage[stage.at_table]),
        *_furniture(dice, stage),
        *clutter(dice, stage, joints),
        *_heaps(dice, stage, joints),
        _thickets(dice, stage, joints),
    ]


def _walls(dice: Dice, stage: Stage) -> Meshes:
    """A floor, a ceiling and two walls, each with the camera and the spot on its inner side."""
    count = len(stage)
    _, ahead, aside = frame(stage.up, dice.around(stage.spot, 0.4)).unbind(-1)
    aside = torch.where(dice.chance(0.5, count, 1), aside, -aside)
    inward = torch.stack([stage.up, -stage.up, -ahead, aside], dim=1)
    low, high = dice.tensor([0.6, 0.7, 0.13, 0.4]).log(), dice.tensor([1.5, 2.0, 4.0, 3.0]).log()
    level = (inward @ stage.spot[..., None]).clamp(max=0)
    level = level - dice.uniform(low, high, count, 4).exp()[..., None] - _WALL_HALF_SIZES[0]
    axes = frame(inward, dice.direction(count, 4)) * dice.tensor(_WALL_HALF_SIZES)
    kept = dice.chance(dice.tensor([0.8, 0.5, 0.8, 0.5]), count, 4) & ~stage.bare[:, None]
    return boxes(stage.scenes[kept.nonzero()[:, 0]], (inward * level)[kept], axes[kept])


def _tables(dice: Dice, stage: Stage) -> Meshes:
    count = len(stage)
    extents = dice.uniform(dice.tensor([0.01, 0.3, 0.3]), dice.tensor([0.04, 0.8, 1.0]), count, 3)
    axes = stage.level_frame(dice) * extents[:, None]
    under_spot = stage.spot - stage.height(stage.spot[:, None]) * stage.up
    slide = dice.uniform(-0.85, 0.85, count, 3) * dice.tensor([0, 1, 1]) - dice.tensor([1, 0, 0])
    return boxes(stage.scenes, under_spot + (axes @ slide[..., None])[..., 0], axes)


def _furniture(dice: Dice, stage: Stage) -> list[Meshes]:
    """Large things and thin rods anywhere in view, some nearer than the hand."""
    shape = (len(stage), _FURNITURE)
    spot = stage.spot[:, None]
    distance = length(spot) * 0.6 + dice.log_uniform(0.1, 3.0, *shape)
    centres = dice.around(spot.expand(*shape, 3), 0.4) * distance[..., None]
    extents = dice.log_uniform(0.04, 0.4, *shape, 3) * distance[..., None].clamp(max=1.2)
    rods = dice.log_uniform(0.004, 0.025, *shape, 1) * dice.tensor([0, 1, 1])
    rods = rods + extents * dice.tensor([1.3, 0, 0])
    extents = torch.where(dice.chance(0.3, *shape, 1), rods, extents)
    kept = clear_of_sight(centres, length(extents) + 0.08, spot)
    return _things(dice, stage, kept, centres, extents, dice.chance(0.6, *shape))


def clutter(dice: Dice, stage: Stage, joints: Tensor) -> list[Meshes]:
    """Hand-sized and smaller things near the hand, standing on the table where there is one."""
    shape = (len(stage), _CLUTTER)
    spot = stage.spot[:, None]
    extents = dice.log_uniform(0.01, 0.06, *shape, 1) * dice.log_uniform(0.45, 2.0, *shape, 3)
    centres = spot + dice.direction(*shape) * dice.uniform(0.08, 0.5, *shape, 1)
    standing = stage.at_table[:, None].expand(shape)
    drop = (stage.height(centres) - extents[..., 0]) * standing
    centres = centres - drop[..., None] * stage.up[:, None]
    kept = _out_of_the_way(stage, joints, centres, extents)
    kept &= standing | dice.chance(0.35, *shape)
    return _things(dice, stage, kept, centres, extents, standing)


def _heaps(dice: Dice, stage: Stage, joints: Tensor) -> list[Meshes]:
    """Small things jumbled together, as on a desk: about as bumpy as a fist."""
    count, shape = len(stage), (len(stage), _HEAP)
    spot = stage.spot[:, None]
    root = spot * dice.uniform(0.9, 1.7, count, 1, 1) + 0.28 * dice.direction(count, 1)
    scatter = dice.normal(dice.log_uniform(0.025, 0.12, count, 1, 1), *shape, 3)
    extents = dice.log_uniform(0.012, 0.04, count, 1, 1) * dice.log_uniform(0.35, 2.2, *shape, 3)
    drop = (stage.height(root + scatter) - dice.uniform(0.0, 0.05, *shape)) * stage.at_table[
        :, None
    ]
    centres = root + scatter - drop[..., None] * stage.up[:, None]
    kept = dice.chance(0.6, count, 1) & _out_of_the_way(stage, joints, centres, extents)
    return _things(dice, stage, kept, centres, extents, dice.chance(0.25, *shape))


def _thickets(dice: Dice, stage: Stage, joints: Tensor) -> Meshes:
    """Bunches of sticks, like pens in a cup, cables or a plant: the things most like fingers."""
    count, shape = len(stage), (len(stage), _STICKS)
    spot = stage.spot[:, None]
    root = spot * dice.uniform(0.9, 1.8, count, 1, 1) + 0.3 * dice.direction(count, 1)
    fan = dice.log_uniform(0.05, 1.5, count, 1, 1)
    directions = dice.around(dice.direction(count, 1).expand(*shape, 3), fan)
    reach = dice.log_uniform(0.03, 0.16, count, 1) * dice.log_uniform(0.5, 1.6, *shape)
    centres = root + dice.normal(0.025, *shape, 3) + directions * reach[..., None]
    girths = dice.log_uniform(0.002, 0.016, count, 1, 1) * dice.log_uniform(0.6, 1.8, *shape, 2)
    extents = torch.cat([reach[..., None], girths], dim=-1)
    axes = frame(directions, dice.direction(*shape)) * extents[:, :, None]
    kept = (dice.chance(0.35, count) & ~stage.bare)[:, None] & dice.chance(0.75, *shape)
    kept &= _out_of_the_way(stage, joints, centres, extents)
    return boxes(stage.scenes[kept.nonzero()[:, 0]], centres[kept], axes[kept])


def _out_of_the_way(stage: Stage, joints: Tensor, centres: Tensor, extents: Tensor) -> Tensor:
    """Whether things are clear of the hands, the camera, and the middle of the view between."""
    radius = extents.amax(-1)
    off_hands = torch.cdist(centres, joints).amin(-1) > radius + 0.012
    off_camera = length(centres) > radius + 0.15
    return off_hands & off_camera & clear_of_sight(centres, radius + 0.035, stage.spot[:, None])


def _things(
    dice: Dice, stage: Stage, kept: Tensor, centres: Tensor, extents: Tensor, upright: Tensor
) -> list[Meshes]:
    """Boxes, cylinders, balls and crumpled heaps; each scene keeps its own share of them."""
    crowding = dice.uniform(-0.1, 1.2, len(stage), 1) * ~stage.bare[:, None]
    kept = kept & dice.chance(crowding, *kept.shape)
    rows = kept.nonzero()[:, 0]
    count, scenes, centres = len(rows), stage.scenes[rows], centres[kept]
    first_axis = torch.where(upright[kept, None], stage.up[rows], dice.direction(count))
    axes = frame(unit(first_axis), dice.direction(count)) * extents[kept, None]
    square = dice.chance(0.45, count)
    curved = int((~square).sum())
    roundness = (dice.log_uniform(0.15, 1.3, curved), dice.uniform(0.3, 1.2, curved))
    taper = dice.normal(0.2, curved).clamp(-0.6, 0.6)
    lumps = dice.chance(0.45, curved) * dice.uniform(0.0, 0.25, curved)
    return [
        boxes(scenes[square], centres[square], axes[square]),
        blobs(dice, scenes[~square], centres[~square], axes[~square], roundness, taper, lumps),
    ]
