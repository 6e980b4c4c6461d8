"""Hands of varied build, posed and placed on a stage, with what they hold."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from topohand.geometry import frame, length, rotation_from_vector, turn_between, unit
from topohand.hand_model import AVERAGE_SHAPE, FINGER_PARTS, HandModel, HandParameters
from topohand.skeleton import (
    INDEX_KNUCKLE,
    INDEX_TIP,
    LITTLE_KNUCKLE,
    MIDDLE_KNUCKLE,
    THUMB_TIP,
    hand_centre,
)
from topohand.synth.dice import Dice
from topohand.synth.poses import PoseSampler, Style
from topohand.synth.raster import Meshes
from topohand.synth.solids import blobs
from topohand.synth.stage import Stage

RIGHT_HAND, LEFT_HAND = 1, 2
"""Labels in a rendered picture."""

# How often each `Style` occurs.
_STYLES_IN_AIR = (0.03, 0.16, 0.08, 0.09, 0.07, 0.24, 0.11, 0.17, 0.05)
_STYLES_AT_TABLE = (0.17, 0.06, 0.08, 0.35, 0.03, 0.03, 0.05, 0.03, 0.20)


@dataclass(frozen=True)
class PlacedHands:
    """One hand for each row of `stage`, in the camera frame."""

    stage: Stage
    meshes: list[Meshes]
    joints: Float[Tensor, "n 21 3"]
    forearm: Float[Tensor, "n 3"]
    """Unit vector from the wrist towards the elbow."""
    size: Float[Tensor, "n"]
    """1 for an average adult."""

    def only(self, kept: Tensor) -> "PlacedHands":
        stage = self.stage[kept]
        masks = (torch.isin(group.scenes, stage.scenes) for group in self.meshes)
        meshes = [
            replace(group, vertices=group.vertices[mask], scenes=group.scenes[mask])
            for group, mask in zip(self.meshes, masks, strict=True)
        ]
        return PlacedHands(stage, meshes, self.joints[kept], self.forearm[kept], self.size[kept])


class HandSampler:
    def __init__(self, device: torch.device) -> None:
        self._model = HandModel.open_hand().convert(lambda x: torch.as_tensor(x, device=device))
        self._poses = PoseSampler(self._model)
        self._on_hand = self._model.on_hand[self._model.faces].any(1)
        self._arm_axis = unit(self._model.template[self._model.template[:, 0] > 0.15].mean(0))

    def place(self, dice: Dice, stage: Stage, left: bool, held_share: float) -> PlacedHands:
        """Centre a hand on each spot; at a table, rest its lowest point at the spot's height."""
        count = len(stage)
        odds = dice.tensor([_STYLES_IN_AIR, _STYLES_AT_TABLE])[stage.at_table.long()]
        styles = dice.pick(odds, 1)[:, 0]
        palm, forearm = _orientations(dice, stage, styles == Style.FLAT)
        if left:
            palm = palm * dice.tensor([1, 1, -1])
        bend = turn_between(self._arm_axis, (forearm[:, None] @ palm)[:, 0])
        build = _build(dice, self._poses.sample(dice, styles))
        posed = self._model(replace(build, forearm=bend))

        vertices = self._vary_forearms(dice, posed.vertices, bend, stage.bare)
        holds = (styles == Style.GRASP) & dice.chance(held_share, count) & ~stage.bare
        held = _held_things(dice, stage.scenes[holds], posed.joints[holds])
        vertices, joints = vertices @ palm.mT, posed.joints @ palm.mT
        held_vertices = held.vertices @ palm[holds].mT
        if left:
            held = replace(held, faces=held.faces.flip(1))

        shift = stage.spot - hand_centre(joints)
        lowest = (vertices[:, self._model.on_hand] @ stage.up[..., None]).amin((1, 2))
        # Flesh gives, most of all under a hand that is pressed flat.
        give = dice.uniform(0.0, torch.where(styles == Style.FLAT, 0.016, 0.005), count)
        lift = (stage.up * (stage.spot - shift)).sum(1) - lowest - give
        shift = (shift + (lift * stage.at_table)[:, None] * stage.up)[:, None]
        faces = self._model.faces.flip(1) if left else self._model.faces
        labels = self._on_hand * (LEFT_HAND if left else RIGHT_HAND)
        meshes = [
            Meshes(vertices + shift, faces, stage.scenes, labels),
            replace(held, vertices=held_vertices + shift[holds]),
        ]
        size = length(posed.joints[:, MIDDLE_KNUCKLE]) / 0.087
        return PlacedHands(stage, meshes, joints + shift, forearm, size)

    def _vary_forearms(self, dice: Dice, vertices: Tensor, bend: Tensor, cut: Tensor) -> Tensor:
        """Make forearms slender or stout, and end the `cut` ones a little behind the wrist."""
        axis = (rotation_from_vector(bend) @ self._arm_axis)[:, None]
        stump = torch.where(cut, dice.uniform(0.0, 0.1, len(cut)), 1.0)[:, None, None]
        along = vertices @ axis.mT
        swelling = dice.uniform(-0.22, 0.08, len(cut), 1, 1) * self._model.skin_weights[:, -1:]
        return vertices + swelling * (vertices - along * axis) - (along - stump).clamp(min=0) * axis


