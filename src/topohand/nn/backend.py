"""The networks as the runtime calls them: one picture in, named arrays out.

Export traces this form and the CUDA backend runs it, so the two answer alike.
"""

import msgspec
import numpy as np
import onnx
import torch
from torch import Tensor

from topohand.nn.detector import Detector, DetectorConfig, Votes
from topohand.nn.devices import uses_cuda
from topohand.nn.handgcnformer import Estimate, HandGCNFormer, HandGCNFormerConfig
from topohand.runtime.networks import DETECTOR, Backend, Network


def named_outputs(output: Votes | Estimate) -> dict[str, Tensor]:
    """What the runtime reads of a network's output for a batch of one."""
    if isinstance(output, Votes):
        named = {
            "logit": output.logit,
            "offset": output.offset,
            "heading": output.heading,
        }
    else:
        named = {"joints": output.poses[-1]}
        if confidence := output.confidence:
            named["presence_logit"] = confidence.presence_logit
            named["right_logit"] = confidence.right_logit
            named["error"] = confidence.error
    return {name: values[0] for name, values in named.items()}


def rebuild(network: Network) -> Detector | HandGCNFormer:
    """The torch network that a weights file was exported from."""
    config = network.card["model"]
    module = (
        Detector(msgspec.convert(config, DetectorConfig))
        if network.card["role"] == DETECTOR
        else HandGCNFormer(msgspec.convert(config, HandGCNFormerConfig))
    )
    stored = {tensor.name: tensor for tensor in onnx.load(network.path).graph.initializer}
    for name, weight in module.state_dict().items():
        if weight.is_floating_point():
            weight.copy_(torch.tensor(onnx.numpy_helper.to_array(stored[name])))
    return module.eval()


def on_torch(network: Network, device: str) -> Backend:
    module = rebuild(network).to(device)

    @torch.inference_mode()
    def run(depth: np.ndarray) -> dict[str, np.ndarray]:
        outputs = named_outputs(module(torch.from_numpy(depth).to(device)[None]))
        return {name: values.cpu().numpy() for name, values in outputs.items()}

    return run


def on_cuda(network: Network) -> Backend:
    uses_cuda("cuda")
    return on_torch(network, "cuda")
