"""The recipes and losses of the colour networks. They mix renders with model-labelled photos."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topohand.errors import InputError
from topohand.geometry import length
from topohand.geometry.skeleton import THUMB_TIP, SkeletonName
from topohand.hand_model import HandModel
from topohand.images.projector_dots import without_projector_dots
from topohand.nn.color_detector import ColorDetector, ColorDetectorConfig, ColorVotes
from topohand.nn.graphformer import Estimate
from topohand.nn.handgcnformer_mesh import (
    HandGCNFormerMesh,
    HandGCNFormerMeshConfig,
    HandLength,
    MeshEstimate,
)
from topohand.nn.landmark_trunk import LANDMARK_TRUNK
from topohand.nn.registry import rebuild
from topohand.runtime.card import COLOR_DETECTOR, COLOR_ESTIMATOR
from topohand.runtime.estimator import WRONG_SIDE_SHARE
from topohand.runtime.networks import shipped
from topohand.synth import color_samples
from topohand.synth.color_samples import ColorCrops, Patches, composite
from topohand.synth.content.hands import Articulation
from topohand.synth.dice import Dice
from topohand.synth.photos import samples as photo_samples
from topohand.synth.photos.library import PhotoLibrary
from topohand.train.data.augmentation import Augmentation, AugmentedCrops, Stored, as_stored
from topohand.train.data.crop_cache import CropSpec
from topohand.train.data.sources import DataSources
from topohand.train.recipes.base import DatasetRecipe, Recipe, check_has_our_joints
from topohand.train.recipes.losses import (
    Terms,
    confidence_loss,
    cross_entropy,
    mean_where,
    vote_loss,
    voter_pixels,
)

_RENDERED_NEGATIVES, _PHOTOGRAPHED_NEGATIVES = 0.03, 0.05
_PHOTOS_TO_A_HARD_NEGATIVE = 7
_CROP_HARSHNESS, _PATCH_HARSHNESS = 0.65, 0.55
"""The detector sees images shrunk, which hides most of their faults."""
_DEPTH_WEIGHT = 0.7
"""On an error in depth, against one across the image."""
_PINCH_REACH = 0.025
"""Metres between two tips, past which their gap soon stops counting."""
_VOTING_RADIUS, _SPARED_RADIUS = 0.2, 0.42
"""In hand lengths from a hand's centre: cells that must vote for it, and cells that may."""
_TRUST_IN_PHOTOS = 0.4
"""The weight of "no hand here" in a photo, whose labels may have missed one."""


