"""The rows of both papers' ablations, trained alike and scored on the same samples."""

import statistics
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from topohand.datasets.registry import Dataset
from topohand.errors import InputError
from topohand.evaluation.metrics import Metrics
from topohand.evaluation.protocol import Labels, run_method, runners_in
from topohand.geometry import length
from topohand.hand_model import HandModel
from topohand.nn.hot_net import HandObjectEstimate
from topohand.synth.dice import Dice
from topohand.train.checkpoints import Checkpoint
from topohand.train.data.sources import DataSources, TrainingAssets
from topohand.train.distributed import ProcessGroup
from topohand.train.export import export_run
from topohand.train.loop import is_finished, train
from topohand.train.plan import Inputs
from topohand.train.recipes.base import Recipe
from topohand.train.recipes.depth import joint_errors
from topohand.train.recipes.hot_net import HOTNetRecipe, ObjectBatch

# For each table's rows, the fields of the model or the recipe that differ from the whole network.
_HANDGCNFORMER: dict[int, dict[str, dict]] = {
    1: {
        "baseline": {"decoder": "detr", "head": "mlp"},
        "graphformer-decoder": {"head": "mlp"},
        "topology-aware-head": {"decoder": "detr"},
    },
    2: {x: {"graph_convolution": x} for x in ("vanilla", "chebyshev-1", "chebyshev-2", "semantic")},
    3: {x: {"order": x} for x in ("SNC", "SCN")},
}
_HOT_NET: dict[int, dict[str, dict]] = {
    3: {x: {"decoder": x} for x in ("graph", "autoregressive")},
    4: {f"{x}-only": {"points": x} for x in ("hand", "object")},
    5: {
        "no-mesh": {"mesh_branch": False},
        "no-bone-length": {"bone_length_loss": False},
        "no-bone-direction": {"bone_direction_loss": False},
        "no-bone-loss": {"bone_length_loss": False, "bone_direction_loss": False},
    },
}
_SEED, _BATCH, _TIMED_RUNS = 2027, 32, 15


def ablate(
    base: Recipe,
    tables: Collection[int],
    inputs: Inputs,
    out: Path,
    process_group: ProcessGroup,
    mixed_precision: bool,
    samples: int,
) -> list[Metrics]:
    """Train each row that `out` lacks. The main process then gets the rows' metrics."""
    runs, dataset = list(inputs.runs(base)), Dataset.parse(inputs.data) if inputs.data else None
    if dataset:
        dataset.check_has_own_test_split()
        labels = Labels.read(dataset)
    for fold, prepared, assets in runs:
        for row, recipe in variants(prepared, tables).items():
            if not is_finished(recipe, run := out / row / fold):
                train(recipe, run, process_group, assets, mixed_precision, inputs.start_from)

    def score(run: Path) -> Metrics:
        if not dataset:
            return measure(Checkpoint.load(run), assets, max(samples, 1))
        hand_model = assets.hand_model or HandModel.open_hand()
        device: Any = process_group.device.type
        runners = runners_in(run, dataset, hand_model, device, export_run)
        centres = None if labels.has_only_wrists else inputs.centres
        metrics = run_method(run.name, runners, centres).metrics(dataset, labels)
        errors = {x: y for x, y in metrics.items() if x.endswith("_mm") and isinstance(y, float)}
        return {"centres": metrics["centres"]} | errors

    rows = variants(base, tables) if process_group.is_main else ()
    return [{"row": row} | score(out / row) for row in rows]


def variants(recipe: Any, tables: Collection[int]) -> dict[str, Recipe]:
    """The whole network, then the other rows of these tables."""
    known = _HOT_NET if isinstance(recipe, HOTNetRecipe) else _HANDGCNFORMER
    rows = {
        name: fields
        for table in sorted(known.keys() & set(tables))
        for name, fields in known[table].items()
    }
    if not rows:
        raise InputError(
            f"this network's paper has its ablations in tables {list(known)}; choose from those"
        )
    return {"whole": recipe} | {
        name: replace(recipe, **fields)
        if hasattr(recipe, next(iter(fields)))
        else replace(recipe, model=replace(recipe.model, **fields))
        for name, fields in rows.items()
    }


@torch.inference_mode()
def measure(checkpoint: Checkpoint, assets: TrainingAssets, samples: int) -> dict[str, float]:
    """Mean errors, millions of parameters, and the time for one crop in torch on the CPU."""
    recipe, rng, errors = checkpoint.recipe, Dice(_SEED), defaultdict(list)
    network, sources = recipe.network().eval(), DataSources(recipe.scenes, rng.device, assets)
    checkpoint.restore_network(network)
    for first in range(0, samples, _BATCH):
        count = min(_BATCH, samples - first)
        images, batch = recipe.finish(rng, sources, count, recipe.render(rng, sources, count))
        output = network(images)
        if isinstance(recipe, HOTNetRecipe):
            found = _from_wrist(recipe, output, batch)
        else:
            found = {"error_mm": 1000 * joint_errors(output.poses[-1], batch)[batch.has_hand]}
        for name, values in found.items():
            errors[name].append(values)
    metrics = {
        name: float(x.mean()) for name, parts in errors.items() if len(x := torch.cat(parts))
    }
    millions = sum(weight.numel() for weight in network.parameters()) / 1e6
    return metrics | {"million_parameters": millions, "latency_ms": _latency(network, images[:1])}


def _from_wrist(
    recipe: HOTNetRecipe, output: HandObjectEstimate, batch: ObjectBatch
) -> dict[str, Tensor]:
    """Without a wrist of its own, an object is judged from the true one."""
    (truth, counted), joints = recipe.targets(output, batch.samples), recipe.model.joints
    assert output.pose is not None
    misses = (output.pose - truth[..., :3]) * (500 * recipe.model.crop.cube)
    misses = length(misses - misses[:, :1] if joints else misses)
    parts = {"hand_mm": slice(joints), "corners_mm": slice(joints, None)}
    return {name: misses[:, points][counted[:, points] > 0] for name, points in parts.items()}


def _latency(network: nn.Module, image: Tensor) -> float:
    seconds = []
    for _ in range(_TIMED_RUNS):
        began = time.perf_counter()
        network(image)
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)
