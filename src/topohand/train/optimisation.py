"""Optimisers and learning-rate schedules."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from topohand.train.muon import Muon

HOT_NET_EPOCHS = 2000
"""Its paper gives 1,000 for the second stage, and no number for the first."""
_NARROWEST_MUON_MATRIX = 16
"""Thinner matrices are outputs, whose directions should not all learn at one pace."""


@dataclass(frozen=True)
class Optimisation:
    method: Literal["muon", "adamw"] = "muon"
    """"muon" leaves biases, norms, embeddings and outputs to AdamW."""
    learning_rate: float = 3e-3
    weight_decay: float = 0.03
    schedule: Literal["linear", "paper", "late-drop", "hot-net"] = "linear"
    """"linear" falls to 0 over the last 70%; "paper" falls tenfold at epochs 30 and 37 of 40,
    as HandGCNFormer's does; "late-drop" falls tenfold after 75%; "hot-net" is that paper's, with
    a half of the budget for each of its stages."""
    warm_up_steps: int = 100
    backbone_rate: float = 1.0
    """The backbone's learning rate, as a share of the rest's."""
    largest_gradient: float | None = 5.0
    """The norm to which gradients are clipped."""

    def build(self, network: Any) -> list[torch.optim.Optimizer]:
        rate, decay = self.learning_rate, self.weight_decay
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        apart = set(network.backbone.parameters()) if self.backbone_rate != 1 else set()
        if self.schedule == "hot-net":
            names = "backbone.", "first_pose."
            apart = {x for name, x in network.named_parameters() if name.startswith(names)}

        def groups(members: list[Tensor]) -> list[dict[str, Any]]:
            usual, backbone = ([x for x in members if (x in apart) == y] for y in (False, True))
            tuned: list[dict[str, Any]] = [{"params": backbone, "is_backbone": True}]
            return [{"params": usual}, *tuned * bool(backbone)]

        if self.method == "adamw":
            return [torch.optim.AdamW(groups(weights), rate, weight_decay=decay, fused=True)]
        layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
        matrices = [layer.weight for layer in layers if len(layer.weight) >= _NARROWEST_MUON_MATRIX]
        matrices = [matrix for matrix in matrices if matrix.requires_grad]
        taken = set(matrices)
        others = [weight for weight in weights if weight not in taken]
        adam = torch.optim.AdamW(groups(others), rate, (0.9, 0.98), weight_decay=0, fused=True)
        return [Muon(groups(matrices), rate, decay), adam]

    def rate(self, step: int, progress: float, is_backbone: bool = False) -> float:
        """The learning rate once a share `progress` of the budget is spent."""
        if self.schedule == "linear":
            factor = min(1.0, (1 - progress) / 0.7)
        elif self.schedule == "paper":
            factor = 0.1 ** ((progress >= 30 / 40) + (progress >= 37 / 40))
        elif self.schedule == "hot-net" and progress < 0.5:
            epoch = progress * HOT_NET_EPOCHS
            factor = 0.5 ** (epoch // 200) if is_backbone else 0.9 ** (epoch // 500)
        else:
            factor = 0.1 if progress >= 0.75 else 1.0
        rate = self.learning_rate * factor * min(1.0, (step + 1) / (self.warm_up_steps + 1))
        return rate * self.backbone_rate if is_backbone else rate
