"""The losses that several networks share. A loss is a set of named terms to be summed."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from topohand.nn.graphformer import Confidence
from topohand.synth.color_samples import ColorCrops
from topohand.synth.samples import Crops

Terms = dict[str, Tensor]

_VOTE_SPREAD = 0.15
"""Crop units: how far from a joint its voters should lie."""


def vote_loss(logits: Any, cells: Tensor, joints: Tensor, has_hand: Tensor) -> Terms:
    """Pulls the vote for each of `joints`, in crop units, towards the tokens around it."""
    pixels = joints[..., None, :2]
    target = (((pixels - cells) / _VOTE_SPREAD).square().sum(-1) / -2).softmax(-1)
    divergence = functional.kl_div(logits.log_softmax(-1), target, reduction="none").sum(-1)
    return {"vote": 0.4 * mean_where(has_hand, divergence.mean(1))}


def confidence_loss(confidence: Confidence, errors: Tensor, batch: Crops | ColorCrops) -> Terms:
    presence, right = confidence.presence_logit, confidence.right_logit
    # The likelihood of an exponential distribution, which is greatest at the mean error.
    nll = errors.detach() / confidence.error + (100 * confidence.error).log()
    judged = batch.has_hand | batch.has_no_hand
    return {
        "presence": 0.6 * mean_where(judged, cross_entropy(presence, batch.has_hand)),
        "side": 0.6 * mean_where(batch.has_hand, cross_entropy(right, batch.is_right_in_crop)),
        "uncertainty": 0.2 * mean_where(batch.has_hand, nll.mean(1)),
    }


def voter_pixels(cells: Tensor, stride: int) -> Tensor:
    """(rows, columns, 2): where in the image each of (n, rows, columns) `cells` lies."""
    v, u = (stride * torch.arange(size, device=cells.device) for size in cells.shape[1:])
    return torch.stack(torch.meshgrid(u, v, indexing="xy"), dim=-1)


def smooth_l1(miss: Tensor, knee: float = 1.0) -> Tensor:
    return functional.smooth_l1_loss(miss, torch.zeros_like(miss), reduction="none", beta=knee)


def cross_entropy(logit: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logit, truth.float(), reduction="none")


def mean_where(counted: Tensor, values: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
