"""Hands of varied build, posed and placed on a stage, with what they hold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from topohand.arrays import Bool, Float
from topohand.geometry import frame, length, rotation_from_vector, turn_between, unit
from topohand.geometry.box import box_corners
from topohand.geometry.skeleton import MIDDLE_KNUCKLE, hand_centre
from topohand.hand_model.layer import FINGER_PARTS, HandModel, HandParameters, PosedHand
from topohand.synth.content.grasps import GraspSampler
from topohand.synth.content.objects import Items, Shelf
from topohand.synth.content.pose_priors import Style
from topohand.synth.content.poses import PoseSampler
from topohand.synth.dice import Dice, Rows
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import SceneMix, Stage

RIGHT_HAND, LEFT_HAND = 1, 2
"""Labels in a rendered picture."""

_CLEARANCE = 0.025
"""Metres between an empty hand's joints and a thing beside it."""
_HELD_UP = 0.68
"""Of the hands in the air, the share that show the camera their palms or their backs."""


@dataclass(frozen=True)
class Articulation(Rows):
    """What the hand model was given and gave, before scaling, with the wrist at the origin."""

    palm: Float[Tensor, "n 3 3"]
    """The palm's rotation; the fields below are in the frame that it turns from."""
    fingers: Float[Tensor, "n 45"]
    shape: Float[Tensor, "n 10"]
    vertices: Float[Tensor, "n vertices 3"]
    joints: Float[Tensor, "n 21 3"]
    has_mesh: Bool[Tensor, "n"]
    """Some benchmarks label only the joints."""

    @classmethod
    def of(cls, given: HandParameters, posed: PosedHand, palm: Tensor) -> "Articulation":
        scale, shape = (torch.as_tensor(x) for x in (given.scale, given.shape))
        vertices, joints = (x / scale[:, None, None] for x in (posed.vertices, posed.joints))
        return cls(palm, given.pose[:, 3:], shape, vertices, joints, scale > 0)


@dataclass(frozen=True)
class Holdings:
    items: Items
    """In the camera frame; meaningless where the hand holds nothing."""
    holds: Bool[Tensor, "n"]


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
        meshes = [group.only(torch.isin(group.scenes, stage.scenes)) for group in self.meshes]
        return PlacedHands(stage, meshes, self.joints[kept], self.forearm[kept], self.size[kept])


