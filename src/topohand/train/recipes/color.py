"""Recipes for the networks that read colour. They mix renders with model-labelled photos."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topohand.errors import InputError
from topohand.geometry.skeleton import SkeletonName
from topohand.hand_model import HandModel
from topohand.images.projector_dots import without_projector_dots
from topohand.nn.color_detector import ColorDetector, ColorDetectorConfig, ColorVotes
from topohand.nn.handgcnformer_mesh import HandGCNFormerMesh, HandGCNFormerMeshConfig, MeshEstimate
from topohand.nn.landmark_trunk import LANDMARK_TRUNK
from topohand.nn.registry import rebuild
from topohand.runtime.card import COLOR_DETECTOR, COLOR_ESTIMATOR
from topohand.runtime.estimator import WRONG_SIDE_SHARE
from topohand.runtime.networks import shipped
from topohand.synth import color_samples
from topohand.synth.color_samples import ColorCrops, Patches, composite
from topohand.synth.content.hands import Articulation
from topohand.synth.dice import Dice
from topohand.synth.photos.library import PhotoLibrary
from topohand.train.data.augmentation import Augmentation, AugmentedCrops, Stored
from topohand.train.data.crop_cache import CropSpec
from topohand.train.data.sources import DataSources
from topohand.train.recipes import color_losses, losses
from topohand.train.recipes.base import DatasetRecipe, Recipe, check_has_our_joints

_RENDERED_NEGATIVES, _PHOTOGRAPHED_NEGATIVES = 0.03, 0.05
_PHOTOS_TO_A_HARD_NEGATIVE = 7
_CROP_HARSHNESS, _PATCH_HARSHNESS = 0.65, 0.55
"""The detector sees images shrunk, which hides most of their faults."""


@dataclass(frozen=True, kw_only=True)
class ColorRecipe(Recipe):
    photo_share: float = 0.0
    """The share of each batch that is cut from --photos."""
    imagenet_start: bool = True
    """Start from the backbone's pretrained weights: timm's, or the shipped MediaPipe trunk."""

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
    role = COLOR_ESTIMATOR

    model: HandGCNFormerMeshConfig = HandGCNFormerMeshConfig()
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
        if count := self._photo_count(count):
            confusions = self._confusions(_PHOTOGRAPHED_NEGATIVES)
            library, rule = self._library(sources), self.model.crop
            if (
                self.model.confidence
                and sources.hard_negatives
                and (hard_negatives := count // _PHOTOS_TO_A_HARD_NEGATIVE)
            ):
                crops += color_samples.cut_hard_negatives(
                    rng, sources.hard_negatives, hard_negatives, rule
                )
                count -= hard_negatives
            crops += color_samples.cut_color_crops(rng, library, count, rule, *confusions)
        images = composite(rng, crops.layers, sources.shader, _CROP_HARSHNESS)
        cleaned = [without_projector_dots(image) for image in images.cpu().numpy()]
        images = torch.from_numpy(np.stack(cleaned)).to(images.device)
        shows = color_samples.in_frame(images, crops.joints[..., :2]).float().mean(1) > 0.45
        return images, replace(rendered, crops=replace(crops, has_hand=crops.has_hand & shows))

    def for_data(self, skeleton: SkeletonName, has_photos: bool) -> "MeshRecipe":
        check_has_our_joints(skeleton)
        return replace(self, photo_share=self.photo_share * has_photos)

    def crop_spec(self) -> CropSpec:
        return CropSpec(self.model.crop, color=True)

    def recut(
        self, rng: Dice, sources: DataSources, rows: Stored, ranges: Augmentation
    ) -> MeshBatch:
        wrong_side = rng.chance(self._confusions(0)[1], len(rows["is_left"]))
        recut = AugmentedCrops(rng, rows, self.crop_spec(), ranges, rows["is_left"] ^ wrong_side)
        hand_layer = sources.scenes.model.with_vertices(
            sources.scenes.model.thinned(self.vertex_stride)
        )
        return MeshBatch(recut.color_crops(), recut.articulation(hand_layer), hand_layer)

    def _confusions(self, negatives: float) -> tuple[float, float]:
        return (negatives, WRONG_SIDE_SHARE) if self.model.confidence else (0.0, 0.0)

    def loss(
        self, network: HandGCNFormerMesh, output: MeshEstimate, batch: MeshBatch
    ) -> losses.Terms:
        crops, rows = batch.crops, len(batch.truth.palm)
        counted = (crops.has_hand & crops.looks_right)[:rows]
        terms = color_losses.mesh_loss(output, batch.truth, batch.hand_layer, counted)
        terms["vertices"] = terms["vertices"] * self.vertex_stride**0.5
        terms = {name: self.mesh_weight * term for name, term in terms.items()}
        if placed := output.placed:
            half_cube = self.model.crop.cube / 2
            terms |= color_losses.placement_loss(placed, crops, half_cube)
            terms |= losses.vote_loss(
                placed.vote_logits, network.cells, crops.joints, crops.has_hand
            )
            if placed.confidence:
                errors = half_cube * torch.linalg.norm(placed.poses[-1] - crops.joints, dim=-1)
                terms |= losses.confidence_loss(placed.confidence, errors, crops)
                # Only faint marks tell a palm from a back, so the side is slow to learn.
                terms["side"] = 2 * terms["side"]
        if output.length:
            terms |= color_losses.length_loss(output.length, crops)
        return terms


@dataclass(frozen=True, kw_only=True)
class ColorDetectorRecipe(ColorRecipe):
    role = COLOR_DETECTOR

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
            patches = patches + color_samples.cut_patches(rng, library, count, self.patch, lengths)
        images = composite(rng, patches.layers, sources.shader, _PATCH_HARSHNESS)
        shows = color_samples.in_frame(images, patches.centres * (2 / self.patch) - 1)
        return _as_mosaics(images), replace(patches, is_sure=patches.is_sure & shows)

    def loss(self, network: ColorDetector, output: ColorVotes, batch: Patches) -> losses.Terms:
        cells = self.patch // network.stride
        votes = ColorVotes(*(_as_patches(getattr(output, x.name), cells) for x in fields(output)))
        return color_losses.color_detector_loss(votes, batch, self.model.lengths)


def _as_mosaics(patches: Tensor) -> Tensor:
    """Join patches two by two. Alone, their coarsest cells would see little but padding."""
    columns = math.gcd(len(patches), 2)
    rows = math.gcd(len(patches) // columns, 2)
    grid = patches.unflatten(0, (-1, rows, columns)).transpose(2, 3)
    return grid.flatten(3, 4).flatten(1, 2)


def _as_patches(mosaics: Tensor, size: int) -> Tensor:
    return mosaics.unflatten(2, (-1, size)).unflatten(1, (-1, size)).transpose(2, 3).flatten(0, 2)
