"""Hands of varied build, posed and placed on a stage, with what they hold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from topohand.arrays import Bool, Float
from topohand.geometry import length, orthonormal_basis, rotation_from_vector, rotvec_between, unit
from topohand.geometry.box import box_corners
from topohand.geometry.skeleton import MIDDLE_KNUCKLE, hand_centre
from topohand.hand_model.layer import FINGER_PARTS, HandModel, HandParameters, PosedHand
from topohand.synth.content.grasps import GraspSampler
from topohand.synth.content.objects import ObjectLibrary, Objects
from topohand.synth.content.pose_priors import Style
from topohand.synth.content.poses import PoseSampler
from topohand.synth.content.recorded_poses import RecordedPoses
from topohand.synth.dice import Dice, TensorBatch
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import SceneMix, Stage

RIGHT_HAND, LEFT_HAND = 1, 2
"""Labels in a rendered image."""

_CLEARANCE = 0.025
"""Metres between an empty hand's joints and an object beside it."""
_HELD_UP = 0.68
"""Of the hands in the air, the share that show the camera their palms or their backs."""


@dataclass(frozen=True)
class Articulation(TensorBatch):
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
    objects: Objects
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

    def shifted(self, shift: Float[Tensor, "n 3"]) -> "PlacedHands":
        rows = [torch.searchsorted(self.stage.scenes, group.scenes) for group in self.meshes]
        meshes = [
            replace(group, vertices=group.vertices + shift[row, None])
            for group, row in zip(self.meshes, rows, strict=True)
        ]
        return replace(self, meshes=meshes, joints=self.joints + shift[:, None])


