"""Turns a checkpoint into a weights file."""

from collections.abc import Set
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import torch

from topohand.geometry.skeleton import SKELETONS
from topohand.io.atomic import atomic_write
from topohand.nn.depth_detector import Detector
from topohand.nn.heads import VotingNetwork
from topohand.nn.landmark_trunk import LandmarkTrunk
from topohand.runtime.card import (
    CARD_KEY,
    DEPTH_DETECTOR,
    DEPTH_ESTIMATOR,
    FORMAT_VERSION,
    USUAL_CALIBRATIONS,
    Card,
    DetectorView,
    Training,
)
from topohand.train.checkpoints import FILE_NAME, Checkpoint
from topohand.train.quantisation import calibration_crops, quantised
from topohand.train.tracing import trace


def export(checkpoint: Checkpoint, path: Path, int8: bool = True) -> None:
    """`int8` applies to the MediaPipe trunk. All else is computed in floating point."""
    network: Any = checkpoint.recipe.network().eval()
    checkpoint.restore_network(network)
    recipe = asdict(checkpoint.recipe)
    card = Card(
        format_version=FORMAT_VERSION,
        role=checkpoint.recipe.role,
        architecture=checkpoint.recipe.architecture,
        model=recipe.pop("model"),
        recipe=recipe,
        trained=Training(checkpoint.step, round(checkpoint.seconds)),
    )
    if isinstance(network, VotingNetwork):
        multiple = network.backbone.stride
        focal = network.config.focal if isinstance(network, Detector) else None
        card.view = DetectorView(network.stride, multiple, focal)
        sides = 3 * multiple, 4 * multiple
        free_axes = {axis: multiple * torch.export.Dim(name) for axis, name in enumerate("hw")}
    else:
        card.joints = SKELETONS[card.traits.skeleton].names
        sides, free_axes = (network.config.crop.size,) * 2, None
    card.calibration = USUAL_CALIBRATIONS.get(card.role, card.calibration)
    if getattr(network.config, "length_head", False):
        card.calibration = msgspec.structs.replace(card.calibration, shrinkage=0, size_error_gain=1)
    is_color = checkpoint.recipe.role not in (DEPTH_DETECTOR, DEPTH_ESTIMATOR)
    example = torch.ones(*sides, 3, dtype=torch.uint8) if is_color else torch.ones(sides)
    model = trace(network, example, free_axes)
    if int8 and isinstance(network.backbone, LandmarkTrunk):
        model = quantised(model, calibration_crops(network.config.crop))
    _compact(model.graph, network.state_dict().keys())
    _save(model, card, path)


def export_run(run: Path) -> Path:
    """The run's weights, exported into its folder unless that was done since its checkpoint."""
    checkpoint = Checkpoint.load(run)
    path = run / f"{checkpoint.recipe.role}.onnx"
    if not path.exists() or path.stat().st_mtime_ns <= (run / FILE_NAME).stat().st_mtime_ns:
        export(checkpoint, path)
    return path


def amend_card(path: Path, **fields: Any) -> None:
    model = onnx.load(path)
    (card,) = (
        Card.from_json(entry.value) for entry in model.metadata_props if entry.key == CARD_KEY
    )
    _save(model, msgspec.structs.replace(card, **fields), path)


def _compact(graph: onnx.GraphProto, weights: Set[str]) -> None:
    """Store matrices in 16 bits. Vectors are few, and a variance may be out of that range."""
    halved = {x.name for x in graph.initializer if x.data_type == x.FLOAT and len(x.dims) > 1}
    halved &= weights
    for node in graph.node:
        node.input[:] = [f"{name}:float" if name in halved else name for name in node.input]
    for stored in graph.initializer:
        if (name := stored.name) in halved:
            values = onnx.numpy_helper.to_array(stored).astype(np.float16)
            stored.CopyFrom(onnx.numpy_helper.from_array(values, name))
            cast = onnx.helper.make_node("Cast", [name], [f"{name}:float"], to=stored.FLOAT)
            graph.node.insert(0, cast)
    # The exporter notes each node's source line, which would put local paths in the file.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]


def _save(model: onnx.ModelProto, card: Card, path: Path) -> None:
    onnx.helper.set_model_props(model, {CARD_KEY: card.to_json()})
    with atomic_write(path) as file:
        file.write(model.SerializeToString())
