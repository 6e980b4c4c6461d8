"""The rows of HOT-Net's Tables 3 and 4, trained alike and scored on the same rendered crops."""

import statistics
import time
from collections import defaultdict
from dataclasses import replace

import torch
from torch import Tensor

from topohand.geometry import length
from topohand.nn.hot_net import HOTNet
from topohand.synth.dice import Dice
from topohand.train.object_recipes import HOTNetRecipe
from topohand.train.studio import Studio

ROWS: dict[str, dict] = {
    "hot-net": {},
    "graph": {"decoder": "graph"},
    "autoregressive": {"decoder": "autoregressive"},
    "hand-only": {"points": "hand"},
    "object-only": {"points": "object"},
}
_SEED, _BATCH, _TIMED_RUNS = 2027, 32, 15


def variant(recipe: HOTNetRecipe, row: str) -> HOTNetRecipe:
    return replace(recipe, model=replace(recipe.model, **ROWS[row]))


@torch.inference_mode()
def measure(
    recipe: HOTNetRecipe, network: HOTNet, studio: Studio, samples: int
) -> dict[str, float]:
    """Mean errors in millimetres, from the wrist; and milliseconds for one picture in torch."""
    dice, model = Dice(_SEED, next(network.parameters()).device), recipe.model
    errors: dict[str, list[Tensor]] = defaultdict(list)
    network.eval()
    for first in range(0, samples, _BATCH):
        count = min(_BATCH, samples - first)
        pictures, batch = recipe.finish(dice, studio, count, recipe.render(dice, studio, count))
        output = network(pictures)
        truth, counted = recipe.targets(output, batch.samples)
        misses = (output.pose - truth[..., :3]) * (500 * model.crop.cube)
        # Without a wrist of its own, an object is judged from the true one.
        misses = length(misses - misses[:, :1] if model.joints else misses)
        for name, points in (
            ("hand_mm", slice(model.joints)),
            ("corners_mm", slice(model.joints, None)),
        ):
            errors[name].append(misses[:, points][counted[:, points] > 0])
    figures = {
        name: float(x.mean()) for name, parts in errors.items() if len(x := torch.cat(parts))
    }
    return figures | {"latency_ms": _latency(network, pictures[:1])}


def _latency(network: HOTNet, picture: Tensor) -> float:
    seconds = []
    for _ in range(_TIMED_RUNS):
        began = time.perf_counter()
        network(picture).pose.cpu()
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)
