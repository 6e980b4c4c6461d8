"""The batch for each step. It depends on the step alone, so a resumed run sees the same data."""

from typing import Any

import numpy as np

from topohand.synth.dice import Dice
from topohand.synth.scenes import SceneSampler
from topohand.train.recipes import Recipe
from topohand.train.team import Team

_ECHO_DELAY = 100
"""Fresh batches between two uses of one batch: enough for the network to have moved on."""


class Batches:
    def __init__(self, recipe: Recipe, team: Team) -> None:
        self._recipe, self._team = recipe, team
        self._scenes = SceneSampler(recipe.scenes, team.device)
        self._waiting: dict[int, Any] = {}

    def at(self, step: int) -> Any:
        newest, echo = divmod(step, self._recipe.echoes + 1)
        number = newest - echo * _ECHO_DELAY
        batch = self._waiting.pop(number, None) or self._render(number)
        if echo < self._recipe.echoes:
            self._waiting[number] = batch
        return batch

    def _render(self, number: int) -> Any:
        recipe, team = self._recipe, self._team
        # The first echoes are of batches before the first, whose numbers are negative.
        entropy = [recipe.seed, number % 2**32, team.rank]
        dice = Dice(int(np.random.SeedSequence(entropy).generate_state(1)[0]), team.device)
        return recipe.batch(dice, self._scenes.sample(dice, -(-recipe.batch_size // team.size)))
