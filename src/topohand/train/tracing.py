"""From a torch network to an ONNX graph for one image, whose weights keep their torch names."""

import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

from topohand.nn.registry import named_outputs


class _Stateless(nn.Module):
    """A network that takes its weights as inputs, so that no optimiser folds or renames them."""

    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, image: Tensor, weights: list[Tensor]) -> dict[str, Tensor]:
        named = dict(zip(self.names, weights, strict=True))
        output = torch.func.functional_call(self.network, named, image[None])
        outputs = output if isinstance(output, dict) else named_outputs(output)
        return {name: rows[0] for name, rows in outputs.items()}


def trace(network: nn.Module, example: Tensor, free_axes: dict | None = None) -> onnx.ModelProto:
    was_training = network.training
    weights = {name: x for name, x in network.state_dict().items() if x.is_floating_point()}
    stateless = _Stateless(network, list(weights)).eval()
    inputs = [x.clone() for x in weights.values()]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            stateless,
            (example, inputs),
            input_names=["picture", *weights],
            output_names=list(stateless(example, inputs)),
            dynamic_shapes=free_axes and (free_axes, [None] * len(inputs)),
            opset_version=20,
            verbose=False,
        )
    network.train(was_training)
    assert program is not None
    model = program.model_proto
    graph = model.graph
    del graph.input[1:]
    graph.initializer.extend(onnx.numpy_helper.from_array(x.numpy(), k) for k, x in weights.items())
    return model
