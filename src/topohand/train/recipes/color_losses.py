"""What the colour networks are trained to minimise. Every function returns terms to be summed."""

import torch
from torch import Tensor

from topohand.geometry import length
from topohand.hand_model import HandModel
from topohand.nn.color_detector import ColorDetector, ColorVotes
from topohand.nn.graphformer import Estimate
from topohand.nn.handgcnformer_mesh import HandLength, MeshEstimate
from topohand.synth.color_samples import ColorCrops, Patches
from topohand.synth.content.hands import Articulation
from topohand.train.recipes.losses import Terms, cross_entropy, mean_where, voter_pixels

_DEPTH_WEIGHT = 0.7
"""On an error in depth, against one across the image."""
_VOTING_RADIUS, _SPARED_RADIUS = 0.2, 0.42
"""In hand lengths from a hand's centre: cells that must vote for it, and cells that may."""
_TRUST_IN_PHOTOS = 0.4
"""The weight of "no hand here" in a photo, whose labels may have missed one."""


def mesh_loss(
    estimate: MeshEstimate, truth: Articulation, hand_layer: HandModel, counted: Tensor
) -> Terms:
    """Eq. 9 to 13: the L2 distances of pose, shape, vertices and joints, over `truth`'s rows."""
    palm, fingers, shape = (
        x[: len(counted)] for x in (estimate.palm, estimate.fingers, estimate.shape)
    )
    posed = hand_layer.articulated(palm, fingers, shape)
    misses = {
        "pose": torch.cat([(palm - truth.palm).flatten(1), fingers - truth.fingers], dim=1),
        "shape": shape - truth.shape,
        "vertices": posed.vertices - truth.vertices @ truth.palm.mT,
        "joints": posed.joints - truth.joints @ truth.palm.mT,
    }
    return {
        name: mean_where(counted & (truth.has_mesh | (name == "joints")), length(miss.flatten(1)))
        for name, miss in misses.items()
    }


def placement_loss(estimate: Estimate, batch: ColorCrops, half_cube: float) -> Terms:
    """Centimetres. Depth counts apart, or its larger errors would drown the others."""
    misses = torch.cat([estimate.first_pose[None], estimate.poses]) - batch.joints
    weight = _DEPTH_WEIGHT * batch.depth_trust
    across, along = length(misses[..., :2]).mean(2), weight * misses[..., 2].abs().mean(2)
    terms = {
        "across": across[-1],
        "along": along[-1],
        "earlier_poses": 0.7 * (across + along)[:-1].mean(0),
    }
    return {name: 100 * half_cube * mean_where(batch.has_hand, x) for name, x in terms.items()}


def length_loss(estimate: HandLength, batch: ColorCrops) -> Terms:
    """The likelihood of a Laplace distribution, over the logarithm of the length."""
    counted = batch.has_hand & (batch.length > 0)
    miss = (estimate.hand_length / batch.length.clamp(min=0.01)).log().abs()
    surprise = miss.detach() / estimate.length_error + (30 * estimate.length_error).log()
    return {"length": mean_where(counted, 8 * miss + 0.1 * surprise)}


def color_detector_loss(votes: ColorVotes, batch: Patches, lengths: tuple[float, float]) -> Terms:
    stride, count = ColorDetector.stride, len(batch.centres)
    offsets = batch.centres[:, None, None] - voter_pixels(votes.logit, stride)[:, :, None]
    # However small a hand is, the cell nearest to it votes.
    reach = batch.lengths.clamp(min=0.75 * stride / _VOTING_RADIUS) * (batch.lengths > 0)
    remoteness, nearest = (length(offsets) / reach[:, None, None]).min(-1)
    hand = torch.arange(count, device=nearest.device)[:, None, None], nearest
    size = batch.lengths[hand].clamp(min=1)
    in_range = (size > 0.85 * lengths[0]) & (size < 1.2 * lengths[1])
    on_hand = (remoteness < _VOTING_RADIUS) & batch.is_sure[hand] & in_range
    spared = torch.where(batch.is_sure[hand] & in_range, _SPARED_RADIUS - 0.1, _SPARED_RADIUS + 0.1)
    photographed = (1 - batch.layers.behind[:, 0, ::stride, ::stride]) * ~batch.is_rendered[
        :, None, None
    ]
    off_hand = (remoteness > spared) * (1 - (1 - _TRUST_IN_PHOTOS) * photographed)
    # Every hand counts alike, however many cells it covers.
    weight = on_hand * (stride / (_VOTING_RADIUS * reach[hand].clamp(min=1))) ** 2 / torch.pi
    offset = batch.centres[hand] - voter_pixels(votes.logit, stride)
    terms = {
        "on_hand": (1.5 * weight + 0.25 * off_hand) * cross_entropy(votes.logit, on_hand),
        "centre": 5 * weight * length(votes.offset - offset) / size,
        "length": 2 * weight * (votes.length / size).log().abs(),
        "heading": weight * length(votes.heading - batch.headings[hand]),
    }
    return {name: term.sum() / count for name, term in terms.items()}
