"""The networks as the runtime calls them: images in, named arrays out.

Export traces this form and the GPU backend runs it, so the two answer alike.
"""

from collections.abc import Callable
from typing import Any

import msgspec
import onnx
import torch
from torch import Tensor, nn

from topohand.nn.color_detector import ColorDetector, ColorDetectorConfig, ColorVotes
from topohand.nn.depth_detector import Detector, DetectorConfig, Votes
from topohand.nn.graphformer import Estimate
from topohand.nn.handgcnformer import HandGCNFormer, HandGCNFormerConfig
from topohand.nn.handgcnformer_mesh import HandGCNFormerMesh, HandGCNFormerMeshConfig, MeshEstimate
from topohand.nn.hot_net import HandObjectEstimate, HOTNet, HOTNetConfig
from topohand.runtime.networks import Network

_ARCHITECTURES: dict[str, tuple[Callable[..., nn.Module], type]] = {
    "depth-detector": (Detector, DetectorConfig),
    "handgcnformer": (HandGCNFormer, HandGCNFormerConfig),
    "color-detector": (ColorDetector, ColorDetectorConfig),
    "handgcnformer-mesh": (HandGCNFormerMesh, HandGCNFormerMeshConfig),
    "hot-net": (HOTNet, HOTNetConfig),
}
_FOR_TRAINING = ("pixels", "context", "memory", "vote_logits", "reference")


def named_outputs(
    output: Votes | ColorVotes | Estimate | MeshEstimate | HandObjectEstimate,
) -> dict[str, Tensor]:
    """What the runtime reads of a network's output, each with a row for every image."""
    if isinstance(output, Estimate):
        return {"joints": output.poses[-1]} | _tensors(output.confidence)
    if isinstance(output, MeshEstimate) and output.placed:
        return _tensors(output) | named_outputs(output.placed) | _tensors(output.length)
    if isinstance(output, HandObjectEstimate):
        named = _tensors(output) | _tensors(output.mesh)
        return {name: values for name, values in named.items() if name not in _FOR_TRAINING}
    return _tensors(output)


def _tensors(record: Any) -> dict[str, Tensor]:
    members = vars(record) if record else {}
    return {name: member for name, member in members.items() if isinstance(member, Tensor)}


def rebuild(network: Network) -> nn.Module:
    """The torch network that a weights file was exported from."""
    build, config_type = _ARCHITECTURES[network.card.architecture]
    module = build(msgspec.convert(network.card.model, config_type))
    initializers = onnx.load(network.path).graph.initializer
    stored = {x.name: torch.tensor(onnx.numpy_helper.to_array(x)) for x in initializers}
    for name, weight in module.state_dict().items():
        if f"{name}_quantized" in stored and name not in stored:
            weight.copy_(stored[f"{name}_quantized"] * stored[f"{name}_scale"].view(-1, 1, 1, 1))
        elif weight.is_floating_point():
            weight.copy_(stored[name])
    return module.eval()