class HandSampler:
    def __init__(
        self,
        model: HandModel,
        object_library: ObjectLibrary,
        mix: SceneMix,
        recorded: RecordedPoses | None = None,
    ) -> None:
        self._model = model
        self._object_library = object_library
        self._mix = mix
        self._recorded = recorded
        self._poses = PoseSampler(model)
        self._grasps = GraspSampler(model, self._poses, object_library)
        self._on_hand = model.on_hand[model.faces].any(1)
        elbow_end = model.template[model.template[:, 0] > 0.15]
        self._arm_axis = (
            unit(elbow_end.mean(0)) if len(elbow_end) else elbow_end.new_tensor([1, 0, 0])
        )

    def place(
        self, rng: Dice, stage: Stage, left: bool, empty_handed: Tensor | None = None
    ) -> tuple[PlacedHands, Articulation, Holdings]:
        """Centre a hand on each spot; at a table, rest its lowest point at the spot's height."""
        count, model, habits = len(stage), self._model, self._poses.habits
        odds = torch.where(stage.at_table[:, None], habits.at_table, habits.in_air)
        styles = rng.pick(odds, 1)[:, 0].masked_fill(
            rng.chance(self._mix.grasps, count), Style.GRASP
        )
        fists = rng.optional(self._mix.fists, count) & (styles != Style.GRASP)
        styles = styles.masked_fill(fists, Style.FIST)
        palm, forearm = _orientations(rng, stage, styles == Style.FLAT, self._mix.backs)
        if fists.any():
            # People tilt a closing hand back, or forward, and keep the forearm still.
            tilt = fists[:, None] * rng.normal(0.45, count, 1) * rng.tensor([0, 0, 1])
            palm = palm @ rotation_from_vector(tilt * ~stage.at_table[:, None])
        if left:
            palm = palm * rng.tensor([1, 1, -1])
        bend = rotvec_between(self._arm_axis, (forearm[:, None] @ palm)[:, 0])
        build = _build(rng, self._poses.sample(rng, styles), model.average_shape)
        build = self._with_special_poses(rng, build, ~fists & (styles != Style.GRASP))
        may_hold = ~stage.bare if empty_handed is None else ~stage.bare & ~empty_handed
        tries = (styles == Style.GRASP) & rng.chance(self._mix.held_things, count) & may_hold
        pose, objects, holds = self._grasp(rng, build, tries)
        stands = rng.optional(self._mix.standing, count) & holds & stage.at_table
        palm, forearm = _stood_up(palm, forearm, objects, stage.up, stands)
        posed = model(replace(build, pose=pose, forearm=bend))
        sight = (unit(stage.spot)[:, None] @ palm)[:, 0]
        objects, shown = self._beside(rng, posed, sight, objects, holds, may_hold)

        vertices = self._vary_forearms(rng, posed.vertices, bend, stage.bare) @ palm.mT
        joints = posed.joints @ palm.mT
        shift = stage.spot - hand_centre(joints)
        objects = objects.moved(palm, shift)
        lowest = (vertices[:, model.on_hand] @ stage.up[..., None]).amin((1, 2))
        # Flesh gives, most of all under a hand that is pressed flat.
        lowest += rng.uniform(0.0, torch.where(styles == Style.FLAT, 0.016, 0.005), count)
        corners = box_corners(objects.centre - shift, objects.rotation * objects.half_size[:, None])
        lowest = torch.where(
            holds, lowest.minimum((corners @ stage.up[..., None]).amin((1, 2))), lowest
        )
        lift = ((stage.up * (stage.spot - shift)).sum(1) - lowest)[:, None] * stage.up
        lift *= stage.at_table[:, None]
        objects, shift = replace(objects, centre=objects.centre + lift), (shift + lift)[:, None]

        faces = model.faces.flip(1) if left else model.faces
        labels = self._on_hand * (LEFT_HAND if left else RIGHT_HAND)
        meshes = [Meshes(vertices + shift, faces, stage.scenes, labels)]
        meshes += self._object_library.meshes(objects[shown], stage.scenes[shown])
        size = length(posed.joints[:, MIDDLE_KNUCKLE]) / 0.087
        articulation = Articulation.of(replace(build, pose=pose), posed, palm)
        hands = PlacedHands(stage, meshes, joints + shift, forearm, size)
        return hands, articulation, Holdings(objects, holds)

    def _with_special_poses(self, rng: Dice, build: HandParameters, free: Tensor) -> HandParameters:
        pose = build.pose.clone()
        rows = rng.optional(self._mix.recorded_poses, len(free)) & free
        if self._recorded and rows.any():
            pose[rows] = self._recorded.sample(rng, int(rows.sum()))
        if (rows := rng.optional(self._mix.pinches, len(free)) & free).any():
            pose[rows] = self._poses.pinch(rng, build[rows])
        return replace(build, pose=pose)

    def _grasp(
        self, rng: Dice, build: HandParameters, tries: Tensor
    ) -> tuple[Tensor, Objects, Tensor]:
        """The poses, an object for every hand, and which hands hold theirs."""
        pose = build.pose.clone()
        objects = self._object_library.sample(rng, len(tries))
        holds = torch.zeros_like(tries)
        if tries.any():
            grasps = self._grasps.sample(rng, build[tries])
            holds[tries] = grasps.holds
            pose[holds] = grasps.pose[grasps.holds]
            for name, values in vars(grasps.objects).items():
                getattr(objects, name)[tries] = values
        return pose, objects, holds

    def _beside(
        self,
        rng: Dice,
        hands: PosedHand,
        sight: Tensor,
        objects: Objects,
        holds: Tensor,
        allowed: Tensor,
    ) -> tuple[Objects, Tensor]:
        """Put some objects that are not held near the fingers; and which objects show at all."""
        count = len(holds)
        room = objects.half_size.mean(1, keepdim=True) + rng.uniform(0.03, 0.1, count, 1)
        ahead = rng.around(rng.tensor([-1.0, -0.5, 0.3]).expand(count, 3), 0.7)
        behind = rng.optional(self._mix.things_behind, count)
        ahead = torch.where(behind[:, None], unit(sight + 0.3 * ahead), ahead)
        centre = torch.where(
            holds[:, None], objects.centre, hands.joints[:, 4::4].mean(1) + room * ahead
        )
        objects = replace(objects, centre=centre)
        clear = self._object_library.distance(objects, hands.joints).amin(1) > _CLEARANCE
        near = rng.chance(self._mix.things_near, count) | behind
        return objects, holds | (allowed & clear & near)

    def _vary_forearms(self, rng: Dice, vertices: Tensor, bend: Tensor, cut: Tensor) -> Tensor:
        """Make forearms slender or stout, and end the `cut` ones a little behind the wrist."""
        axis = (rotation_from_vector(bend) @ self._arm_axis)[:, None]
        stump = torch.where(cut, rng.uniform(0.0, 0.1, len(cut)), 1.0)[:, None, None]
        along = vertices @ axis.mT
        swelling = rng.uniform(-0.22, 0.08, len(cut), 1, 1) * self._model.skin_weights[:, -1:]
        return vertices + swelling * (vertices - along * axis) - (along - stump).clamp(min=0) * axis


