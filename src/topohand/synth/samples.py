"""Scenes as the networks see them: crops for the estimator, whole frames for the detector."""

from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int
from topohand.geometry import length
from topohand.geometry.skeleton import hand_centre, hand_heading
from topohand.images.crop import Crop, CropRule
from topohand.synth.content.hands import LEFT_HAND, RIGHT_HAND
from topohand.synth.dice import Dice, TensorBatch
from topohand.synth.render.depth_sensor import simulate_depth_sensor
from topohand.synth.render.raster import Views, rasterise
from topohand.synth.scenes import Scenes
from topohand.synth.stage import Stage

LEAST_VISIBLE = 0.0018
"""Square metres of a hand that must show for it to be a fair target; a palm has about 0.008."""
_SENSORS_IN_AIR, _SENSORS_AT_TABLE = (0.42, 0.42, 0.16), (0.13, 0.13, 0.74)


@dataclass(frozen=True)
class Crops(TensorBatch):
    depth: Float[Tensor, "n size size"]
    """Crop units."""
    crop: Crop
    joints: Float[Tensor, "n joints 3"]
    """Metres, camera frame."""
    has_hand: Bool[Tensor, "n"]
    """The crop is centred on a hand and enough of it shows."""
    has_no_hand: Bool[Tensor, "n"]
    """It is centred on something else. A crop that is too close to call has neither flag."""
    is_right_in_crop: Bool[Tensor, "n"]
    """The hand is a right one as the crop shows it."""


@dataclass(frozen=True)
class DepthFrames:
    depth: Float[Tensor, "n height width"]
    """Metres; 0 is no reading."""
    views: Views
    owner: Int[Tensor, "n height width"]
    """0 off the hands, else 1 + the hand's index in `joints`."""
    joints: Float[Tensor, "n 2 21 3"]
    """Metres, in the view's frame."""
    visible: Bool[Tensor, "n 2"]
    is_left: Bool[Tensor, "n 2"]


def render_crops(
    rng: Dice, scenes: Scenes, rule: CropRule, negatives: float = 0.0, wrong_sides: float = 0.0
) -> Crops:
    """Crops whose ROIs are as rough as a tracker's or a detector's.

    A `negatives` share is centred on something other than the hand, and a `wrong_sides` share is
    mirrored when it should not be.
    """
    count, joints = len(scenes.stage), scenes.joints[:, 0]
    rough = rng.chance(0.3, count, 1)
    centre = hand_centre(joints) + rng.normal(torch.where(rough, 0.02, 0.008), count, 3)
    heading = rng.around(hand_heading(joints), torch.where(rough, 0.6, 0.15))
    is_negative = rng.chance(negatives, count, 1)
    centre = torch.where(is_negative, negative_places(rng, scenes), centre)
    heading = torch.where(is_negative, rng.direction(count), heading)
    mirrored = rng.chance(wrong_sides, count)
    crop = Crop.look_at(rule, centre, heading, mirrored)

    far = crop.distance + rule.cube / 2
    views = Views.square(crop.crop_from_camera, crop.focal, rule.size, far)
    depth, owner = rasterise(scenes.meshes, views)
    depth = simulate_depth_sensor(
        rng, depth, owner > 0, crop.focal, crop.distance, _sensor_odds(rng, scenes.stage)
    )
    depth = depth.masked_fill(beyond_border(rng, *depth.shape), 0)

    shown = ((owner == RIGHT_HAND) & (depth > 0)).sum((1, 2)) * (rule.cube / rule.size) ** 2
    miss = length(hand_centre(scenes.joints) - centre[:, None])
    miss = miss.masked_fill(~scenes.present, torch.inf)
    has_hand = (miss[:, 0] < 0.075) & (miss[:, 0] < miss[:, 1]) & (shown > LEAST_VISIBLE)
    has_no_hand = miss.amin(1) > 0.11
    depth = _in_focus(rng, depth, owner, crop.distance, has_no_hand)
    return Crops(crop.encode_depth(depth), crop, joints, has_hand, has_no_hand, ~mirrored)