@dataclass(frozen=True, kw_only=True)
class ColorRecipe(Recipe):
    photo_share: float = 0.0
    """The share of each batch that is cut from --photos."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.photo_share < 1:
            raise InputError("the photo share must be at least 0 and below 1")

    def _photo_count(self, count: int) -> int:
        return int(self.photo_share * count)

    def _library(self, sources: DataSources) -> PhotoLibrary:
        if sources.photos is None:
            raise InputError("this preset learns from photos too; add --photos, or --photo-share 0")
        return sources.photos


@dataclass(frozen=True)
class MeshBatch:
    crops: ColorCrops
    truth: Articulation
    """Of all but the photos, which come last, with the palm's rotation in the crop's frame."""
    hand_layer: HandModel

    def __add__(self, more: "MeshBatch") -> "MeshBatch":
        return MeshBatch(self.crops + more.crops, self.truth + more.truth, self.hand_layer)


@dataclass(frozen=True, kw_only=True)
class MeshRecipe(ColorRecipe, DatasetRecipe):
    role, architecture = COLOR_ESTIMATOR, "handgcnformer-mesh"

    model: HandGCNFormerMeshConfig = HandGCNFormerMeshConfig()
    faults_on_data: bool = True
    """Add a camera's faults and black edges to a dataset's frames too, not only to renders."""
    mesh_weight: float = 1.0
    """On the paper's four losses, beside those of the vote."""
    vertex_stride: int = 1
    """Only one vertex in this many is skinned for the loss."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.photo_share and not self.model.vote:
            raise InputError("photos have joints but no mesh, so a photo share needs vote")

    def network(self, pretrained: bool = False) -> HandGCNFormerMesh:
        network = HandGCNFormerMesh(self.model, pretrained and self.imagenet_start)
        if pretrained and self.imagenet_start and self.model.backbone == LANDMARK_TRUNK:
            source: Any = rebuild(shipped(COLOR_ESTIMATOR))
            network.backbone.load_state_dict(source.backbone.state_dict())
        return network

    def render(self, rng: Dice, sources: DataSources, count: int) -> MeshBatch:
        scenes = sources.scenes.sample(rng, count - self._photo_count(count))
        crops, crop = color_samples.render_color_crops(
            rng, scenes, sources.shader, self.model.crop, *self._confusions(_RENDERED_NEGATIVES)
        )
        model, truth = sources.scenes.model, scenes.articulation
        kept = model.thinned(self.vertex_stride)
        palm = crop.crop_from_camera @ truth.palm
        truth = replace(truth, palm=palm, vertices=truth.vertices[:, kept])
        return MeshBatch(crops, truth, model.with_vertices(kept))

    def finish(
        self, rng: Dice, sources: DataSources, count: int, rendered: MeshBatch
    ) -> tuple[Tensor, MeshBatch]:
        crops = rendered.crops
        from_data = slice(count - self._photo_count(count), len(crops))
        if count := self._photo_count(count):
            confusions = self._confusions(_PHOTOGRAPHED_NEGATIVES)
            library, rule = self._library(sources), self.model.crop
            if (
                self.model.confidence
                and sources.hard_negatives
                and (hard_negatives := count // _PHOTOS_TO_A_HARD_NEGATIVE)
            ):
                crops += photo_samples.cut_hard_negatives(
                    rng, sources.hard_negatives, hard_negatives, rule
                )
                count -= hard_negatives
            crops += photo_samples.cut_color_crops(rng, library, count, rule, *confusions)
        images = composite(rng, crops.layers, sources.shader, _CROP_HARSHNESS)
        if not self.faults_on_data:
            images[from_data] = as_stored(crops.layers[from_data])
        cleaned = [without_projector_dots(image) for image in images.cpu().numpy()]
        images = torch.from_numpy(np.stack(cleaned)).to(images.device)
        shows = color_samples.in_frame(images, crops.joints[..., :2]).float().mean(1) > 0.45
        return images, replace(rendered, crops=replace(crops, has_hand=crops.has_hand & shows))

    def for_data(self, skeleton: SkeletonName, has_photos: bool) -> "MeshRecipe":
        check_has_our_joints(skeleton)
        return replace(self, photo_share=self.photo_share * has_photos)

    def crop_spec(self) -> CropSpec:
        return CropSpec(self.model.crop, color=True)

    def augment(
        self, rng: Dice, sources: DataSources, rows: Stored, ranges: Augmentation
    ) -> MeshBatch:
        wrong_side = rng.chance(self._confusions(0)[1], len(rows["is_left"]))
        crops = AugmentedCrops(rng, rows, self.crop_spec(), ranges, rows["is_left"] ^ wrong_side)
        hand_layer = sources.scenes.model.with_vertices(
            sources.scenes.model.thinned(self.vertex_stride)
        )
        return MeshBatch(crops.color_crops(), crops.articulation(hand_layer), hand_layer)

    def _confusions(self, negatives: float) -> tuple[float, float]:
        return (negatives, WRONG_SIDE_SHARE) if self.model.confidence else (0.0, 0.0)

    def loss(self, network: HandGCNFormerMesh, output: MeshEstimate, batch: MeshBatch) -> Terms:
        crops, rows = batch.crops, len(batch.truth.palm)
        counted = (crops.has_hand & crops.is_right_in_crop)[:rows]
        terms = mesh_loss(output, batch.truth, batch.hand_layer, counted)
        terms["vertices"] = terms["vertices"] * self.vertex_stride**0.5
        terms = {name: self.mesh_weight * term for name, term in terms.items()}
        if placed := output.placed:
            half_cube = self.model.crop.cube / 2
            terms |= keypoint_loss(placed, crops, half_cube)
            terms |= vote_loss(placed.vote_logits, network.cells, crops.joints, crops.has_hand)
            if placed.confidence:
                errors = half_cube * torch.linalg.norm(placed.poses[-1] - crops.joints, dim=-1)
                terms |= confidence_loss(placed.confidence, errors, crops)
                # Only faint marks tell a palm from a back, so the side is slow to learn.
                terms["side"] = 2 * terms["side"]
        if output.length:
            terms |= length_loss(output.length, crops)
        return terms


@dataclass(frozen=True, kw_only=True)
class ColorDetectorRecipe(ColorRecipe):
    role, architecture = COLOR_DETECTOR, "color-detector"

    model: ColorDetectorConfig = ColorDetectorConfig()
    patch: int = 128
    """Pixels along each side of the part of an image that one sample shows."""

    def network(self, pretrained: bool = False) -> ColorDetector:
        return ColorDetector(self.model, pretrained and self.imagenet_start)

    def render(self, rng: Dice, sources: DataSources, count: int) -> Patches:
        scenes = sources.scenes.sample(rng, count - self._photo_count(count))
        return color_samples.render_patches(
            rng, scenes, sources.shader, self.patch, self.model.lengths
        )

    def finish(
        self, rng: Dice, sources: DataSources, count: int, rendered: Patches
    ) -> tuple[Tensor, Patches]:
        patches = rendered
        if count := self._photo_count(count):
            library, lengths = self._library(sources), self.model.lengths
            patches = patches + photo_samples.cut_patches(rng, library, count, self.patch, lengths)
        images = composite(rng, patches.layers, sources.shader, _PATCH_HARSHNESS)
        shows = color_samples.in_frame(images, patches.centres * (2 / self.patch) - 1)
        return _as_mosaics(images), replace(patches, is_sure=patches.is_sure & shows)

    def loss(self, network: ColorDetector, output: ColorVotes, batch: Patches) -> Terms:
        cells = self.patch // network.stride
        votes = ColorVotes(*(_as_patches(getattr(output, x.name), cells) for x in fields(output)))
        return color_detector_loss(votes, batch, self.model.lengths)


def _as_mosaics(patches: Tensor) -> Tensor:
    """Join patches two by two. Alone, their coarsest cells would see little but padding."""
    columns = math.gcd(len(patches), 2)
    rows = math.gcd(len(patches) // columns, 2)
    grid = patches.unflatten(0, (-1, rows, columns)).transpose(2, 3)
    return grid.flatten(3, 4).flatten(1, 2)


def _as_patches(mosaics: Tensor, size: int) -> Tensor:
    return mosaics.unflatten(2, (-1, size)).unflatten(1, (-1, size)).transpose(2, 3).flatten(0, 2)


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


def keypoint_loss(estimate: Estimate, batch: ColorCrops, half_cube: float) -> Terms:
    """Centimetres. Depth counts apart, or its larger errors would drown the others."""
    misses = torch.cat([estimate.first_pose[None], estimate.poses]) - batch.joints
    weight = _DEPTH_WEIGHT * batch.depth_trust
    across, along = length(misses[..., :2]).mean(2), weight * misses[..., 2].abs().mean(2)
    # Whether a pinch is closed, and with which finger, matters more than its share of the joints.
    gaps, gap_misses = (x[:, 8::4] - x[:, THUMB_TIP, None] for x in (batch.joints, misses[-1]))
    scales = torch.stack([torch.ones_like(weight)] * 2 + [batch.depth_trust.sqrt()], dim=1)
    nearness = (-length(gaps) * half_cube / _PINCH_REACH).exp()
    terms = {
        "pinch": 0.6 * (nearness * length(gap_misses * scales[:, None])).sum(1),
        "across": across[-1],
        "along": along[-1],
        "earlier_poses": 0.7 * (across + along)[:-1].mean(0),
    }
    return {name: 100 * half_cube * mean_where(batch.has_hand, x) for name, x in terms.items()}


def length_loss(estimate: HandLength, batch: ColorCrops) -> Terms:
    """The likelihood of a Laplace distribution, over the logarithm of the length."""
    counted = batch.has_hand & (batch.length > 0)
    miss = (estimate.hand_length / batch.length.clamp(min=0.01)).log().abs()
    nll = miss.detach() / estimate.length_error + (30 * estimate.length_error).log()
    return {"length": mean_where(counted, 8 * miss + 0.1 * nll)}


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
