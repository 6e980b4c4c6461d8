"""Muon (Jordan et al., 2024): momentum whose matrix updates are made orthogonal.

`torch.optim.Muon` takes no convolution kernels and always works in bfloat16, which most CPUs
emulate slowly. This one flattens kernels and handles matrices of one shape as a batch.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.93


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of (n, rows, columns) matrices towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    # The momentum of a silent channel fades into denormal numbers, which slow a CPU fivefold.
    x = functional.hardshrink(x, 1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            by_shape[ahead.flatten(1).shape].append((weight, ahead.flatten(1)))
        for shape, members in by_shape.items():
            weights, directions = zip(*members, strict=True)
            # This scale gives updates the size of AdamW's, so the two can share a learning rate.
            rate = group["lr"] * 0.2 * max(shape) ** 0.5
            for weight, update in zip(weights, orthogonalise(torch.stack(directions)), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape_as(weight), alpha=rate)
