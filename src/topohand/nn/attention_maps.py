"""The three maps of HandGCNFormer's Figure 5."""

import numpy as np
import torch
from torch import Tensor, nn

from topohand.nn.graph import SemGConv, VanillaGConv
from topohand.nn.registry import rebuild
from topohand.nn.transformer import SelfAttention
from topohand.runtime.networks import Network


@torch.inference_mode()
def joint_maps(network: Network, crops: np.ndarray) -> dict[str, np.ndarray]:
    """From the decoder's last layer, averaged over its heads and `crops`; and from the head's."""
    module = rebuild(network)
    decoder, head = module.get_submodule("decoder"), module.get_submodule("head")
    maps: dict[str, Tensor] = {}

    def keep(attention: SelfAttention, given: tuple[Tensor, ...]) -> None:
        maps["Self-attention"] = attention.weights(*given[:2]).mean((0, 1))

    _last(decoder, SelfAttention)[0].register_forward_pre_hook(keep)
    module(torch.from_numpy(crops))
    for convolution in _last(decoder, VanillaGConv):
        maps["Normalised adjacency"] = convolution.mixing
    for convolution in _last(head, SemGConv):
        maps["Learned weights of the head"] = convolution.mixing()
    return {title: matrix.numpy() for title, matrix in maps.items()}


def _last(module: nn.Module, kind: type) -> list:
    """Empty if an ablation left that kind out."""
    return [layer for layer in module.modules() if isinstance(layer, kind)][-1:]
