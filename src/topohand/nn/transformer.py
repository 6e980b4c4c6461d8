"""Attention, and blocks that chain it with graph convolutions and feed-forward layers."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from topohand.arrays import Float
from topohand.errors import InputError

Tokens = Float[Tensor, "batch tokens width"]


class Attention(nn.Module):
    """Multi-head attention (Eq. 1 and 2). As in DETR, positions join queries and keys only."""

    is_causal = False

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        projected = self.query(queries), self.key(keys), self.value(values)
        query, key, value = map(self._by_head, projected)
        attended = functional.scaled_dot_product_attention(
            query, key, value, is_causal=self.is_causal
        )
        return self.out(attended.transpose(1, 2).flatten(2))

    def weights(self, queries: Tensor, keys: Tensor) -> Float[Tensor, "batch heads queries keys"]:
        """The attention weights, for plotting."""
        query, key = self._by_head(self.query(queries)), self._by_head(self.key(keys))
        return (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1)

    def _by_head(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class SelfAttention(Attention):
    """Attends among the block's own tokens."""


class CausalSelfAttention(SelfAttention):
    """Attends to each token and those before it."""

    is_causal = True


class CrossAttention(Attention):
    """Attends to the encoder's tokens."""


class Block(nn.Module):
    """Runs `layers` in turn, each with a residual connection and layer normalisation."""

    def __init__(self, width: int, layers: Sequence[nn.Module], norm_first: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.norm_first = norm_first

    def forward(
        self,
        tokens: Tokens,
        positions: Tensor | int,
        memory_keys: Tensor | None = None,
        memory: Tensor | None = None,
    ) -> Tokens:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            given = norm(tokens) if self.norm_first else tokens
            if isinstance(layer, SelfAttention):
                placed = given + positions
                change = layer(placed, placed, given)
            elif isinstance(layer, CrossAttention):
                change = layer(given + positions, memory_keys, memory)
            else:
                change = layer(given)
            tokens = tokens + change if self.norm_first else norm(tokens + change)
        return tokens


def check_width(width: int, heads: int, decoder_layers: int) -> None:
    if min(width, heads, decoder_layers) < 1:
        raise InputError("the width, heads and decoder layers must each be at least 1")
    if width % heads or width % 4:
        raise InputError(f"the width must be a multiple of 4 and of the {heads} heads")


def perceptron(*widths: int) -> nn.Sequential:
    """Linear layers of these widths with ReLUs between them."""
    layers = nn.Sequential(nn.Linear(widths[0], widths[1]))
    for index in range(1, len(widths) - 1):
        layers.extend([nn.ReLU(), nn.Linear(widths[index], widths[index + 1])])
    return layers


def cell_centres(cells: int, device: torch.device | None = None) -> Float[Tensor, "tokens 2"]:
    """(x, y) of each cell of a square grid over -1..1, row by row."""
    line = (torch.arange(cells, device=device) + 0.5) * (2 / cells) - 1
    return torch.cartesian_prod(line, line).flip(1)


def sine_positions(points: Float[Tensor, "tokens 2"], width: int) -> Float[Tensor, "tokens width"]:
    """DETR's position embedding: sines and cosines of each axis at falling frequencies."""
    frequencies = 10_000 ** -(torch.arange(width // 4) / (width // 4))
    phases = ((points[..., None] + 1) * math.pi * frequencies).flatten(1)
    return torch.cat([phases.sin(), phases.cos()], dim=1)