def render_frames(
    rng: Dice, scenes: Scenes, focal: float, height: int, width: int, panned: bool = False
) -> DepthFrames:
    """Whole frames, half of them mirrored so that both sides occur.

    If `panned`, each is the part of a wider image that has the first hand somewhere in it.
    """
    count, stage = len(scenes.stage), scenes.stage
    mirrored = rng.chance(0.5, count, 1)
    signs = torch.where(mirrored, rng.tensor([-1, 1, 1]), 1.0)
    size, spot = rng.tensor([width, height]), stage.spot * signs
    principal = ((size - 1) / 2).expand(count, 2)
    if panned:
        principal = rng.uniform(0.06, 0.94, count, 2) * size - focal * spot[:, :2] / spot[:, 2:]
    focals = torch.full((count,), focal, device=rng.device)
    views = Views(torch.diag_embed(signs), focals, principal, height, width)
    depth, owner = rasterise(scenes.meshes, views)
    depth = simulate_depth_sensor(
        rng, depth, owner > 0, focals, spot[:, 2], _sensor_odds(rng, stage)
    )
    if panned:
        depth = depth.masked_fill(beyond_border(rng, *depth.shape), 0)

    area = (depth / focal) ** 2
    shown = torch.stack(
        [(area * (owner == hand)).sum((1, 2)) for hand in (RIGHT_HAND, LEFT_HAND)], 1
    )
    is_left = torch.cat([mirrored, ~mirrored], dim=1)
    joints = scenes.joints * signs[:, None, None]
    return DepthFrames(depth, views, owner, joints, shown > LEAST_VISIBLE, is_left)


def _sensor_odds(rng: Dice, stage: Stage) -> Tensor:
    """Stereo is the hard case at a table, where it smears the hand into the surface."""
    return rng.tensor([_SENSORS_IN_AIR, _SENSORS_AT_TABLE])[stage.at_table.long()]


def negative_places(rng: Dice, scenes: Scenes) -> Tensor:
    """For each scene, a point on some mesh, most likely one close to the hand."""
    points, owners = [], []
    for group in scenes.meshes:
        instances, vertices, _ = group.vertices.shape
        if group.labels is None:
            rows = torch.arange(instances, device=rng.device)
            corners = group.vertices[rows, rng.index(vertices, instances)]
            points.append(corners.lerp(group.vertices.mean(1), rng.uniform(0.0, 1.0, instances, 1)))
            owners.append(group.scenes)
    # The forearm makes sure that every scene has a candidate.
    forearms = scenes.joints[:, 0, 0] - hand_heading(scenes.joints[:, 0]) * 1.3
    candidates = torch.cat([*points, forearms])
    mine = torch.cat([*owners, scenes.stage.scenes]) == scenes.stage.scenes[:, None]
    odds = mine * (candidates[:, 2] > 0.2) / (0.5 + torch.cdist(scenes.stage.spot, candidates)) ** 3
    return candidates[rng.pick(odds + 1e-12, 1)[:, 0]]


def _in_focus(rng: Dice, depth: Tensor, owner: Tensor, distance: Tensor, moved: Tensor) -> Tensor:
    """Slide the `moved` images so that the surface in their middle lies where a hand's would.

    A false proposal always sits on a visible surface, so depth alone must not give negatives away.
    """
    margin = depth.shape[1] * 3 // 8
    middle, owners = (x[:, margin:-margin, margin:-margin].flatten(1) for x in (depth, owner))
    surface = middle.masked_fill(middle == 0, torch.nan).nanquantile(0.3, dim=1)
    shift = (distance - surface - rng.uniform(0.0, 0.035, len(depth))).nan_to_num()
    return depth + (depth > 0) * (shift * (moved & ~owners.any(1)))[:, None, None]


def beyond_border(rng: Dice, count: int, height: int, width: int, nearest: float = 0.2) -> Tensor:
    """One side of some images, to be blanked as the edge of the real frame does.

    The edge comes no nearer to the middle than `nearest`, in half sides.
    """
    angle = rng.uniform(0.0, 2 * torch.pi, count, 1, 1)
    is_cut = rng.chance(0.15 * (1 - nearest), count, 1, 1)
    limit = torch.where(is_cut, rng.uniform(nearest, 1.0, count, 1, 1), 2.0)
    x, y = (torch.linspace(-1, 1, size, device=rng.device) for size in (width, height))
    return x * angle.cos() > limit - y[:, None] * angle.sin()
