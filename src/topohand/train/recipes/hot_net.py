"""The recipe for HOT-Net, with its losses. As in the paper, they are in pixels and millimetres."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from topohand.geometry import length, unit
from topohand.geometry.skeleton import BONE_ENDS, BONE_STARTS, SkeletonName
from topohand.hand_model import HandModel
from topohand.nn.hot_net import HandObjectEstimate, HOTNet, HOTNetConfig
from topohand.runtime.card import OBJECT_ESTIMATOR
from topohand.synth.color_samples import composite
from topohand.synth.dice import Dice
from topohand.synth.object_samples import HandsAndObjects, render_hands_and_objects
from topohand.train.data.augmentation import Augmentation, AugmentedCrops, Stored, as_stored
from topohand.train.data.crop_cache import CropSpec
from topohand.train.data.sources import DataSources
from topohand.train.recipes.base import DatasetRecipe, check_has_our_joints
from topohand.train.recipes.losses import Terms, cross_entropy, mean_where, smooth_l1, vote_loss

_EQUATION_9 = ("2d", "pose", "reference", "bones", "mesh")
_FIRST_STAGE = ("2d", "reference")
_VOTE_WEIGHT, _CLASSIFIER_WEIGHT = 5.0, 6.0
_HARSHNESS = 0.7


@dataclass(frozen=True)
class ObjectBatch:
    samples: HandsAndObjects
    hand_layer: HandModel

    def __add__(self, more: "ObjectBatch") -> "ObjectBatch":
        return ObjectBatch(self.samples + more.samples, self.hand_layer)


@dataclass(frozen=True, kw_only=True)
class HOTNetRecipe(DatasetRecipe):
    role, architecture = OBJECT_ESTIMATOR, "hot-net"

    model: HOTNetConfig = HOTNetConfig()
    first_stage: float = 0.5
    """The share of the budget in which only the 2D pose and the reference pose learn."""
    bone_length_loss: bool = True
    """Table 5, like the next."""
    bone_direction_loss: bool = True
    corner_weight: float = 1.0
    """Of a corner against a joint."""
    weights: tuple[float, float, float, float, float] = (0.1, 1.0, 0.1, 0.1, 0.5)
    """Eq. 9: on the 2D pose, the pose, the reference pose, the bones and the mesh."""
    faults_on_data: bool = True
    """Add a camera's faults and black edges to a dataset's frames too, not only to renders."""

    def network(self, pretrained: bool = False) -> HOTNet:
        return HOTNet(self.model, pretrained and self.imagenet_start)

    def render(self, rng: Dice, sources: DataSources, count: int) -> ObjectBatch:
        scenes, model = sources.scenes, self.model
        samples = render_hands_and_objects(
            rng,
            scenes.sample(rng, count),
            scenes.object_library,
            sources.shader,
            model.crop,
            model.whole_frame,
        )
        return ObjectBatch(samples, scenes.model.joints_only())

    def finish(
        self, rng: Dice, sources: DataSources, count: int, rendered: ObjectBatch
    ) -> tuple[Tensor, ObjectBatch]:
        layers, is_piece = rendered.samples.layers, not self.model.whole_frame
        images = composite(rng, layers, sources.shader, _HARSHNESS, is_piece)
        if not self.faults_on_data:
            images[count:] = as_stored(layers[count:])
        return images, rendered

    def for_data(self, skeleton: SkeletonName, has_photos: bool) -> "HOTNetRecipe":
        check_has_our_joints(skeleton)
        return self

    def crop_spec(self) -> CropSpec:
        return CropSpec(self.model.crop, color=True, whole_frame=self.model.whole_frame)

    def augment(
        self, rng: Dice, sources: DataSources, rows: Stored, ranges: Augmentation
    ) -> ObjectBatch:
        crops = AugmentedCrops(
            rng, rows, self.crop_spec(), ranges, torch.zeros_like(rows["is_left"])
        )
        return ObjectBatch(crops.hands_and_objects(), sources.scenes.model.joints_only())

    def staged(self, terms: Terms, progress: float) -> Terms:
        if progress >= self.first_stage:
            return terms
        return {name: term * (name in _FIRST_STAGE) for name, term in terms.items()}

    def loss(self, network: HOTNet, output: HandObjectEstimate, batch: ObjectBatch) -> Terms:
        samples, model = batch.samples, self.model
        truth, counted = self.targets(output, samples)
        pose = (
            network.continuations(output, truth[:, :-1, :3]) if output.pose is None else output.pose
        )
        millimetres, pixels = 500 * model.crop.cube, model.crop.size / 2
        places, truth = truth[..., 3:], truth[..., :3] * millimetres
        mean = partial(mean_where, counted)

        in_2d = ((output.pixels - places) * pixels).square().mean(2)
        # A vote is judged by distance, or corners far outside the crop would drown all else.
        terms = {"2d": mean((in_2d + 1e-6).sqrt() if model.vote else in_2d)}
        terms["pose"] = mean(smooth_l1(pose * millimetres - truth).mean(2))
        if output.reference is not None:
            terms["reference"] = mean(smooth_l1(output.reference * millimetres - truth).mean(2))
        if model.joints:
            joints, true_joints = pose[:, :21] * millimetres, truth[:, :21]
            terms["bones"] = mean_where(samples.has_hand, self._bone_loss(joints, true_joints))
        if model.joints and model.mesh_branch:
            mesh_loss = _mesh_loss(network, output, pose, true_joints, batch.hand_layer)
            terms["mesh"] = mean_where(samples.has_hand & samples.is_right_in_crop, mesh_loss)
        weights = dict(zip(_EQUATION_9, self.weights, strict=True))
        return {name: weights[name] * term for name, term in terms.items()} | self._additions(
            network, output, samples, places, counted
        )

    def targets(
        self, output: HandObjectEstimate, samples: HandsAndObjects
    ) -> tuple[Tensor, Tensor]:
        """The true points, their corners in the right order that is nearest; and their weights."""
        model, rows = self.model, torch.arange(len(samples), device=samples.holds.device)
        points = [samples.joints[:, : model.joints]]
        if model.corners:
            # An autoregressive decoder needs the order before it can give a pose.
            guess, axes = (
                (output.pixels, slice(3, 5)) if output.pose is None else (output.pose, slice(3))
            )
            misses = length(samples.corners[..., axes] - guess.detach()[:, None, -8:]).mean(2)
            points.append(
                samples.corners[rows, misses.masked_fill(~samples.valid, torch.inf).argmin(1)]
            )
        on_corners = self.corner_weight * (samples.has_hand & samples.holds)[:, None]
        weights = [
            samples.has_hand[:, None].expand(-1, model.joints),
            on_corners.expand(-1, model.corners),
        ]
        return torch.cat(points, dim=1), torch.cat(weights, dim=1)

    def _bone_loss(self, joints: Tensor, truth: Tensor) -> Tensor:
        """Eq. 6 and 7."""
        bones, true_bones = (x[:, BONE_ENDS] - x[:, BONE_STARTS] for x in (joints, truth))
        lengths = smooth_l1(length(bones) - length(true_bones))
        directions = smooth_l1(unit(bones) - unit(true_bones)).sum(2)
        return (self.bone_length_loss * lengths + self.bone_direction_loss * directions).mean(1)

    def _additions(
        self,
        network: HOTNet,
        output: HandObjectEstimate,
        samples: HandsAndObjects,
        places: Tensor,
        counted: Tensor,
    ) -> Terms:
        terms = {}
        if output.vote_logits is not None:
            # Each point counts as a sample of its own, since not every hand has corners.
            logits, places = (
                x.flatten(0, 1)[:, None] for x in (output.vote_logits, places.clamp(-1, 1))
            )
            vote = vote_loss(
                logits, network.get_buffer("first_pose.cells"), places, counted.flatten()
            )["vote"]
            terms["vote"] = _VOTE_WEIGHT * vote
        if output.holds_logit is not None:
            holds = cross_entropy(output.holds_logit, samples.holds)
            terms["holds"] = _CLASSIFIER_WEIGHT * mean_where(samples.has_hand, holds)
        if output.identity_logits is not None:
            identity = functional.cross_entropy(
                output.identity_logits, samples.mesh_object, reduction="none"
            )
            terms["identity"] = _CLASSIFIER_WEIGHT * mean_where(samples.holds, identity)
        return terms


def _mesh_loss(
    network: HOTNet, output: HandObjectEstimate, pose: Tensor, truth: Tensor, hand_layer: HandModel
) -> Tensor:
    """Eq. 8."""
    mesh = network.mesh(output, pose)
    joints = 1000 * hand_layer.articulated(mesh.palm, mesh.fingers, mesh.shape).joints
    unusual = mesh.fingers.square().mean(1) + 2 * (
        mesh.shape - hand_layer.average_shape
    ).square().mean(1)
    return smooth_l1(joints - truth + truth[:, :1]).mean((1, 2)) + unusual
