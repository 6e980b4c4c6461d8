"""Whole scenes: up to two hands, their owner, and the room around them.

The first hand of a scene is a right one and the second a left one. A mirrored view swaps them.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from topohand.arrays import Bool, Float
from topohand.hand_model import HandModel
from topohand.synth.content.bodies import arms, bodies
from topohand.synth.content.hands import Articulation, HandSampler, Holdings, PlacedHands
from topohand.synth.content.objects import ObjectLibrary
from topohand.synth.content.primitives import merged
from topohand.synth.content.rooms import clutter, surroundings
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes
from topohand.synth.stage import SceneMix, Stage

_HAND_CLEARANCE = 0.03
"""Metres between the nearest joints of two hands."""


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
    ) -> None:
        self._mix = mix
        centred = (model or HandModel.open_hand()).centred()
        self.model = centred.convert(lambda x: torch.as_tensor(x, device=device))
        self.object_library = object_library or ObjectLibrary(torch.device(device))
        self._hands = HandSampler(self.model, self.object_library, mix)

    def sample(self, rng: Dice, count: int) -> Scenes:
        stage = Stage.sample(rng, count, self._mix)
        right, articulation, holdings = self._hands.place(rng, stage, False)
        joints = right.joints[:, None].repeat(1, 2, 1, 1)
        present = torch.zeros(count, 2, dtype=torch.bool, device=rng.device)
        shown = [right.only(~rng.chance(self._mix.empty, count))]
        if len(partnered := stage[rng.chance(self._mix.second_hands, count)]):
            shown.append(self._left_hands(rng, partnered, right.joints[partnered.scenes]))

        meshes, shoulder = [], stage.spot + 0.4 * rng.around(stage.spot, 0.6)
        for side, hands in enumerate(shown):
            rows = hands.stage.scenes
            joints[rows, side], present[rows, side] = hands.joints, True
            arm_meshes, shoulders = arms(rng, hands)
            meshes += hands.meshes + arm_meshes
            if side == 0:
                shoulder[rows] = shoulders
        meshes.append(bodies(rng, stage, shoulder, self._mix.bodies))
        meshes += (surroundings if self._mix.rooms else clutter)(rng, stage, joints.flatten(1, 2))
        return Scenes(
            stage, merged(meshes), joints, present, articulation, holdings, self._mix.skin_tones
        )

    def _left_hands(self, rng: Dice, stage: Stage, right_joints: Tensor) -> PlacedHands:
        count = len(stage)
        offset = rng.direction(count) * rng.uniform(0.1, 0.4, count, 1)
        into_table = (offset * stage.up).sum(1, keepdim=True) * stage.at_table[:, None]
        beside = replace(stage, spot=stage.spot + offset - into_table * stage.up)
        left, *_ = self._hands.place(rng, beside, True)
        apart = torch.cdist(left.joints, right_joints).amin((1, 2)) > _HAND_CLEARANCE
        return left.only(apart & (left.joints[..., 2].amin(1) > 0.15))
