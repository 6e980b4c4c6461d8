"""Walls, floors, tables, furniture and clutter."""

import torch
from torch import Tensor

from topohand.geometry import length, orthonormal_basis, unit
from topohand.synth.content.primitives import blobs, boxes
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import Stage, clear_of_sight

_FURNITURE, _CLUTTER, _HEAP, _STICKS = 10, 8, 22, 7
_WALL_HALF_SIZES = (0.05, 6.0, 6.0)


def surroundings(rng: Dice, stage: Stage, joints: Tensor) -> list[Meshes]:
    """Everything but people, kept clear of `joints` (n, k, 3) and mostly out of their way."""
    return [
        _walls(rng, stage),
        _tables(rng, stage[stage.at_table]),
        *_furniture(rng, stage),
        *clutter(rng, stage, joints),
        *_heaps(rng, stage, joints),
        _thickets(rng, stage, joints),
    ]


def _walls(rng: Dice, stage: Stage) -> Meshes:
    """A floor, a ceiling and two walls, each with the camera and the spot on its inner side."""
    count = len(stage)
    _, ahead, aside = orthonormal_basis(stage.up, rng.around(stage.spot, 0.4)).unbind(-1)
    aside = torch.where(rng.chance(0.5, count, 1), aside, -aside)
    inward = torch.stack([stage.up, -stage.up, -ahead, aside], dim=1)
    low, high = rng.tensor([0.6, 0.7, 0.13, 0.4]).log(), rng.tensor([1.5, 2.0, 4.0, 3.0]).log()
    level = (inward @ stage.spot[..., None]).clamp(max=0)
    level = level - rng.uniform(low, high, count, 4).exp()[..., None] - _WALL_HALF_SIZES[0]
    axes = orthonormal_basis(inward, rng.direction(count, 4)) * rng.tensor(_WALL_HALF_SIZES)
    kept = rng.chance(rng.tensor([0.8, 0.5, 0.8, 0.5]), count, 4) & ~stage.bare[:, None]
    return boxes(stage.scenes[kept.nonzero()[:, 0]], (inward * level)[kept], axes[kept])


def _tables(rng: Dice, stage: Stage) -> Meshes:
    count = len(stage)
    extents = rng.uniform(rng.tensor([0.01, 0.3, 0.3]), rng.tensor([0.04, 0.8, 1.0]), count, 3)
    axes = stage.level_frame(rng) * extents[:, None]
    under_spot = stage.spot - stage.height(stage.spot[:, None]) * stage.up
    slide = rng.uniform(-0.85, 0.85, count, 3) * rng.tensor([0, 1, 1]) - rng.tensor([1, 0, 0])
    return boxes(stage.scenes, under_spot + (axes @ slide[..., None])[..., 0], axes)


def _furniture(rng: Dice, stage: Stage) -> list[Meshes]:
    """Large objects and thin rods anywhere in view, some nearer than the hand."""
    shape = (len(stage), _FURNITURE)
    spot = stage.spot[:, None]
    distance = length(spot) * 0.6 + rng.log_uniform(0.1, 3.0, *shape)
    centres = rng.around(spot.expand(*shape, 3), 0.4) * distance[..., None]
    extents = rng.log_uniform(0.04, 0.4, *shape, 3) * distance[..., None].clamp(max=1.2)
    rods = rng.log_uniform(0.004, 0.025, *shape, 1) * rng.tensor([0, 1, 1])
    rods = rods + extents * rng.tensor([1.3, 0, 0])
    extents = torch.where(rng.chance(0.3, *shape, 1), rods, extents)
    kept = clear_of_sight(centres, length(extents) + 0.08, spot)
    return _objects(rng, stage, kept, centres, extents, rng.chance(0.6, *shape))


def clutter(rng: Dice, stage: Stage, joints: Tensor) -> list[Meshes]:
    """Hand-sized and smaller objects near the hand, standing on the table where there is one."""
    shape = (len(stage), _CLUTTER)
    spot = stage.spot[:, None]
    extents = rng.log_uniform(0.01, 0.06, *shape, 1) * rng.log_uniform(0.45, 2.0, *shape, 3)
    centres = spot + rng.direction(*shape) * rng.uniform(0.08, 0.5, *shape, 1)
    standing = stage.at_table[:, None].expand(shape)
    drop = (stage.height(centres) - extents[..., 0]) * standing
    centres = centres - drop[..., None] * stage.up[:, None]
    kept = _out_of_the_way(stage, joints, centres, extents)
    kept &= standing | rng.chance(0.35, *shape)
    return _objects(rng, stage, kept, centres, extents, standing)


