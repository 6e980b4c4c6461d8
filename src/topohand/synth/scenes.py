"""Whole scenes: up to two hands, their owner, and the room around them.

The first hand of a scene is a right one and the second a left one. A mirrored view swaps them.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from topohand.arrays import Bool, Float
from topohand.geometry import unit
from topohand.geometry.skeleton import hand_centre
from topohand.hand_model import HandModel
from topohand.synth.content.bodies import arms, bodies
from topohand.synth.content.hands import Articulation, HandSampler, Holdings, PlacedHands
from topohand.synth.content.lookalikes import lookalikes
from topohand.synth.content.objects import ObjectLibrary
from topohand.synth.content.primitives import merged
from topohand.synth.content.recorded_poses import RecordedPoses
from topohand.synth.content.rooms import clutter, surroundings
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import SceneMix, Stage

_HAND_CLEARANCE, _HAND_CONTACT = 0.03, 0.02
"""Metres between the nearest joints of two hands that are apart, and of two that touch."""
_APPROACH_STEPS = 32


@dataclass(frozen=True)
class Scenes:
    """In the camera frame."""

    stage: Stage
    meshes: list[Meshes]
    joints: Float[Tensor, "n 2 21 3"]
    """The right hand, then the left. Finite, but meaningless, where a hand is absent."""
    present: Bool[Tensor, "n 2"]
    articulation: Articulation
    holdings: Holdings
    """Both of the right hand."""
    skin_tones: tuple[float, float]
    """The range for a shader to draw from."""


class SceneSampler:
    def __init__(
        self,
        mix: SceneMix,
        device: torch.device | str = "cpu",
        model: HandModel | None = None,
        object_library: ObjectLibrary | None = None,
        poses: list[np.ndarray] | None = None,
    ) -> None:
        self._mix = mix
        centred = (model or HandModel.open_hand()).centred()
        self.model = centred.convert(lambda x: torch.as_tensor(x, device=device))
        self.object_library = object_library or ObjectLibrary(
            torch.device(device), household=mix.household
        )
        recorded = RecordedPoses(poses, self.model) if poses else None
        self._hands = HandSampler(self.model, self.object_library, mix, recorded)

    def sample(self, rng: Dice, count: int) -> Scenes:
        stage = Stage.sample(rng, count, self._mix)
        right, articulation, holdings = self._hands.place(rng, stage, False)
        joints = right.joints[:, None].repeat(1, 2, 1, 1)
        present = torch.zeros(count, 2, dtype=torch.bool, device=rng.device)
        shown = [right.only(~rng.chance(self._mix.empty, count))]
        if len(partnered := stage[rng.chance(self._mix.second_hands, count)]):
            shown.append(self._left_hands(rng, partnered, right.joints, holdings))

        meshes, shoulder = [], stage.spot + 0.4 * rng.around(stage.spot, 0.6)
        for side, hands in enumerate(shown):
            rows = hands.stage.scenes
            joints[rows, side], present[rows, side] = hands.joints, True
            arm_meshes, shoulders = arms(rng, hands)
            meshes += hands.meshes + arm_meshes
            if side == 0:
                shoulder[rows] = shoulders
        meshes.append(bodies(rng, stage, shoulder, self._mix.bodies))
        if len(crowded := stage[rng.optional(self._mix.lookalikes, count)]):
            meshes.append(lookalikes(rng, crowded, present[crowded.scenes, 0]))
        meshes += (surroundings if self._mix.rooms else clutter)(rng, stage, joints.flatten(1, 2))
        return Scenes(
            stage, merged(meshes), joints, present, articulation, holdings, self._mix.skin_tones
        )

    def _left_hands(self, rng: Dice, stage: Stage, rights: Tensor, held: Holdings) -> PlacedHands:
        """`rights` and `held` have a row for every scene, and `stage` only for some."""
        count, right = len(stage), rights[stage.scenes]
        offset = rng.direction(count) * rng.uniform(0.1, 0.4, count, 1)
        into_table = (offset * stage.up).sum(1, keepdim=True) * stage.at_table[:, None]
        beside = replace(stage, spot=stage.spot + offset - into_table * stage.up)
        touching = rng.optional(self._mix.touching, count)
        left, *_ = self._hands.place(rng, beside, True, empty_handed=touching)
        if touching.any():
            left = left.shifted(touching[:, None] * self._approach(rng, left, right, held))
        apart = torch.cdist(left.joints, right).amin((1, 2)) > _HAND_CLEARANCE
        return left.only((apart | touching) & (left.joints[..., 2].amin(1) > 0.15))

    def _approach(self, rng: Dice, left: PlacedHands, right: Tensor, held: Holdings) -> Tensor:
        """The shift that brings each left hand in, until it meets the right one or its object."""
        count, scenes, centre = len(right), left.stage.scenes, hand_centre(left.joints)
        objects, holds = held.objects[scenes], held.holds[scenes, None]
        target = torch.where(holds, objects.centre, hand_centre(right))
        # From its own arm's side, so that the two arms seldom pass through each other.
        outwards = rng.around(left.forearm + 0.7 * unit(centre - target), 0.3)
        outwards = unit(outwards + 0.5 * left.stage.up * left.stage.at_table[:, None])
        reach = torch.linspace(0.28, 0.02, _APPROACH_STEPS, device=rng.device)[:, None]
        shifts = (target - centre)[:, None] + reach * outwards[:, None]
        path = (left.joints[:, None] + shifts[:, :, None]).flatten(1, 2)
        to_object = (self.object_library.distance(objects, path) + _HAND_CONTACT / 2).masked_fill(
            ~holds, 1
        )
        gaps = torch.cdist(path, right).amin(2).minimum(to_object).view(count, len(reach), -1)
        free_steps = (gaps.amin(2) > _HAND_CONTACT).cumprod(1).sum(1)
        return shifts[torch.arange(count, device=rng.device), free_steps.clamp(max=len(reach) - 1)]
