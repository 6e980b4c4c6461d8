"""Arms, sleeves, torsos and heads: what a hand is attached to and must be told from."""

from dataclasses import replace

import torch
from torch import Tensor

from topohand.geometry import orthonormal_basis, unit
from topohand.geometry.skeleton import WRIST, hand_centre
from topohand.synth.content.hands import PlacedHands
from topohand.synth.content.primitives import blobs, limbs
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import Stage, clear_of_sight

# Each part of a body: its centre from the right shoulder and its half sizes, both as metres
# (up, towards the other shoulder, backwards), then the roundness of its ends.
_BODY = (
    ((-0.27, 0.17, 0.0), (0.33, 0.18, 0.115), 0.5),  # torso
    ((-0.01, 0.17, 0.0), (0.07, 0.22, 0.075), 0.9),  # shoulders
    ((0.08, 0.17, 0.0), (0.08, 0.05, 0.055), 0.5),  # neck
    ((0.21, 0.17, -0.02), (0.115, 0.078, 0.098), 0.85),  # head
    ((0.19, 0.17, -0.115), (0.028, 0.015, 0.02), 1.0),  # nose
    ((-0.16, 0.385, 0.0), (0.18, 0.048, 0.05), 0.6),  # the other upper arm
    ((-0.43, 0.38, -0.02), (0.16, 0.038, 0.04), 0.6),  # its forearm, ending in a pocket
    ((-0.92, 0.08, 0.0), (0.45, 0.08, 0.085), 0.5),  # legs
    ((-0.92, 0.26, 0.0), (0.45, 0.08, 0.085), 0.5),
)
_NECK, _NOSE = 2, 4


def arms(rng: Dice, hands: PlacedHands) -> tuple[list[Meshes], Tensor]:
    """The arms of `hands`, bare or in sleeves, and where their shoulders are."""
    count, stage, size = len(hands.stage), hands.stage, hands.size
    wrist, along = hands.joints[:, WRIST], hands.forearm * size[:, None]
    elbow = wrist + 0.25 * along
    away = torch.where(stage.at_table[:, None], 1.6 * hands.forearm, unit(wrist) + 0.6 * along)
    shoulder = elbow + 0.29 * size[:, None] * rng.around(away + 0.7 * stage.up, 0.35)

    sleeved = rng.chance(0.45, count)
    cuff = torch.where(sleeved, rng.uniform(-0.01, 0.1, count), 0.11)
    radius = size * torch.where(sleeved, rng.uniform(0.034, 0.052, count), 0.034)
    lumps = torch.where(sleeved, rng.uniform(0.02, 0.13, count), 0.01)
    start, overshoot = wrist + cuff[:, None] * along, 0.03 * unit(shoulder - elbow)
    upper = ~stage.bare & clear_of_sight((elbow + shoulder) / 2, 0.1, hand_centre(hands.joints))
    segments = (
        (~stage.bare, start, elbow + 0.035 * along, radius),
        (upper, elbow - overshoot, shoulder + overshoot, radius * 1.25),
    )
    meshes = []
    for kept, begin, end, width in segments:
        limb = limbs(
            rng, stage.scenes[kept], begin[kept], end[kept], width[kept], 0.13, lumps[kept]
        )
        meshes.append(replace(limb, bare_skin=~sleeved[kept]))
    return meshes, shoulder


def bodies(rng: Dice, stage: Stage, shoulder: Tensor, share: float) -> Meshes:
    """People with their right shoulders at `shoulder`, less any part that would hide the spot."""
    count, parts = len(stage), len(_BODY)
    offsets, extents, ends = (rng.tensor(column) for column in zip(*_BODY, strict=True))
    # Most people face their hand.
    backwards = rng.around(shoulder - stage.spot, 0.45)
    up, back, right = orthonormal_basis(rng.around(stage.up, 0.15), backwards).unbind(-1)
    axes = torch.stack([up, -right, back], dim=-1) * rng.uniform(0.85, 1.15, count, 1, 3)
    centres = shoulder[:, None] + (offsets + rng.normal(0.008, count, parts, 3)) @ axes.mT
    part_axes = axes[:, None] * (extents * rng.uniform(0.88, 1.15, count, parts, 3))[:, :, None]
    kept = clear_of_sight(centres, extents[:, 1:].amax(1) + 0.07, stage.spot[:, None])
    kept &= (~stage.bare & ~stage.from_head & rng.chance(share, count))[:, None]
    scene, part = kept.nonzero().unbind(1)
    lumps = rng.uniform(0.0, 0.05, len(part))
    roundness = (ends[part], 0.9)
    solids = blobs(rng, stage.scenes[scene], centres[kept], part_axes[kept], roundness, 0.05, lumps)
    return replace(solids, bare_skin=(part >= _NECK) & (part <= _NOSE))
