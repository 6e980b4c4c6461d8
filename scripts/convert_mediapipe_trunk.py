"""Convert the trunk of MediaPipe's landmark network, into a run for `topohand train --start-from`.

The run is an untrained `mesh-compact` with that backbone. Needs the `tflite` package.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import tflite
import torch
import tyro
from torch import Tensor, nn

from topohand.nn.landmark_trunk import brightened
from topohand.train.checkpoints import Checkpoint
from topohand.train.presets import PRESETS
from topohand.train.quantisation import calibration_crops

Layer = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class ConvertTrunk:
    """Convert MediaPipe's landmark trunk."""

    model: Path
    """modules/hand_landmark/hand_landmark_full.tflite, from the wheel of MediaPipe 0.10.14."""
    out: Path = Path("runs/trunk")


def convolutions(path: Path) -> Iterator[Layer]:
    """Each one's kernel, in torch's order of axes, and its bias."""
    model = tflite.Model.GetRootAs(path.read_bytes())
    graph, constants = model.Subgraphs(0), {}
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        kind = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if kind == "DEQUANTIZE":
            stored = graph.Tensors(operator.Inputs(0))
            values = model.Buffers(stored.Buffer()).DataAsNumpy().view(np.float16)
            constants[operator.Outputs(0)] = (
                torch.tensor(values).float().view(*stored.ShapeAsNumpy())
            )
        elif kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            kernel, bias = constants[operator.Inputs(1)], constants[operator.Inputs(2)]
            yield kernel.permute((0, 3, 1, 2) if kind == "CONV_2D" else (3, 0, 1, 2)), bias


def pruned(layers: list[Layer], widths: list[int]) -> list[Layer]:
    """Narrow each depthwise layer to its width, by dropping channels whose weights are all zero."""
    for index, (kernel, bias) in enumerate(layers):
        if len(kernel) > widths[index] and kernel.shape[1] == 1:
            before, before_bias = layers[index - 1]
            order = before.abs().amax((1, 2, 3)).argsort(descending=True)
            kept, dead = order[: widths[index]].sort().values, order[widths[index] :]
            assert before[dead].abs().max() < 1e-4
            layers[index - 1 : index + 1] = (
                (before[kept], before_bias[kept]),
                (kernel[kept], bias[kept]),
            )
            for after, after_bias in layers[index + 1 : index + 2]:
                constant = after[:, dead, 0, 0] @ bias[dead].clamp(0, 6)
                layers[index + 1] = after[:, kept], after_bias + constant
    return layers


def equalise(trunk: nn.Module, layers: list[nn.Conv2d], images: Tensor) -> None:
    """Amplify faint channels before each depthwise layer, which would otherwise amplify their
    rounding (Nagel et al., 2019). They stay short of ReLU6's limit, so nothing else changes."""
    peaks: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, _: object, maps: Tensor) -> None:
        peaks[layer] = maps.amax((0, 2, 3))

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(note))
        trunk(images)
    for before, layer in pairwise(layers):
        if layer.groups > 1:
            gain = (4 / peaks[before].clamp(min=0.3)).clamp(min=1)
            before.weight *= gain[:, None, None, None]
            before.bias *= gain
            layer.weight /= gain[:, None, None, None]


def round_weights(trunk: nn.Module, layers: list[nn.Conv2d], images: Tensor) -> None:
    """To the 7 bits that export keeps, with each bias making up for the mean error."""

    def round_layer(layer: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        exact = layer.forward(*inputs).mean((0, 2, 3))
        step = layer.weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-4) / 64
        layer.weight.copy_((layer.weight / step).round() * step)
        layer.bias += exact - layer.forward(*inputs).mean((0, 2, 3))

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(round_layer))
        trunk(images)


def main(options: ConvertTrunk) -> None:
    _, recipe = PRESETS["mesh-compact"]
    torch.manual_seed(recipe.seed)
    network = recipe.network().requires_grad_(False).eval()
    layers = [x for x in network.backbone.modules() if isinstance(x, nn.Conv2d)]
    stored = pruned(list(convolutions(options.model)), [x.out_channels for x in layers])
    for layer, (kernel, bias) in zip(layers, stored, strict=True):
        layer.weight.zero_()[: len(kernel), : kernel.shape[1]] = kernel
        layer.bias.zero_()[: len(bias)] = bias
    images = brightened(calibration_crops(recipe.model.crop))
    equalise(network.backbone, layers, images)
    round_weights(network.backbone, layers, images)
    Checkpoint.capture(recipe, 0, 0.0, network, []).save(options.out)


if __name__ == "__main__":
    main(tyro.cli(ConvertTrunk))
