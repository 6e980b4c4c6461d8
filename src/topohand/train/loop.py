"""The training loop, the same for every recipe."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import torch

from topohand.errors import InputError
from topohand.nn.landmark_trunk import LandmarkTrunk
from topohand.nn.registry import rebuild
from topohand.runtime.card import Traits
from topohand.runtime.networks import Network
from topohand.train.checkpoints import FILE_NAME, Checkpoint
from topohand.train.data.batches import Batches
from topohand.train.data.sources import TrainingAssets
from topohand.train.distributed import ProcessGroup
from topohand.train.log import Log
from topohand.train.quantisation import frozen_stages_in_int8
from topohand.train.recipes.base import Recipe

_COMPILING_STEPS = 3
"""These compile the network and capture its graphs, and do not count against --minutes."""
_NAMING = "identity."
_PER_JOINT = re.compile(r"^queries\.|^first_pose\.|\.affinity$")
"""Layers that start afresh for another skeleton, as the one that names objects always does."""


class Trainer:
    """A network, its optimisers, and how far they have come."""

    def __init__(
        self,
        recipe: Recipe,
        process_group: ProcessGroup,
        assets: TrainingAssets,
        mixed_precision: bool,
        pretrained: bool,
    ) -> None:
        self.recipe, self.process_group = recipe, process_group
        self.mixed_precision = mixed_precision
        torch.manual_seed(recipe.seed)
        # Dead channels fade into denormal numbers, which slow a CPU several times.
        torch.set_flush_denormal(True)
        self.network: Any = recipe.network(pretrained).to(process_group.device)
        self.network.to(memory_format=torch.channels_last)
        # Every batch has one shape, so on a GPU the kernels can be fused and replayed.
        self._forward: Callable = self.network
        self._untimed_steps = 0
        if process_group.device.type == "cuda":
            # Dynamo gives up on a class after eight variants, and an ablation has more rows.
            torch.compiler.reset()
            self._untimed_steps = _COMPILING_STEPS
            self._forward = torch.compile(self.network, mode="reduce-overhead")
        self.optimisers = recipe.optimisation.build(self.network)
        self._batches = Batches(recipe, process_group, assets)
        self.step, self.seconds = 0, 0.0
        # The weights may yet be replaced, so the frozen stages are converted at the first step.
        has_trunk = isinstance(self.network.backbone, LandmarkTrunk)
        self._awaits_int8 = has_trunk and process_group.device.type == "cpu"

    @property
    def progress(self) -> float:
        return self.recipe.progress(self.step, self.seconds)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint.capture(
            self.recipe, self.step, self.seconds, self.network, self.optimisers
        )

    def resume(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore_network(self.network)
        checkpoint.restore_optimisers(self.optimisers)
        self.step, self.seconds = checkpoint.step, checkpoint.seconds

    def advance(self) -> dict[str, float]:
        """Learn from one batch. Returns the terms of the loss."""
        recipe, process_group, began = self.recipe, self.process_group, time.perf_counter()
        images, batch = self._batches.at(self.step)
        if self._awaits_int8:
            trunk, self._awaits_int8 = self.network.backbone, False
            trunk.run_frozen = frozen_stages_in_int8(trunk, self.network.config.crop)
        with torch.autocast(
            process_group.device.type, torch.bfloat16, enabled=self.mixed_precision
        ):
            output = self._forward(images)
        terms = recipe.staged(recipe.loss(self.network, output, batch), self.progress)
        values = torch.stack(list(terms.values()))
        self.network.zero_grad()
        values.sum().backward()

        weights = list(self.network.parameters())
        values = values.detach()
        process_group.all_reduce_mean(
            [values, *(weight.grad for weight in weights if weight.grad is not None)]
        )
        optimisation = recipe.optimisation
        largest = optimisation.largest_gradient or torch.inf
        if not torch.nn.utils.clip_grad_norm_(weights, largest).isfinite():
            raise InputError(
                f"the loss stopped being finite at step {self.step}; the last checkpoint is kept. "
                "Lower the learning rate"
            )
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = optimisation.rate(self.step, self.progress, "is_backbone" in group)
            optimiser.step()

        # The process group keeps one clock, so that all its members stop at the same step.
        spent = torch.tensor([time.perf_counter() - began], device=process_group.device)
        process_group.all_reduce_mean([spent])
        self.step, self._untimed_steps = self.step + 1, self._untimed_steps - 1
        self.seconds += float(spent) if self._untimed_steps < 0 else 0.0
        return dict(zip(terms, values.tolist(), strict=True))


def train(
    recipe: Recipe,
    run: Path,
    process_group: ProcessGroup,
    assets: TrainingAssets,
    mixed_precision: bool,
    start_from: Path | None = None,
    checkpoint_seconds: float = 60.0,
) -> None:
    """Train into the folder `run`, carrying on from its checkpoint if it has one."""
    earlier = _unfinished(recipe, run) if (run / FILE_NAME).exists() else None
    trainer = Trainer(
        recipe, process_group, assets, mixed_precision, pretrained=not (earlier or start_from)
    )
    if earlier:
        trainer.resume(earlier)
    elif start_from:
        _start_from(start_from, trainer.network, recipe)

    saved_at = trainer.seconds
    with closing(Log(run, trainer.step, trainer.progress, silent=not process_group.is_main)) as log:
        while trainer.progress < 1:
            terms = trainer.advance()
            log.add(terms, trainer.step, trainer.progress)
            due = trainer.seconds - saved_at >= checkpoint_seconds or trainer.progress >= 1
            if due and process_group.is_main:
                trainer.checkpoint().save(run)
                saved_at = trainer.seconds


def is_finished(recipe: Recipe, run: Path) -> bool:
    checkpoint = Checkpoint.load(run) if (run / FILE_NAME).exists() else None
    return bool(checkpoint and checkpoint.finished and checkpoint.recipe == recipe)


def _start_from(source: Path, network: torch.nn.Module, recipe: Recipe) -> None:
    """Copy the weights of a run's folder or an exported file; for another network, its backbone."""
    if source.is_file():
        exported = Network.load(source)
        weights, kind = rebuild(exported).state_dict(), exported.card.architecture
        source_skeleton = exported.card.traits.skeleton
    else:
        checkpoint = Checkpoint.load(source)
        weights, kind = checkpoint.network_weights(), checkpoint.recipe.architecture
        source_skeleton = _skeleton_of(checkpoint.recipe)
    wanted = {
        name: weight
        for name, weight in network.state_dict().items()
        if name.startswith("backbone.")
        or (kind == recipe.architecture and not name.startswith(_NAMING))
    }
    if source_skeleton != _skeleton_of(recipe):
        wanted = {name: x for name, x in wanted.items() if not _PER_JOINT.search(name)}
    if any(name not in weights or weights[name].shape != x.shape for name, x in wanted.items()):
        raise InputError(f"{source}: holds another network; match its settings")
    network.load_state_dict({name: weights[name] for name in wanted}, strict=False)


def _skeleton_of(recipe: Recipe) -> str:
    return msgspec.convert(asdict(recipe)["model"], Traits).skeleton


def _unfinished(recipe: Recipe, run: Path) -> Checkpoint:
    checkpoint = Checkpoint.load(run)
    if checkpoint.finished:
        raise InputError(f"{run}: this run is finished; export it, or choose another --out")
    if checkpoint.recipe != recipe:
        raise InputError(f"{run}: begun with other settings; repeat them, or choose another --out")
    return checkpoint
