"""Where a scene happens: the spot the camera watches, which way is up, and the table if any."""

from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int
from topohand.errors import InputError
from topohand.geometry import length, orthonormal_basis, unit
from topohand.synth.dice import Dice, TensorBatch


@dataclass(frozen=True)
class SceneMix:
    """What a batch of scenes is made of. Shares run from 0 to 1."""

    tables: float = 0.33
    """Share of scenes at a table; in the rest the hand is in the air."""
    empty: float = 0.05
    """Share of scenes without the first hand."""
    second_hands: float = 0.15
    backs: float = 0.47
    """Of the hands that are held up to the camera, the share that show it their backs."""
    grasps: float = 0.0
    """Share of hands that grasp for certain; the rest do so now and then."""
    held_things: float = 0.5
    """Share of grasping hands that are given something to hold."""
    things_near: float = 0.1
    """Share of empty hands that have such an object beside their fingers."""
    bodies: float = 0.85
    """Share of scenes that show the hand's owner."""
    rooms: bool = True
    """Walls, furniture and tables. Without them, a photo can stand behind the scene."""
    skin_tones: tuple[float, float] = (0.0, 1.0)
    """A range, from 0 for the palest to 1 for the darkest."""
    nearest: float = 0.25
    """Metres from the camera to the hand."""
    farthest: float = 1.6
    field: float = 0.6
    """How far the hand strays from the optical axis, as x / z."""

    def __post_init__(self) -> None:
        hands = (self.empty, self.second_hands, self.backs, self.grasps, *self.skin_tones)
        shares = (*hands, self.tables, self.held_things, self.things_near, self.bodies)
        if not (all(0 <= share <= 1 for share in shares) and 0.2 <= self.nearest <= self.farthest):
            raise InputError("shares run from 0 to 1, and 0.2 <= nearest <= farthest must hold")


@dataclass(frozen=True)
class Stage(TensorBatch):
    """In the camera frame."""

    scenes: Int[Tensor, "n"]
    spot: Float[Tensor, "n 3"]
    up: Float[Tensor, "n 3"]
    at_table: Bool[Tensor, "n"]
    table_level: Float[Tensor, "n"]
    """The table top is the plane `up . x = table_level`."""
    bare: Bool[Tensor, "n"]
    """Nothing but the hand and a stump of arm, as in images that were segmented."""

    @classmethod
    def sample(cls, rng: Dice, count: int, mix: SceneMix) -> "Stage":
        sight = rng.uniform(-mix.field, mix.field, count, 3) * rng.tensor([1, 0.75, 0])
        sight = unit(sight + rng.tensor([0, 0, 1]))
        # The geometric mean of two draws favours the middle of the range.
        distance = rng.log_uniform(mix.nearest, mix.farthest, count, 2).prod(1).sqrt()
        spot = sight * distance[:, None]

        at_table = rng.chance(mix.tables, count)
        tilt = rng.uniform(0.0, 1.0, count, 1).sqrt() * 1.15
        over_table = (
            -sight * tilt.cos()
            + orthonormal_basis(sight, rng.direction(count))[..., 1] * tilt.sin()
        )
        wobble = torch.where(rng.chance(0.12, count, 1), 2.0, 0.2)
        upright = rng.around(rng.tensor([0, -1, 0]).expand(count, 3), wobble)
        up = torch.where(at_table[:, None], over_table, upright)
        hover = rng.chance(0.4, count) * rng.log_uniform(0.01, 0.25, count)
        level = (up * spot).sum(1) - hover
        bare = rng.chance(0.1, count) & ~at_table
        return cls(torch.arange(count, device=rng.device), spot, up, at_table, level, bare)

    def level_frame(self, rng: Dice) -> Float[Tensor, "n 3 3"]:
        """Rotations whose first axis is up, turned at random about it."""
        return orthonormal_basis(self.up, rng.direction(len(self)))

    def height(self, points: Float[Tensor, "n k 3"]) -> Float[Tensor, "n k"]:
        """Above the table top."""
        return (points @ self.up[..., None])[..., 0] - self.table_level[:, None]


def clear_of_sight(centre: Tensor, radius: float | Tensor, target: Tensor) -> Tensor:
    """Whether a sphere leaves the line from the camera to `target` free."""
    share = ((centre * target).sum(-1) / (target * target).sum(-1)).clamp(0, 1)
    return length(centre - share[..., None] * target) > radius
