"""The batch for each step. It depends on the step alone, so a resumed run sees the same data."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
from torch import Tensor

from topohand.hand_model import HandModel
from topohand.synth.dice import Dice
from topohand.train.data.crop_cache import StoredCrops
from topohand.train.data.sources import Studio, Supplies
from topohand.train.distributed import Team
from topohand.train.recipes.base import Recipe, TakesData

_ECHO_DELAY = 100
"""Fresh batches between two uses of one batch: enough for the network to have moved on."""


class Batches:
    def __init__(self, recipe: Recipe, team: Team, supplies: Supplies) -> None:
        self._recipe, self._team = recipe, team
        self._studio = Studio(recipe.scenes, team.device, supplies)
        self._rendered = count = -(-recipe.batch_size // team.size)
        self._stored, self._waiting = None, dict[int, Any]()
        if isinstance(recipe, TakesData) and recipe.data and supplies.dataset:
            hand_model = supplies.hand_model or HandModel.open_hand()
            self._stored = StoredCrops(
                supplies.dataset, supplies.centres, recipe.wanted(), hand_model, supplies.cache
            )
            self._rendered = int(recipe.data.render_share * count)
        self._recut = count - self._rendered

    def at(self, step: int) -> tuple[Tensor, Any]:
        """The pictures, and what the loss needs."""
        recipe = self._recipe
        newest, echo = divmod(step, recipe.echoes + 1)
        number = newest - echo * _ECHO_DELAY
        made = self._waiting.pop(number) if number in self._waiting else self._make(number)
        if echo < recipe.echoes:
            self._waiting[number] = made
        return recipe.finish(self._dice(2**32 + step), self._studio, self._rendered, made)

    def _make(self, number: int) -> Any:
        # The first echoes are of batches before the first, whose numbers are negative.
        recipe, team, dice = self._recipe, self._team, self._dice(number % 2**32)
        parts = [recipe.render(dice, self._studio, self._rendered)] if self._rendered else []
        if isinstance(recipe, TakesData) and recipe.data and self._stored:
            first = (number * team.size + team.rank) * self._recut
            rows = self._stored.take(first, self._recut, recipe.seed, team.device)
            parts.append(recipe.recut(dice, self._studio, rows, recipe.data.augmentation))
        return reduce(add, parts)

    def _dice(self, number: int) -> Dice:
        entropy = [self._recipe.seed, number, self._team.rank]
        return Dice(int(np.random.SeedSequence(entropy).generate_state(1)[0]), self._team.device)
