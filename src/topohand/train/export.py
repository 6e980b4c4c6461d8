"""Turns a checkpoint into a weights file."""

import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from topohand.geometry.skeleton import SKELETONS
from topohand.io.atomic import atomic_write
from topohand.nn.depth_detector import Detector, VotingNetwork
from topohand.nn.registry import named_outputs
from topohand.runtime.networks import (
    CARD_KEY,
    DEPTH_DETECTOR,
    DEPTH_ESTIMATOR,
    FORMAT_VERSION,
    skeleton_of,
)
from topohand.train.checkpoints import FILE_NAME, Checkpoint


def export(checkpoint: Checkpoint, path: Path) -> None:
    network: Any = checkpoint.recipe.network().eval()
    checkpoint.restore_network(network)
    recipe = asdict(checkpoint.recipe)
    card = {
        "format_version": FORMAT_VERSION,
        "role": checkpoint.recipe.role,
        "model": recipe.pop("model"),
        "recipe": recipe,
        "trained": {"steps": checkpoint.step, "seconds": round(checkpoint.seconds)},
    }
    if isinstance(network, VotingNetwork):
        multiple = network.backbone.stride
        card["view"] = {"stride": network.stride, "multiple": multiple}
        if isinstance(network, Detector):
            card["view"]["focal"] = network.config.focal
        sides = 3 * multiple, 4 * multiple
        free_axes = {axis: multiple * torch.export.Dim(name) for axis, name in enumerate("hw")}
    else:
        card["joints"] = SKELETONS[skeleton_of(card)].names
        sides, free_axes = (network.config.crop.size,) * 2, None
    is_color = checkpoint.recipe.role not in (DEPTH_DETECTOR, DEPTH_ESTIMATOR)
    example = torch.ones(*sides, 3, dtype=torch.uint8) if is_color else torch.ones(sides)
    _save(_trace(network, example, free_axes), card, path)


def export_run(run: Path) -> Path:
    """The run's weights, exported into its folder unless that was done since its checkpoint."""
    checkpoint = Checkpoint.load(run)
    path = run / f"{checkpoint.recipe.role}.onnx"
    if not path.exists() or path.stat().st_mtime_ns <= (run / FILE_NAME).stat().st_mtime_ns:
        export(checkpoint, path)
    return path


def record_scores(path: Path, scores: dict[str, Any]) -> None:
    model = onnx.load(path)
    (card,) = (json.loads(entry.value) for entry in model.metadata_props if entry.key == CARD_KEY)
    _save(model, card | {"scores": scores}, path)


class _Stateless(nn.Module):
    """A network that takes its weights as inputs, so that no optimiser folds or renames them."""

    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, image: Tensor, weights: list[Tensor]) -> dict[str, Tensor]:
        named = dict(zip(self.names, weights, strict=True))
        outputs = named_outputs(torch.func.functional_call(self.network, named, image[None]))
        return {name: rows[0] for name, rows in outputs.items()}


def _trace(network: nn.Module, example: Tensor, free_axes: dict | None) -> onnx.ModelProto:
    weights = {name: x for name, x in network.state_dict().items() if x.is_floating_point()}
    stateless, inputs = (
        _Stateless(network, list(weights)).eval(),
        [x.clone() for x in weights.values()],
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            stateless,
            (example, inputs),
            input_names=["picture", *(f"{name}:float" for name in weights)],
            output_names=list(stateless(example, inputs)),
            dynamic_shapes=free_axes and (free_axes, [None] * len(inputs)),
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    del graph.input[1:]
    for name, weight in weights.items():
        graph.initializer.append(onnx.numpy_helper.from_array(_compact(weight.numpy()), name))
        cast = onnx.helper.make_node("Cast", [name], [f"{name}:float"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)
    # The exporter notes each node's source line, which would put local paths in the file.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    return model


def _compact(weight: np.ndarray) -> np.ndarray:
    """16 bits, except for vectors: they are few, and a variance may be out of that range."""
    return weight.astype(np.float16) if weight.ndim > 1 else weight


def _save(model: onnx.ModelProto, card: dict[str, Any], path: Path) -> None:
    onnx.helper.set_model_props(model, {CARD_KEY: json.dumps(card)})
    with atomic_write(path) as file:
        file.write(model.SerializeToString())