def _build(dice: Dice, pose: Tensor) -> HandParameters:
    """Hands from a ten-year-old's to a large adult's, slender to thick-gloved."""
    count = len(pose)
    shape = dice.normal(0.9, count, 10).clamp(-2, 2) + dice.tensor(AVERAGE_SHAPE)
    is_finger = dice.tensor([0] + [1] * 15)
    lengths = dice.normal(0.035, count, 16) + dice.normal(0.045, count, 1) * is_finger
    girths = dice.normal(0.035, count, 1) + dice.uniform(-0.08, 0.2, count, 1) * is_finger
    # The model's shapes hardly vary the thumb against the fingers, or the palm's breadth.
    for factors in (lengths, girths):
        factors[:, FINGER_PARTS[0]] += dice.uniform(-0.06, 0.15, count, 1)
    girths[:, 0] += dice.uniform(-0.11, 0.04, count)
    return HandParameters(
        pose,
        shape=shape,
        scale=dice.uniform(0.84, 1.05, count),
        bone_lengths=1 + lengths,
        bone_girths=1 + girths,
    )


def _orientations(dice: Dice, stage: Stage, flat: Tensor) -> tuple[Tensor, Tensor]:
    """Each palm's rotation, and the direction of its forearm."""
    count, away = len(stage), unit(stage.spot)
    # In the air: the palm shown to the camera, the back shown to it, or any way at all.
    view = dice.pick([0.45, 0.2, 0.35], count)
    back = dice.around(
        away * dice.tensor([1, -1, 1])[view, None], dice.tensor([[0.5], [0.5], [9]])[view]
    )
    heading = dice.around(stage.up, dice.tensor([[0.8], [0.9], [9]])[view])
    in_air = frame(back, -heading)[..., [1, 0, 2]] * dice.tensor([1, 1, -1])
    # Seen straight down the arm, a hand is hidden; turn most of those round.
    hidden = ((in_air[..., 0] * away).sum(1) < -0.75) & dice.chance(0.9, count)
    in_air = torch.where(hidden[:, None, None], in_air * dice.tensor([-1, -1, 1]), in_air)

    # At a table: mostly palm down, tending to lift the thumb's side and the knuckles.
    level = stage.level_frame(dice)[..., [1, 0, 2]] * dice.tensor([1, 1, -1])
    roll = torch.where(dice.chance(0.2, count), 1.5, 0.35)
    tilt = torch.stack(
        [dice.normal(roll, count) - 0.15, 0 * roll, dice.normal(0.27, count) - 0.12], dim=1
    )
    at_table = level @ rotation_from_vector(tilt * torch.where(flat, 0.15, 1.0)[:, None])
    palm = torch.where(stage.at_table[:, None, None], at_table, in_air)

    # A palm held up to the camera is often bent far back at the wrist.
    flexion = (dice.normal(0.5, count) - dice.tensor([0.5, 0.1, 0.1])[view]).clamp(-1.4, 1.1)
    deviation = dice.normal(0.2, count).clamp(-0.5, 0.5)
    bent = torch.stack([flexion.cos(), -flexion.sin(), deviation], dim=1)
    forearm = unit((palm @ bent[..., None])[..., 0])
    # Over a table the forearm lies level or rises towards the elbow.
    along_table = unit(forearm - (forearm * stage.up).sum(1, keepdim=True) * stage.up)
    along_table = unit(along_table + palm[..., 0])
    rise = dice.uniform(0.0, 0.8, count, 1) ** 2 + 0.03
    rising = unit(along_table + (rise - (along_table * stage.up).sum(1, keepdim=True)) * stage.up)
    return palm, torch.where(stage.at_table[:, None], rising, forearm)


def _held_things(dice: Dice, scenes: Tensor, joints: Tensor) -> Meshes:
    """Blocks between the thumb and the fingertips, or handles inside the curl of the fingers."""
    count = len(scenes)
    thumb, fingertips = joints[:, THUMB_TIP], joints[:, [INDEX_TIP, INDEX_TIP + 4]].mean(1)
    between = (thumb + fingertips) / 2
    block_axes = frame(fingertips - thumb, dice.around(between - joints[:, MIDDLE_KNUCKLE], 0.4))
    block = dice.log_uniform(0.01, 0.045, count, 3)
    block[:, 0] = (length(fingertips - thumb) / 2 - 0.005).clamp(min=0.004)
    block_centre = between + block_axes[..., 1] * (block[:, 1:2] - 0.012)

    curl = joints[:, MIDDLE_KNUCKLE : MIDDLE_KNUCKLE + 4]
    handle_centre = (curl[:, 0] + curl[:, 3] + thumb) / 3
    radius = (length(curl - handle_centre[:, None]).amin(1) - 0.009).clamp(min=0.006)
    across_palm = joints[:, INDEX_KNUCKLE] - joints[:, LITTLE_KNUCKLE]
    handle_axes = frame(dice.around(across_palm, 0.15), dice.direction(count))
    handle = torch.stack([dice.uniform(0.03, 0.12, count), radius, radius], dim=1)

    is_block = dice.chance(0.6, count, 1)
    centre = torch.where(is_block, block_centre, handle_centre)
    axes = torch.where(
        is_block[..., None], block_axes * block[:, None], handle_axes * handle[:, None]
    )
    roundness = (dice.log_uniform(0.1, 1.0, count), torch.where(is_block[:, 0], 0.2, 1.0))
    return blobs(dice, scenes, centre, axes, roundness)
