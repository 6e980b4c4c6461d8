"""What each network is trained to minimise. Every function returns named terms to be summed."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from topohand.geometry import length, unit
from topohand.geometry.skeleton import hand_centre, hand_heading
from topohand.nn.depth_detector import Detector, Votes
from topohand.nn.graphformer import Confidence, Estimate
from topohand.synth.color_samples import ColorCrops
from topohand.synth.samples import Crops, DepthFrames

Terms = dict[str, Tensor]

_SMOOTH_L1_KNEE = 0.01
"""Crop units. The paper takes its loss from AWR, which bends here."""
_VOTE_SPREAD = 0.15
"""Crop units: how far from a joint its voters should lie."""


def paper_pose_loss(estimate: Estimate, batch: Crops) -> Terms:
    """Eq. 6 to 8: smooth L1 in 2D and 3D on every decoder layer and on the auxiliary pose."""
    pixels = batch.crop.encode(batch.joints)[..., :2]

    def both(pose: Tensor) -> Tensor:
        in_3d = (batch.crop.decode(pose) - batch.joints) / (batch.crop.rule.cube / 2)
        return mean_where(batch.has_hand, _smooth_l1(pose[..., :2] - pixels) + _smooth_l1(in_3d))

    regression = torch.stack([both(pose) for pose in estimate.poses]).sum()
    return {"regression": regression, "auxiliary": both(estimate.first_pose)}


def distance_pose_loss(estimate: Estimate, batch: Crops) -> Terms:
    """The figure we are scored on, mean joint distance, in centimetres."""
    *earlier, last = (joint_errors(pose, batch) for pose in (estimate.first_pose, *estimate.poses))
    return {
        "last_pose": 100 * mean_where(batch.has_hand, last.mean(1)),
        "earlier_poses": 70 * mean_where(batch.has_hand, torch.stack(earlier).mean((0, 2))),
    }


def vote_loss(logits: Any, cells: Tensor, joints: Tensor, has_hand: Tensor) -> Terms:
    """Asks each of `joints`, in crop units, to listen to the tokens around it."""
    pixels = joints[..., None, :2]
    target = (((pixels - cells) / _VOTE_SPREAD).square().sum(-1) / -2).softmax(-1)
    divergence = functional.kl_div(logits.log_softmax(-1), target, reduction="none").sum(-1)
    return {"vote": 0.4 * mean_where(has_hand, divergence.mean(1))}


def confidence_loss(confidence: Confidence, errors: Tensor, batch: Crops | ColorCrops) -> Terms:
    presence, right = confidence.presence_logit, confidence.right_logit
    # The likelihood of an exponential distribution, which is greatest at the mean error.
    surprise = errors.detach() / confidence.error + (100 * confidence.error).log()
    judged = batch.has_hand | batch.has_no_hand
    return {
        "presence": 0.6 * mean_where(judged, cross_entropy(presence, batch.has_hand)),
        "side": 0.6 * mean_where(batch.has_hand, cross_entropy(right, batch.looks_right)),
        "uncertainty": 0.2 * mean_where(batch.has_hand, surprise.mean(1)),
    }


def joint_errors(pose: Tensor, batch: Crops) -> Tensor:
    """(n, joints) metres."""
    return length(batch.crop.decode(pose) - batch.joints)


def detector_loss(votes: Votes, batch: DepthFrames) -> Terms:
    stride = Detector.stride
    depth, owner = (image[:, ::stride, ::stride] for image in (batch.depth, batch.owner))
    count, pixels = len(depth), voter_pixels(depth, stride)
    rays = (pixels - batch.views.principal[:, None, None]) / batch.views.focal[:, None, None, None]
    points = functional.pad(rays, (0, 1), value=1) * depth[..., None]

    hand = torch.arange(count, device=depth.device)[:, None, None], (owner - 1).clamp(min=0)
    offset = hand_centre(batch.joints)[hand] - points
    # The sensor may have given a hand's pixel the depth of whatever lies behind it.
    on_hand = (owner > 0) & batch.visible[hand] & (length(offset) < 0.14)
    off_hand = (owner == 0) & (depth > 0)
    # A far hand has few voters; weighting them by their area makes every hand count alike.
    weight = on_hand * (depth / 0.65).square().clamp(0.3, 4)
    heading = unit(hand_heading(batch.joints))[hand]
    terms = {
        "on_hand": (2 * weight + off_hand) * cross_entropy(votes.logit, on_hand),
        "centre": 25 * weight * length(votes.offset - offset),
        "heading": 0.7 * weight * length(votes.heading - heading),
    }
    return {name: term.sum() / (25 * count) for name, term in terms.items()}


def voter_pixels(cells: Tensor, stride: int) -> Tensor:
    """(rows, columns, 2): where in the image each of (n, rows, columns) `cells` lies."""
    v, u = (stride * torch.arange(size, device=cells.device) for size in cells.shape[1:])
    return torch.stack(torch.meshgrid(u, v, indexing="xy"), dim=-1)


def _smooth_l1(miss: Tensor) -> Tensor:
    zero = torch.zeros_like(miss)
    return functional.smooth_l1_loss(miss, zero, reduction="none", beta=_SMOOTH_L1_KNEE).mean(
        (1, 2)
    )


def cross_entropy(logit: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logit, truth.float(), reduction="none")


def mean_where(counted: Tensor, values: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
