"""The recipes for the networks that read depth, with their losses."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from topohand.geometry import length, unit
from topohand.geometry.skeleton import SkeletonName, hand_centre, hand_heading
from topohand.nn.depth_detector import Detector, DetectorConfig, Votes
from topohand.nn.graphformer import Estimate
from topohand.nn.handgcnformer import HandGCNFormer, HandGCNFormerConfig
from topohand.runtime.card import DEPTH_DETECTOR, DEPTH_ESTIMATOR
from topohand.runtime.estimator import WRONG_SIDE_SHARE
from topohand.synth.dice import Dice
from topohand.synth.samples import Crops, DepthFrames, render_crops, render_frames
from topohand.train.data.augmentation import Augmentation, AugmentedCrops, Stored
from topohand.train.data.crop_cache import CropSpec
from topohand.train.data.sources import DataSources
from topohand.train.recipes.base import DatasetRecipe, Recipe
from topohand.train.recipes.losses import (
    Terms,
    confidence_loss,
    cross_entropy,
    mean_where,
    smooth_l1,
    vote_loss,
    voter_pixels,
)

_NEGATIVE_SHARE = 0.11
_SMOOTH_L1_KNEE = 0.01
"""Crop units. The paper takes its loss from AWR, which bends here."""


@dataclass(frozen=True, kw_only=True)
class EstimatorRecipe(DatasetRecipe):
    role, architecture = DEPTH_ESTIMATOR, "handgcnformer"

    model: HandGCNFormerConfig = HandGCNFormerConfig()
    pose_loss: Literal["paper", "distance"] = "paper"

    def network(self, pretrained: bool = False) -> HandGCNFormer:
        return HandGCNFormer(self.model, pretrained=pretrained and self.imagenet_start)

    def for_data(self, skeleton: SkeletonName, has_photos: bool) -> "EstimatorRecipe":
        return replace(self, model=replace(self.model, skeleton=skeleton))

    def crop_spec(self) -> CropSpec:
        return CropSpec(self.model.crop, color=False)

    def augment(self, rng: Dice, sources: DataSources, rows: Stored, ranges: Augmentation) -> Crops:
        wrong_side = rng.chance(WRONG_SIDE_SHARE * self.model.confidence, len(rows["is_left"]))
        return AugmentedCrops(
            rng, rows, self.crop_spec(), ranges, rows["is_left"] ^ wrong_side
        ).depth_crops()

    def render(self, rng: Dice, sources: DataSources, count: int) -> Crops:
        scenes = sources.scenes.sample(rng, count)
        if self.model.confidence:
            return render_crops(rng, scenes, self.model.crop, _NEGATIVE_SHARE, WRONG_SIDE_SHARE)
        return render_crops(rng, scenes, self.model.crop)

    def loss(self, network: HandGCNFormer, output: Any, batch: Crops) -> Terms:
        pose_loss = paper_pose_loss if self.pose_loss == "paper" else distance_pose_loss
        terms = pose_loss(output, batch)
        if self.model.vote:
            joints = batch.crop.encode(batch.joints)
            terms |= vote_loss(output.vote_logits, network.cells, joints, batch.has_hand)
        if self.model.confidence:
            errors = joint_errors(output.poses[-1], batch)
            terms |= confidence_loss(output.confidence, errors, batch)
        return terms


@dataclass(frozen=True, kw_only=True)
class DetectorRecipe(Recipe):
    role, architecture = DEPTH_DETECTOR, "depth-detector"

    model: DetectorConfig = DetectorConfig()
    patch: tuple[int, int] = (96, 112)
    """Height and width of the part of a frame that one sample shows."""

    def network(self, pretrained: bool = False) -> Detector:
        return Detector(self.model)

    def render(self, rng: Dice, sources: DataSources, count: int) -> DepthFrames:
        scenes = sources.scenes.sample(rng, count)
        return render_frames(rng, scenes, self.model.focal, *self.patch, panned=True)

    def loss(self, network: Detector, output: Any, batch: DepthFrames) -> Terms:
        return detector_loss(output, batch)


def paper_pose_loss(estimate: Estimate, batch: Crops) -> Terms:
    """Eq. 6 to 8: smooth L1 in 2D and 3D on every decoder layer and on the auxiliary pose."""
    pixels = batch.crop.encode(batch.joints)[..., :2]

    def both(pose: Tensor) -> Tensor:
        in_3d = (batch.crop.decode(pose) - batch.joints) / (batch.crop.rule.cube / 2)
        in_2d, in_3d = (smooth_l1(x, _SMOOTH_L1_KNEE) for x in (pose[..., :2] - pixels, in_3d))
        return mean_where(batch.has_hand, in_2d.mean((1, 2)) + in_3d.mean((1, 2)))

    regression = torch.stack([both(pose) for pose in estimate.poses]).sum()
    return {"regression": regression, "auxiliary": both(estimate.first_pose)}


def distance_pose_loss(estimate: Estimate, batch: Crops) -> Terms:
    """The mean joint distance (MPJPE), in centimetres."""
    *earlier, last = (joint_errors(pose, batch) for pose in (estimate.first_pose, *estimate.poses))
    return {
        "last_pose": 100 * mean_where(batch.has_hand, last.mean(1)),
        "earlier_poses": 70 * mean_where(batch.has_hand, torch.stack(earlier).mean((0, 2))),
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
