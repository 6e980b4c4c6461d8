"""Graph convolutions over joints. Equation numbers are HandGCNFormer's.

Features are (..., joints, width), the transpose of the paper's layout. Each layer is the linear
part alone; the activation is the caller's.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from topohand.arrays import Float

Adjacency = Float[Tensor, "joints joints"]
Features = Float[Tensor, "*batch joints width"]


def normalised(adjacency: Adjacency) -> Adjacency:
    """D^-1/2 A D^-1/2. A node without neighbours keeps its row of zeros."""
    scale = adjacency.sum(1).clamp(min=1).rsqrt()
    return scale[:, None] * adjacency * scale


def _with_self_loops(adjacency: Adjacency) -> Adjacency:
    return adjacency + torch.eye(len(adjacency))


class VanillaGConv(nn.Module):
    """Eq. 3: a joint and its neighbours, averaged by degree, through one matrix."""

    mixing: Tensor

    def __init__(self, width: int, adjacency: Adjacency) -> None:
        super().__init__()
        self.register_buffer("mixing", normalised(_with_self_loops(adjacency)), persistent=False)
        self.linear = nn.Linear(width, width)

    def forward(self, features: Features) -> Features:
        return self.linear(self.mixing @ features)


class NoffGConv(nn.Module):
    """Eq. 4: one matrix for the joint itself, another for the offset its neighbourhood suggests."""

    def __init__(self, width: int, adjacency: Adjacency) -> None:
        super().__init__()
        self.node = nn.Linear(width, width, bias=False)
        self.offset = VanillaGConv(width, adjacency)

    def forward(self, features: Features) -> Features:
        return self.node(features) + self.offset(features)


class SemGConv(nn.Module):
    """Eq. 5: each joint learns how to share its attention among itself and its neighbours."""

    barrier: Tensor

    def __init__(self, width: int, adjacency: Adjacency) -> None:
        super().__init__()
        self.register_buffer("barrier", _with_self_loops(adjacency).log(), persistent=False)
        self.affinity = nn.Parameter(torch.zeros_like(adjacency))
        self.linear = nn.Linear(width, width)

    def mixing(self) -> Tensor:
        return (self.affinity + self.barrier).softmax(1)

    def forward(self, features: Features) -> Features:
        return self.linear(self.mixing() @ features)


class ChebGConv(nn.Module):
    """Defferrard et al., 2016: a matrix for each Chebyshev polynomial of the scaled Laplacian."""

    polynomials: Tensor

    def __init__(self, width: int, adjacency: Adjacency, order: int) -> None:
        super().__init__()
        identity = torch.eye(len(adjacency))
        laplacian = identity - normalised(adjacency)
        terms = [identity, 2 * laplacian / torch.linalg.eigvalsh(laplacian)[-1] - identity]
        while len(terms) <= order:
            terms.append(2 * terms[1] @ terms[-1] - terms[-2])
        self.register_buffer("polynomials", torch.stack(terms), persistent=False)
        self.linear = nn.Linear(len(terms) * width, width)

    def forward(self, features: Features) -> Features:
        return self.linear(torch.cat([term @ features for term in self.polynomials], dim=-1))


class LearnedGConv(nn.Module):
    """HOPE-Net's (Doosti et al., 2020), which HOT-Net uses: the adjacency itself is learned."""

    def __init__(self, inputs: int, outputs: int, nodes: int) -> None:
        super().__init__()
        self.adjacency = nn.Parameter(torch.eye(nodes))
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, features: Features) -> Tensor:
        degree = self.adjacency.abs().sum(1).clamp(min=1e-4).rsqrt()
        return (degree[:, None] * self.adjacency * degree) @ self.linear(features)


class GraphUNet(nn.Module):
    """HOPE-Net's: learned pooling down through these numbers of `nodes`, and back with skips."""

    def __init__(self, inputs: int, width: int, outputs: int, nodes: Sequence[int]) -> None:
        super().__init__()
        self.down = LearnedGConv(inputs, width, nodes[0])
        if len(nodes) > 1:
            self.pool, self.unpool = nn.Linear(nodes[0], nodes[1]), nn.Linear(nodes[1], nodes[0])
            self.inner = GraphUNet(width, width, width, nodes[1:])
        self.up = LearnedGConv(width * min(len(nodes), 2), outputs, nodes[0])

    def forward(self, features: Features) -> Tensor:
        features = self.down(features).relu()
        if hasattr(self, "inner"):
            coarse = self.inner(self.pool(features.mT).mT).relu()
            features = torch.cat([features, self.unpool(coarse.mT).mT], dim=-1)
        return self.up(features)


GraphConvolution = Literal["noff", "vanilla", "chebyshev-1", "chebyshev-2", "semantic"]
GRAPH_CONVOLUTIONS: dict[GraphConvolution, Callable[[int, Tensor], nn.Module]] = {
    "noff": NoffGConv,
    "vanilla": VanillaGConv,
    "chebyshev-1": partial(ChebGConv, order=1),
    "chebyshev-2": partial(ChebGConv, order=2),
    "semantic": SemGConv,
}
