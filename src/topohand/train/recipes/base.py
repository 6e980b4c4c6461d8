"""A recipe is all that decides a training run: network, data, loss, optimiser and budget."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import tyro
from torch import Tensor, nn

from topohand.errors import InputError
from topohand.geometry.skeleton import SkeletonName
from topohand.nn.depth_detector import Detector, DetectorConfig
from topohand.nn.handgcnformer import HandGCNFormer, HandGCNFormerConfig
from topohand.runtime.card import DEPTH_DETECTOR, DEPTH_ESTIMATOR
from topohand.runtime.estimator import WRONG_SIDE_SHARE
from topohand.synth.dice import Dice
from topohand.synth.samples import Crops, DepthFrames, render_crops, render_frames
from topohand.synth.stage import SceneMix
from topohand.train.data.augmentation import Augmentation, AugmentedCrops, Stored
from topohand.train.data.crop_cache import CropSpec
from topohand.train.data.sources import DataSources
from topohand.train.optimisation import Optimisation
from topohand.train.recipes import losses

_NEGATIVE_SHARE = 0.11


@dataclass(frozen=True)
class DatasetConfig:
    """How a run learns from a benchmark, or from the user's own labels."""

    name: str
    centres: str
    render_share: float
    augmentation: Augmentation

    def __post_init__(self) -> None:
        if not 0 <= self.render_share < 1:
            raise InputError("the render share must be at least 0 and below 1")


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    role: ClassVar[str]
    """The part that the trained network plays in the runtime."""

    steps: int
    """The budget, unless `minutes` is given."""
    minutes: float | None = None
    """A budget in training time; the schedule stretches to fit it."""
    batch_size: int
    """Over all processes."""
    echoes: int = 0
    """Times that each batch comes back later. On a CPU, rendering is 40% of a fresh step."""
    seed: int = 0
    optimisation: Optimisation = Optimisation()
    scenes: SceneMix = SceneMix()
    data: tyro.conf.Suppress[DatasetConfig | None] = None

    def __post_init__(self) -> None:
        if self.steps < 1 or self.batch_size < 2 or not (self.minutes is None or self.minutes > 0):
            raise InputError("the budget must be above zero and the batch size at least 2")
        if self.echoes < 0 or self.seed < 0:
            raise InputError("the seed and the number of echoes cannot be negative")

    def progress(self, step: int, seconds: float) -> float:
        """The share of the budget that is spent."""
        return step / self.steps if self.minutes is None else seconds / (60 * self.minutes)

    @abstractmethod
    def network(self, pretrained: bool = False) -> nn.Module: ...

    @abstractmethod
    def render(self, rng: Dice, sources: DataSources, count: int) -> Any:
        """The costly part of a batch of `count`, which echoes use again."""

    def finish(
        self, rng: Dice, sources: DataSources, count: int, rendered: Any
    ) -> tuple[Tensor, Any]:
        """The images for the network, and what the loss needs."""
        return rendered.depth, rendered

    @abstractmethod
    def loss(self, network: Any, output: Any, batch: Any) -> losses.Terms: ...

    def staged(self, terms: losses.Terms, progress: float) -> losses.Terms:
        """The terms as they count once this share of the budget is spent."""
        return terms


class DatasetRecipe(Recipe):
    """A recipe that can learn from a dataset as well as from renders."""

    @abstractmethod
    def for_data(self, skeleton: SkeletonName, has_photos: bool) -> Recipe:
        """This recipe, fit for a dataset of these joints."""

    @abstractmethod
    def crop_spec(self) -> CropSpec:
        """What is to be stored of each frame."""

    @abstractmethod
    def recut(self, rng: Dice, sources: DataSources, rows: Stored, ranges: Augmentation) -> Any:
        """Like `render`, from stored crops."""


@dataclass(frozen=True, kw_only=True)
class EstimatorRecipe(DatasetRecipe):
    role = DEPTH_ESTIMATOR

    model: HandGCNFormerConfig = HandGCNFormerConfig()
    pose_loss: Literal["paper", "distance"] = "paper"
    imagenet_start: bool = True
    """Download a timm backbone's ImageNet weights to start from."""

    def network(self, pretrained: bool = False) -> HandGCNFormer:
        return HandGCNFormer(self.model, pretrained=pretrained and self.imagenet_start)

    def for_data(self, skeleton: SkeletonName, has_photos: bool) -> "EstimatorRecipe":
        return replace(self, model=replace(self.model, skeleton=skeleton))

    def crop_spec(self) -> CropSpec:
        return CropSpec(self.model.crop, color=False)

    def recut(self, rng: Dice, sources: DataSources, rows: Stored, ranges: Augmentation) -> Crops:
        wrong_side = rng.chance(WRONG_SIDE_SHARE * self.model.confidence, len(rows["is_left"]))
        return AugmentedCrops(
            rng, rows, self.crop_spec(), ranges, rows["is_left"] ^ wrong_side
        ).depth_crops()

    def render(self, rng: Dice, sources: DataSources, count: int) -> Crops:
        scenes = sources.scenes.sample(rng, count)
        if self.model.confidence:
            return render_crops(rng, scenes, self.model.crop, _NEGATIVE_SHARE, WRONG_SIDE_SHARE)
        return render_crops(rng, scenes, self.model.crop)

    def loss(self, network: HandGCNFormer, output: Any, batch: Crops) -> losses.Terms:
        pose_loss = (
            losses.paper_pose_loss if self.pose_loss == "paper" else losses.distance_pose_loss
        )
        terms = pose_loss(output, batch)
        if self.model.vote:
            joints = batch.crop.encode(batch.joints)
            terms |= losses.vote_loss(output.vote_logits, network.cells, joints, batch.has_hand)
        if self.model.confidence:
            errors = losses.joint_errors(output.poses[-1], batch)
            terms |= losses.confidence_loss(output.confidence, errors, batch)
        return terms


@dataclass(frozen=True, kw_only=True)
class DetectorRecipe(Recipe):
    role = DEPTH_DETECTOR

    model: DetectorConfig = DetectorConfig()
    patch: tuple[int, int] = (96, 112)
    """Height and width of the part of a frame that one sample shows."""

    def network(self, pretrained: bool = False) -> Detector:
        return Detector(self.model)

    def render(self, rng: Dice, sources: DataSources, count: int) -> DepthFrames:
        scenes = sources.scenes.sample(rng, count)
        return render_frames(rng, scenes, self.model.focal, *self.patch, panned=True)

    def loss(self, network: Detector, output: Any, batch: DepthFrames) -> losses.Terms:
        return losses.detector_loss(output, batch)


def check_has_our_joints(skeleton: SkeletonName) -> None:
    if skeleton != "hand":
        raise InputError(
            f"{skeleton} has only depth, and joints of its own; train a depth preset on it"
        )