def _build(rng: Dice, pose: Tensor, average_shape: Tensor) -> HandParameters:
    """Hands from a ten-year-old's to a large adult's, slender to thick-gloved."""
    count = len(pose)
    shape = rng.normal(0.9, count, 10).clamp(-2, 2) + average_shape
    is_finger = rng.tensor([0] + [1] * 15)
    lengths = rng.normal(0.035, count, 16) + (0.025 + rng.normal(0.05, count, 1)) * is_finger
    girths = rng.normal(0.035, count, 1) + rng.uniform(-0.08, 0.2, count, 1) * is_finger
    # The model's shapes hardly vary the thumb against the fingers, or the palm's breadth.
    for factors in (lengths, girths):
        factors[:, FINGER_PARTS[0]] += rng.uniform(-0.06, 0.15, count, 1)
    girths[:, 0] += rng.uniform(-0.11, 0.04, count)
    return HandParameters(
        pose,
        shape=shape,
        scale=rng.uniform(0.84, 1.05, count),
        bone_lengths=1 + lengths,
        bone_girths=1 + girths,
    )


def _stood_up(
    palm: Tensor, forearm: Tensor, objects: Objects, up: Tensor, wanted: Tensor
) -> tuple[Tensor, Tensor]:
    """The palm and the forearm, turned to stand the object on end unless the arm would then dip."""
    axis = (palm @ objects.rotation)[..., 0]
    turn = rotation_from_vector(rotvec_between(axis * (axis * up).sum(1, True).sign(), up))
    turned = (turn @ forearm[..., None])[..., 0]
    stands = (wanted & ((turned * up).sum(1) > -0.1))[:, None]
    return torch.where(stands[..., None], turn @ palm, palm), torch.where(stands, turned, forearm)


def _orientations(rng: Dice, stage: Stage, flat: Tensor, backs: float) -> tuple[Tensor, Tensor]:
    """Each palm's rotation, and the direction of its forearm."""
    count, away = len(stage), unit(stage.spot)
    # In the air: the palm shown to the camera, the back shown to it, or any way at all.
    view = rng.pick([_HELD_UP * (1 - backs), _HELD_UP * backs, 1 - _HELD_UP], count)
    back = rng.around(
        away * rng.tensor([1, -1, 1])[view, None], rng.tensor([[0.5], [0.5], [9]])[view]
    )
    heading = rng.around(stage.up, rng.tensor([[0.8], [0.9], [9]])[view])
    if stage.from_head.any():
        # One's own hand points away, and mostly shows its back or its thumb's side.
        own = stage.from_head[:, None]
        heading = torch.where(own, rng.around(away + 0.8 * stage.up, 0.4), heading)
        back = torch.where(own, rng.around(stage.up - away + rng.tensor([1, 0, 0]), 0.9), back)
    in_air = orthonormal_basis(back, -heading)[..., [1, 0, 2]] * rng.tensor([1, 1, -1])
    # Seen straight down the arm, a hand is hidden; turn most of those round.
    hidden = ((in_air[..., 0] * away).sum(1) < -0.75) & rng.chance(0.9, count)
    hidden &= ~stage.from_head
    in_air = torch.where(hidden[:, None, None], in_air * rng.tensor([-1, -1, 1]), in_air)

    # At a table: mostly palm down, tending to lift the thumb's side and the knuckles.
    level = stage.level_frame(rng)
    level = torch.where(
        stage.from_head[:, None, None], orthonormal_basis(stage.up, -heading), level
    )
    level = level[..., [1, 0, 2]] * rng.tensor([1, 1, -1])
    roll = torch.where(rng.chance(0.2, count), 1.5, 0.35)
    tilt = torch.stack(
        [rng.normal(roll, count) - 0.15, 0 * roll, rng.normal(0.27, count) - 0.12], dim=1
    )
    at_table = level @ rotation_from_vector(tilt * torch.where(flat, 0.15, 1.0)[:, None])
    palm = torch.where(stage.at_table[:, None, None], at_table, in_air)

    # A palm held up to the camera is often bent far back at the wrist.
    flexion = (rng.normal(0.5, count) - rng.tensor([0.5, 0.1, 0.1])[view]).clamp(-1.4, 1.1)
    deviation = rng.normal(0.2, count).clamp(-0.5, 0.5)
    bent = torch.stack([flexion.cos(), -flexion.sin(), deviation], dim=1)
    forearm = unit((palm @ bent[..., None])[..., 0])
    # Over a table the forearm lies level or rises towards the elbow.
    along_table = unit(forearm - (forearm * stage.up).sum(1, keepdim=True) * stage.up)
    along_table = unit(along_table + palm[..., 0])
    rise = rng.uniform(0.0, 0.8, count, 1) ** 2 + 0.03
    rising = unit(along_table + (rise - (along_table * stage.up).sum(1, keepdim=True)) * stage.up)
    return palm, torch.where(stage.at_table[:, None], rising, forearm)
