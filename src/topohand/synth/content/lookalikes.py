"""Bare feet and heads of hair: the parts of a person that pass most easily for a hand."""

from dataclasses import replace

import torch
from torch import Tensor

from topohand.geometry import orthonormal_basis, unit
from topohand.synth.content.primitives import blobs
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import Stage

# Each part: its centre and its half sizes, as metres (forwards, up, sideways); then 1 if bare.
_FOOT = (
    ((-0.01, -0.005, 0.0), (0.105, 0.028, 0.044), 1),  # sole
    ((-0.05, 0.015, 0.002), (0.075, 0.04, 0.035), 1),  # instep
    ((-0.08, 0.18, 0.0), (0.04, 0.2, 0.035), 1),  # shin
    ((0.105, -0.012, 0.028), (0.03, 0.013, 0.014), 1),  # toes
    ((0.108, -0.014, 0.006), (0.026, 0.009, 0.008), 1),
    ((0.1, -0.015, -0.009), (0.025, 0.009, 0.008), 1),
    ((0.09, -0.016, -0.023), (0.024, 0.008, 0.008), 1),
    ((0.075, -0.017, -0.036), (0.022, 0.008, 0.008), 1),
    ((-0.08, 0.4, 0.0), (0.06, 0.2, 0.055), 0),  # trouser leg
)
_HEAD = (
    ((0.0, 0.0, 0.0), (0.095, 0.112, 0.075), 1),
    ((-0.022, 0.035, 0.0), (0.1, 0.095, 0.084), 0),  # hair
    ((-0.01, -0.13, 0.0), (0.052, 0.08, 0.05), 1),  # neck
    ((0.092, -0.015, 0.0), (0.02, 0.028, 0.015), 1),  # nose
    ((0.0, -0.01, 0.076), (0.016, 0.03, 0.01), 1),  # ears
    ((0.0, -0.01, -0.076), (0.016, 0.03, 0.01), 1),
    ((0.08, 0.015, 0.03), (0.009, 0.007, 0.015), 0),  # eyes
    ((0.08, 0.015, -0.03), (0.009, 0.007, 0.015), 0),
    ((0.076, -0.058, 0.0), (0.009, 0.005, 0.024), 0),  # mouth
)


def lookalikes(rng: Dice, stage: Stage, has_hand: Tensor) -> Meshes:
    """A foot or a head in each scene: on its spot, or just behind the hand that is there."""
    count, parts = len(stage), len(_FOOT)
    is_head = rng.chance(0.45, count).long()
    offsets, extents, bare = (
        rng.tensor([[part[column] for part in kind] for kind in (_FOOT, _HEAD)])[is_head]
        for column in range(3)
    )
    offsets[..., 2] *= torch.where(rng.chance(0.5, count, 1), 1, -1)
    away = unit(stage.spot)
    centre = stage.spot + has_hand[:, None] * (0.2 * away + rng.normal(0.05, count, 3))
    facing = rng.around(-away, torch.where(is_head > 0, 0.6, 9.0)[:, None])
    axes = orthonormal_basis(facing, rng.around(stage.up, 0.5)) * rng.uniform(0.8, 1.1, count, 1, 3)
    centres = centre[:, None] + (offsets + rng.normal(0.0015, count, parts, 3)) @ axes.mT
    part_axes = axes[:, None] * (extents * rng.uniform(0.88, 1.12, count, parts, 3))[:, :, None]
    scenes = stage.scenes.repeat_interleave(parts)
    solids = blobs(rng, scenes, centres.flatten(0, 1), part_axes.flatten(0, 1), (0.85, 0.9))
    return replace(solids, bare_skin=bare.flatten() > 0)
