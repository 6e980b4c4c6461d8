"""Where a scene happens: the spot the camera watches, which way is up, and the table if any."""

from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int
from topohand.errors import InputError
from topohand.geometry import length, orthonormal_basis, unit
from topohand.synth.dice import Dice, TensorBatch

_ARM_LENGTH = 0.65


@dataclass(frozen=True)
class SceneMix:
    """What a batch of scenes is made of. Shares run from 0 to 1."""

    tables: float = 0.33
    """Share of scenes at a table; in the rest the hand is in the air."""
    empty: float = 0.05
    """Share of scenes without the first hand."""
    second_hands: float = 0.15
    touching: float = 0.0
    """Share of second hands that touch the first, or what it holds."""
    head_views: float = 0.0
    """Share of scenes seen from the head of the hand's owner."""
    pinches: float = 0.0
    """Share of hands whose thumb meets a fingertip, or is about to."""
    fists: float = 0.0
    """Share of hands that are clenched and tilted on a bent wrist."""
    recorded_poses: float = 0.0
    """Share of hands that take one of --poses, if that is given."""
    backs: float = 0.47
    """Of the hands that are held up to the camera, the share that show it their backs."""
    grasps: float = 0.0
    """Share of hands that grasp for certain; the rest do so now and then."""
    held_things: float = 0.5
    """Share of grasping hands that are given something to hold."""
    things_near: float = 0.1
    """Share of empty hands that have such an object beside their fingers."""
    things_behind: float = 0.0
    """Share of empty hands that have one just behind them."""
    household: float = 0.0
    """Share of those objects that are cups, lids, plates and tools."""
    standing: float = 0.0
    """Share of objects held at a table that stand upright, where the arm allows it."""
    lookalikes: float = 0.0
    """Share of scenes with a bare foot or a head, in the hand's place or behind it."""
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
        others = ("rooms", "skin_tones", "nearest", "farthest", "field")
        shares = (*self.skin_tones, *(x for name, x in vars(self).items() if name not in others))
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
    from_head: Bool[Tensor, "n"]

    @classmethod
    def sample(cls, rng: Dice, count: int, mix: SceneMix) -> "Stage":
        sight = rng.uniform(-mix.field, mix.field, count, 3) * rng.tensor([1, 0.75, 0])
        sight = unit(sight + rng.tensor([0, 0, 1]))
        # The geometric mean of two draws favours the middle of the range.
        distance = rng.log_uniform(mix.nearest, mix.farthest, count, 2).prod(1).sqrt()
        from_head = rng.optional(mix.head_views, count)
        within_reach = (_ARM_LENGTH * (distance / mix.farthest) ** 0.5).clamp(mix.nearest, None)
        spot = sight * torch.where(from_head, within_reach, distance)[:, None]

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
        scenes = torch.arange(count, device=rng.device)
        return cls(scenes, spot, up, at_table, level, bare, from_head)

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
