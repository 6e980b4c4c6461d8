"""Seeded random tensors on one device, and records of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from topohand.geometry import unit

Record = TypeVar("Record", bound="TensorBatch")


@dataclass(frozen=True)
class TensorBatch:
    """A record whose fields are tensors, or further such records, with one row for each sample."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self: Record, rows: Tensor | slice) -> Record:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self: Record, more: Record) -> Record:
        return _joined(self, more)


def _joined(first: Any, second: Any) -> Any:
    """What is neither a tensor nor a record, such as a crop's size, is common to all the rows."""
    if not is_dataclass(first):
        return torch.cat([first, second]) if isinstance(first, Tensor) else first
    kind: Any = type(first)
    return kind(*(_joined(getattr(first, x.name), getattr(second, x.name)) for x in fields(first)))


class Dice:
    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self._generator = torch.Generator(self.device).manual_seed(seed)

    def tensor(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def uniform(self, low: float | Tensor, high: float | Tensor, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=self._generator, device=self.device)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, spread: float | Tensor, *shape: int) -> Tensor:
        return spread * torch.randn(shape, generator=self._generator, device=self.device)

    def chance(self, probability: float | Tensor, *shape: int) -> Tensor:
        return self.uniform(0.0, 1.0, *shape) < probability

    def optional(self, share: float, count: int) -> Tensor:
        """Like `chance`, but a share of 0 draws nothing, and so leaves a seed's scenes alone."""
        never = torch.zeros(count, dtype=torch.bool, device=self.device)
        return self.chance(share, count) if share else never

    def index(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, generator=self._generator, device=self.device)

    def pick(self, weights: Sequence[float] | Tensor, count: int) -> Tensor:
        """`count` indices into the last axis of `weights`, each as likely as its weight."""
        table = weights if isinstance(weights, Tensor) else self.tensor(weights)
        return torch.multinomial(table, count, replacement=True, generator=self._generator)

    def direction(self, *shape: int) -> Tensor:
        return unit(self.normal(1.0, *shape, 3))

    def around(self, direction: Tensor, spread: float | Tensor) -> Tensor:
        """Unit vectors scattered about `direction`, by roughly `spread` radians on each axis."""
        return unit(unit(direction) + self.normal(spread, *direction.shape))
