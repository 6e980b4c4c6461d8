"""The batch for each step. It depends on the step alone, so a resumed run sees the same data."""

from typing import Any

import numpy as np
from torch import Tensor

from topohand.synth.dice import Dice
from topohand.train.recipes import Recipe
from topohand.train.studio import Studio, Supplies
from topohand.train.team import Team

_ECHO_DELAY = 100
"""Fresh batches between two uses of one batch: enough for the network to have moved on."""


class Batches:
    def __init__(self, recipe: Recipe, team: Team, supplies: Supplies) -> None:
        self._recipe, self._team = recipe, team
        self._studio = Studio(recipe.scenes, team.device, supplies)
        self._count = -(-recipe.batch_size // team.size)
        self._waiting: dict[int, Any] = {}

    def at(self, step: int) -> tuple[Tensor, Any]:
        """The pictures, and what the loss needs."""
        recipe = self._recipe
        newest, echo = divmod(step, recipe.echoes + 1)
        number = newest - echo * _ECHO_DELAY
        # The first echoes are of batches before the first, whose numbers are negative.
        rendered = self._waiting.pop(number, None)
        if rendered is None:
            rendered = recipe.render(self._dice(number % 2**32), self._studio, self._count)
        if echo < recipe.echoes:
            self._waiting[number] = rendered
        return recipe.finish(self._dice(2**32 + step), self._studio, self._count, rendered)

    def _dice(self, number: int) -> Dice:
        entropy = [self._recipe.seed, number, self._team.rank]
        return Dice(int(np.random.SeedSequence(entropy).generate_state(1)[0]), self._team.device)
