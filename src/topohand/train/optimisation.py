"""Optimisers and learning-rate schedules."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from topohand.train.muon import Muon

_NARROWEST_MUON_MATRIX = 16
"""Thinner matrices are outputs, whose directions should not all learn at one pace."""


@dataclass(frozen=True)
class Optimisation:
    method: Literal["muon", "adamw"] = "muon"
    """"muon" leaves biases, norms, embeddings and outputs to AdamW."""
    learning_rate: float = 3e-3
    weight_decay: float = 0.03
    schedule: Literal["linear", "paper", "late-drop"] = "linear"
    """"linear" falls to 0 over the last 70%; "paper" falls tenfold at epochs 30 and 37 of 40,
    as HandGCNFormer's does; "late-drop" falls tenfold halfway through HOT-Net's second stage."""
    warm_up_steps: int = 100
    backbone_rate: float = 1.0
    """The backbone's learning rate, as a share of the rest's. It needs "muon"."""

    def build(self, network: Any) -> list[torch.optim.Optimizer]:
        rate, decay = self.learning_rate, self.weight_decay
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        if self.method == "adamw":
            return [torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)]
        layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
        matrices = [layer.weight for layer in layers if len(layer.weight) >= _NARROWEST_MUON_MATRIX]
        matrices = [matrix for matrix in matrices if matrix.requires_grad]
        taken = set(matrices)
        others = [weight for weight in weights if weight not in taken]
        slow = set(network.backbone.parameters()) if self.backbone_rate != 1 else set()

        def groups(members: list[Tensor]) -> list[dict[str, Any]]:
            usual, tuned = [x for x in members if x not in slow], [x for x in members if x in slow]
            return [{"params": usual}] + [{"params": tuned, "share": self.backbone_rate}] * bool(
                tuned
            )

        adam = torch.optim.AdamW(groups(others), rate, (0.9, 0.98), weight_decay=0, fused=True)
        return [Muon(groups(matrices), rate, decay), adam]

    def rate(self, step: int, progress: float) -> float:
        """The learning rate once a share `progress` of the budget is spent."""
        if self.schedule == "paper":
            factor = 0.1 ** ((progress >= 30 / 40) + (progress >= 37 / 40))
        elif self.schedule == "late-drop":
            factor = 0.1 if progress >= 0.75 else 1.0
        else:
            factor = min(1.0, (1 - progress) / 0.7)
        return self.learning_rate * factor * min(1.0, (step + 1) / (self.warm_up_steps + 1))
