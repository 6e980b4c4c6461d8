"""The batch for each step. It depends on the step alone, so a resumed run sees the same data."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
from torch import Tensor

from topohand.hand_model import HandModel
from topohand.synth.dice import Dice
from topohand.train.data.crop_cache import StoredCrops
from topohand.train.data.sources import DataSources, TrainingAssets
from topohand.train.distributed import ProcessGroup
from topohand.train.recipes.base import DatasetRecipe, Recipe

_ECHO_DELAY = 100
"""Fresh batches between two uses of one batch: enough for the network to have moved on."""


class Batches:
    def __init__(self, recipe: Recipe, process_group: ProcessGroup, assets: TrainingAssets) -> None:
        self._recipe, self._process_group = recipe, process_group
        self._sources = DataSources(recipe.scenes, process_group.device, assets)
        self._rendered = count = -(-recipe.batch_size // process_group.size)
        self._stored, self._waiting = None, dict[int, Any]()
        if isinstance(recipe, DatasetRecipe) and recipe.data and assets.dataset:
            hand_model = assets.hand_model or HandModel.open_hand()
            self._stored = StoredCrops(
                assets.dataset, assets.centres, recipe.crop_spec(), hand_model, assets.cache
            )
            self._rendered = int(recipe.data.render_share * count)
        self._from_dataset = count - self._rendered

    def at(self, step: int) -> tuple[Tensor, Any]:
        """The images, and what the loss needs."""
        recipe = self._recipe
        newest, echo = divmod(step, recipe.echoes + 1)
        number = newest - echo * _ECHO_DELAY
        made = self._waiting.pop(number) if number in self._waiting else self._make(number)
        if echo < recipe.echoes:
            self._waiting[number] = made
        return recipe.finish(self._rng(2**32 + step), self._sources, self._rendered, made)

    def _make(self, number: int) -> Any:
        # The first echoes are of batches before the first, whose numbers are negative.
        recipe, process_group, rng = self._recipe, self._process_group, self._rng(number % 2**32)
        parts = [recipe.render(rng, self._sources, self._rendered)] if self._rendered else []
        if isinstance(recipe, DatasetRecipe) and recipe.data and self._stored:
            first = (number * process_group.size + process_group.rank) * self._from_dataset
            rows = self._stored.take(first, self._from_dataset, recipe.seed, process_group.device)
            parts.append(recipe.augment(rng, self._sources, rows, recipe.data.augmentation))
        return reduce(add, parts)

    def _rng(self, number: int) -> Dice:
        entropy = [self._recipe.seed, number, self._process_group.rank]
        return Dice(
            int(np.random.SeedSequence(entropy).generate_state(1)[0]), self._process_group.device
        )
