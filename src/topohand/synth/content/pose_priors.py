"""The kinds of pose that hands take, and the habits of each."""

from dataclasses import dataclass
from enum import IntEnum

from torch import Tensor

from topohand.synth.dice import Dice, TensorBatch


class Style(IntEnum):
    FLAT = 0
    OPEN = 1
    RELAXED = 2
    GRASP = 3
    FIST = 4
    COUNTING = 5
    PINCH = 6
    FREE = 7
    REACH = 8
    """Opened into a C, on the way to a grasp."""


CURLS = (
    (0, 3, 4, 4),  # lying flat
    (-1, 4, 13, 7),  # straight
    (16, 24, 10, 12),  # relaxed
    (36, 44, 13, 15),  # curved round something
    (78, 96, 10, 9),  # clenched
    (55, 92, 13, 11),  # tucked
    (8, 80, 12, 18),  # hooked
    (62, 14, 17, 12),  # bent at the knuckle alone
)
"""Degrees of flexion at one finger's knuckle and middle joint: the two means, then the spreads."""
STRAIGHT, CLENCHED = 1, 4


@dataclass(frozen=True)
class Habits(TensorBatch):
    """A row for each `Style`."""

    in_air: Tensor
    """How often the style occurs there."""
    at_table: Tensor
    curls: Tensor
    """How likely a finger is to take each of `CURLS`."""
    alike: Tensor
    """The chance that all four fingers take the same one."""
    widest: Tensor
    """The most that they spread; 1 is a comfortable fan."""
    reaching: Tensor
    """The chance that the thumb reaches for a finger."""
    flat_thumb: Tensor
    """How much a thumb that does not prefers to lie beside the hand."""

    @classmethod
    def table(cls, rng: Dice) -> "Habits":
        return cls(*map(rng.tensor, zip(*(_HABITS[style] for style in Style), strict=True)))


_HABITS = {
    Style.FLAT: (0.05, 0.17, (1, 0, 0, 0, 0, 0, 0, 0), 1.0, 1.1, 0.0, 8.0),
    Style.OPEN: (0.14, 0.06, (0, 1, 0, 0, 0, 0, 0, 0), 1.0, 1.5, 0.0, 0.7),
    Style.RELAXED: (0.07, 0.08, (0, 1, 5, 1, 0, 0, 0, 0), 0.7, 1.0, 0.0, 0.4),
    Style.GRASP: (0.08, 0.35, (0, 0, 4, 6, 0, 1, 0, 1), 0.8, 0.8, 1.0, 0.0),
    Style.FIST: (0.06, 0.03, (0, 0, 0, 0, 3, 1, 0, 0), 1.0, 1.0, 0.65, 0.3),
    Style.COUNTING: (0.34, 0.03, (0, 10, 0, 0, 5, 4, 0, 1), 0.0, 1.25, 0.55, 0.6),
    Style.PINCH: (0.1, 0.05, (0, 4, 4, 1, 2, 1, 0, 0), 0.75, 1.1, 1.0, 0.0),
    Style.FREE: (0.12, 0.03, (0, 4, 3, 2, 1, 2, 2, 3), 0.35, 1.3, 0.2, 0.2),
    Style.REACH: (0.04, 0.2, (0, 2, 5, 2, 0, 0, 0, 0), 0.7, 0.6, 1.0, 0.0),
}
