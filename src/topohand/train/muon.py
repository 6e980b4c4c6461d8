"""Muon (Jordan et al., 2024): momentum whose matrix updates are made orthogonal.

`torch.optim.Muon` takes no convolution kernels and always works in bfloat16, which most CPUs
emulate slowly. This one flattens kernels and handles matrices of one shape as a batch.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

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
    def __init__(self, groups: Iterable[Any], lr: float, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            self._update(group)

    def _update(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            by_shape[weight.shape].append(weight)
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        for shape, weights in by_shape.items():
            gradients = [x.grad for x in weights]
            momenta = [self.state[x]["momentum"] for x in weights]
            # On a GPU, each of these takes one kernel for the whole list.
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM)).flatten(2)
            updates = orthogonalise(ahead).to(ahead.dtype).reshape(-1, *shape).unbind()
            # This scale gives updates the size of AdamW's, so the two can share a learning rate.
            rate = group["lr"] * 0.2 * max(ahead.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates, alpha=rate)
