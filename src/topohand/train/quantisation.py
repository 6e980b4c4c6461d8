"""The MediaPipe trunk in int8, by ONNX Runtime's static quantisation: for export, and for training.

Weights keep to 7 bits. A CPU without VNNI adds pairs of products in 16 bits, and 8-bit weights
would overflow them.
"""

import logging
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from topohand.images.crop import CropRule
from topohand.nn.landmark_trunk import LandmarkTrunk, brightened
from topohand.synth.color_samples import composite, render_color_crops
from topohand.synth.dice import Dice
from topohand.synth.render.shading import Shader
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix
from topohand.train.tracing import trace

_CALIBRATION_CROPS = 64


class _Feeds(quantization.CalibrationDataReader):
    def __init__(self, images: Tensor) -> None:
        self._feeds: Iterator = ({"picture": image} for image in images.numpy())

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantised(model: onnx.ModelProto, images: Tensor) -> onnx.ModelProto:
    """`model` with the trunk's convolutions and sums in int8, ranged on `images`."""
    in_trunk, nodes = set[str](), []
    for node in model.graph.node:
        is_layer = node.op_type == "Conv" and "stages." in node.input[1]
        if is_layer or (node.op_type in ("Clip", "Add") and node.input[0] in in_trunk):
            in_trunk.update(node.output)
            nodes.append(node.name)
    biases = [x for x in model.graph.initializer if "stages." in x.name and len(x.dims) == 1]
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    # Dead channels have no range, and ONNX Runtime divides by it before it checks.
    with TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            target,
            _Feeds(images),
            quantization.QuantFormat.QOperator,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=nodes,
        )
        model = onnx.load(target)
    logging.disable(logging.NOTSET)
    # Torch rebuilds the network from these.
    model.graph.initializer.extend(biases)
    return model


@cache
def calibration_crops(rule: CropRule) -> Tensor:
    rng, sampler = Dice(0), SceneSampler(SceneMix(rooms=False, empty=0.0, grasps=0.2))
    scenes, shader = sampler.sample(rng, _CALIBRATION_CROPS), Shader(sampler.model)
    crops, _ = render_color_crops(rng, scenes, shader, rule, 0.0, 0.2)
    return composite(rng, crops.layers, shader, harshness=0.3)


class _FrozenStages(nn.Module):
    def __init__(self, trunk: LandmarkTrunk) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        maps = self.trunk.frozen_maps(image.permute(0, 3, 1, 2))
        return {f"map{index}": x.permute(0, 2, 3, 1) for index, x in enumerate(maps)}


def frozen_stages_in_int8(trunk: LandmarkTrunk, rule: CropRule) -> Callable[[Tensor], list[Tensor]]:
    """`trunk.frozen_maps` as it will ship, which on a CPU is also several times as fast."""
    images = brightened(calibration_crops(rule)).permute(0, 2, 3, 1)
    model = quantised(trace(_FrozenStages(trunk), images[0]), images)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(batch: Tensor) -> list[Tensor]:
        rows = [session.run(None, {"picture": x}) for x in batch.permute(0, 2, 3, 1).numpy()]
        return [torch.from_numpy(np.stack(x)).permute(0, 3, 1, 2) for x in zip(*rows, strict=True)]

    return run