def _heaps(rng: Dice, stage: Stage, joints: Tensor) -> list[Meshes]:
    """Small objects jumbled together, as on a desk: about as bumpy as a fist."""
    count, shape = len(stage), (len(stage), _HEAP)
    spot = stage.spot[:, None]
    root = spot * rng.uniform(0.9, 1.7, count, 1, 1) + 0.28 * rng.direction(count, 1)
    scatter = rng.normal(rng.log_uniform(0.025, 0.12, count, 1, 1), *shape, 3)
    extents = rng.log_uniform(0.012, 0.04, count, 1, 1) * rng.log_uniform(0.35, 2.2, *shape, 3)
    drop = (stage.height(root + scatter) - rng.uniform(0.0, 0.05, *shape)) * stage.at_table[:, None]
    centres = root + scatter - drop[..., None] * stage.up[:, None]
    kept = rng.chance(0.6, count, 1) & _out_of_the_way(stage, joints, centres, extents)
    return _objects(rng, stage, kept, centres, extents, rng.chance(0.25, *shape))


def _thickets(rng: Dice, stage: Stage, joints: Tensor) -> Meshes:
    """Bunches of sticks, like pens in a cup, cables or a plant: the objects most like fingers."""
    count, shape = len(stage), (len(stage), _STICKS)
    spot = stage.spot[:, None]
    root = spot * rng.uniform(0.9, 1.8, count, 1, 1) + 0.3 * rng.direction(count, 1)
    fan = rng.log_uniform(0.05, 1.5, count, 1, 1)
    directions = rng.around(rng.direction(count, 1).expand(*shape, 3), fan)
    reach = rng.log_uniform(0.03, 0.16, count, 1) * rng.log_uniform(0.5, 1.6, *shape)
    centres = root + rng.normal(0.025, *shape, 3) + directions * reach[..., None]
    girths = rng.log_uniform(0.002, 0.016, count, 1, 1) * rng.log_uniform(0.6, 1.8, *shape, 2)
    extents = torch.cat([reach[..., None], girths], dim=-1)
    axes = orthonormal_basis(directions, rng.direction(*shape)) * extents[:, :, None]
    kept = (rng.chance(0.35, count) & ~stage.bare)[:, None] & rng.chance(0.75, *shape)
    kept &= _out_of_the_way(stage, joints, centres, extents)
    return boxes(stage.scenes[kept.nonzero()[:, 0]], centres[kept], axes[kept])


def _out_of_the_way(stage: Stage, joints: Tensor, centres: Tensor, extents: Tensor) -> Tensor:
    """Whether objects are clear of the hands, the camera, and the middle of the view between."""
    radius = extents.amax(-1)
    off_hands = torch.cdist(centres, joints).amin(-1) > radius + 0.012
    off_camera = length(centres) > radius + 0.15
    return off_hands & off_camera & clear_of_sight(centres, radius + 0.035, stage.spot[:, None])


def _objects(
    rng: Dice, stage: Stage, kept: Tensor, centres: Tensor, extents: Tensor, upright: Tensor
) -> list[Meshes]:
    """Boxes, cylinders, balls and crumpled heaps; each scene keeps its own share of them."""
    crowding = rng.uniform(-0.1, 1.2, len(stage), 1) * ~stage.bare[:, None]
    kept = kept & rng.chance(crowding, *kept.shape)
    rows = kept.nonzero()[:, 0]
    count, scenes, centres = len(rows), stage.scenes[rows], centres[kept]
    first_axis = torch.where(upright[kept, None], stage.up[rows], rng.direction(count))
    axes = orthonormal_basis(unit(first_axis), rng.direction(count)) * extents[kept, None]
    square = rng.chance(0.45, count)
    curved = int((~square).sum())
    roundness = (rng.log_uniform(0.15, 1.3, curved), rng.uniform(0.3, 1.2, curved))
    taper = rng.normal(0.2, curved).clamp(-0.6, 0.6)
    lumps = rng.chance(0.45, curved) * rng.uniform(0.0, 0.25, curved)
    return [
        boxes(scenes[square], centres[square], axes[square]),
        blobs(rng, scenes[~square], centres[~square], axes[~square], roundness, taper, lumps),
    ]