class HandSampler:
    def __init__(self, model: HandModel, shelf: Shelf, mix: SceneMix) -> None:
        self._model, self._shelf, self._mix = model, shelf, mix
        self._poses = PoseSampler(model)
        self._grasps = GraspSampler(model, self._poses, shelf)
        self._on_hand = model.on_hand[model.faces].any(1)
        elbow_end = model.template[model.template[:, 0] > 0.15]
        self._arm_axis = (
            unit(elbow_end.mean(0)) if len(elbow_end) else elbow_end.new_tensor([1, 0, 0])
        )

    def place(
        self, dice: Dice, stage: Stage, left: bool
    ) -> tuple[PlacedHands, Articulation, Holdings]:
        """Centre a hand on each spot; at a table, rest its lowest point at the spot's height."""
        count, model, habits = len(stage), self._model, self._poses.habits
        odds = torch.where(stage.at_table[:, None], habits.at_table, habits.in_air)
        styles = dice.pick(odds, 1)[:, 0].masked_fill(
            dice.chance(self._mix.grasps, count), Style.GRASP
        )
        palm, forearm = _orientations(dice, stage, styles == Style.FLAT, self._mix.backs)
        if left:
            palm = palm * dice.tensor([1, 1, -1])
        bend = turn_between(self._arm_axis, (forearm[:, None] @ palm)[:, 0])
        build = _build(dice, self._poses.sample(dice, styles), model.average_shape)
        tries = (styles == Style.GRASP) & dice.chance(self._mix.held_things, count) & ~stage.bare
        pose, items, holds = self._grasp(dice, build, tries)
        posed = model(replace(build, pose=pose, forearm=bend))
        items, shown = self._beside(dice, posed, items, holds, ~stage.bare)

        vertices = self._vary_forearms(dice, posed.vertices, bend, stage.bare) @ palm.mT
        joints = posed.joints @ palm.mT
        shift = stage.spot - hand_centre(joints)
        items = items.moved(palm, shift)
        lowest = (vertices[:, model.on_hand] @ stage.up[..., None]).amin((1, 2))
        # Flesh gives, most of all under a hand that is pressed flat.
        lowest += dice.uniform(0.0, torch.where(styles == Style.FLAT, 0.016, 0.005), count)
        corners = box_corners(items.centre - shift, items.rotation * items.half_size[:, None])
        lowest = torch.where(
            holds, lowest.minimum((corners @ stage.up[..., None]).amin((1, 2))), lowest
        )
        lift = ((stage.up * (stage.spot - shift)).sum(1) - lowest)[:, None] * stage.up
        lift *= stage.at_table[:, None]
        items, shift = replace(items, centre=items.centre + lift), (shift + lift)[:, None]

        faces = model.faces.flip(1) if left else model.faces
        labels = self._on_hand * (LEFT_HAND if left else RIGHT_HAND)
        meshes = [Meshes(vertices + shift, faces, stage.scenes, labels)]
        meshes += self._shelf.meshes(items[shown], stage.scenes[shown])
        size = length(posed.joints[:, MIDDLE_KNUCKLE]) / 0.087
        articulation = Articulation.of(replace(build, pose=pose), posed, palm)
        hands = PlacedHands(stage, meshes, joints + shift, forearm, size)
        return hands, articulation, Holdings(items, holds)

    def _grasp(
        self, dice: Dice, build: HandParameters, tries: Tensor
    ) -> tuple[Tensor, Items, Tensor]:
        """The poses, an item for every hand, and which hands hold theirs."""
        pose, items, holds = (
            build.pose.clone(),
            self._shelf.sample(dice, len(tries)),
            torch.zeros_like(tries),
        )
        if tries.any():
            rows = {name: x[tries] for name, x in vars(build).items() if x is not None}
            grasps = self._grasps.sample(dice, HandParameters(**rows))
            holds[tries] = grasps.holds
            pose[holds] = grasps.pose[grasps.holds]
            for name, values in vars(grasps.items).items():
                getattr(items, name)[tries] = values
        return pose, items, holds

    def _beside(
        self, dice: Dice, hands: PosedHand, items: Items, holds: Tensor, allowed: Tensor
    ) -> tuple[Items, Tensor]:
        """Put some of the items that are not held near the fingers; and which items show at all."""
        count = len(holds)
        room = items.half_size.mean(1, keepdim=True) + dice.uniform(0.03, 0.1, count, 1)
        ahead = dice.around(dice.tensor([-1.0, -0.5, 0.3]).expand(count, 3), 0.7)
        centre = torch.where(
            holds[:, None], items.centre, hands.joints[:, 4::4].mean(1) + room * ahead
        )
        items = replace(items, centre=centre)
        clear = self._shelf.distance(items, hands.joints).amin(1) > _CLEARANCE
        return items, holds | (allowed & clear & dice.chance(self._mix.things_near, count))

    def _vary_forearms(self, dice: Dice, vertices: Tensor, bend: Tensor, cut: Tensor) -> Tensor:
        """Make forearms slender or stout, and end the `cut` ones a little behind the wrist."""
        axis = (rotation_from_vector(bend) @ self._arm_axis)[:, None]
        stump = torch.where(cut, dice.uniform(0.0, 0.1, len(cut)), 1.0)[:, None, None]
        along = vertices @ axis.mT
        swelling = dice.uniform(-0.22, 0.08, len(cut), 1, 1) * self._model.skin_weights[:, -1:]
        return vertices + swelling * (vertices - along * axis) - (along - stump).clamp(min=0) * axis


def _build(dice: Dice, pose: Tensor, average_shape: Tensor) -> HandParameters:
    """Hands from a ten-year-old's to a large adult's, slender to thick-gloved."""
    count = len(pose)
    shape = dice.normal(0.9, count, 10).clamp(-2, 2) + average_shape
    is_finger = dice.tensor([0] + [1] * 15)
    lengths = dice.normal(0.035, count, 16) + (0.025 + dice.normal(0.05, count, 1)) * is_finger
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


def _orientations(dice: Dice, stage: Stage, flat: Tensor, backs: float) -> tuple[Tensor, Tensor]:
    """Each palm's rotation, and the direction of its forearm."""
    count, away = len(stage), unit(stage.spot)
    # In the air: the palm shown to the camera, the back shown to it, or any way at all.
    view = dice.pick([_HELD_UP * (1 - backs), _HELD_UP * backs, 1 - _HELD_UP], count)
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
