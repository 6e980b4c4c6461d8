"""A recipe is all that decides a training run: network, data, loss, optimiser and budget."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import tyro
from torch import Tensor, nn

from topohand.errors import InputError
from topohand.geometry.skeleton import SkeletonName
from topohand.synth.dice import Dice
from topohand.synth.stage import SceneMix
from topohand.train.data.augmentation import Augmentation, Stored
from topohand.train.data.crop_cache import CropSpec
from topohand.train.data.sources import DataSources
from topohand.train.optimisation import Optimisation
from topohand.train.recipes import losses


@dataclass(frozen=True)
class DatasetConfig:
    """How a run learns from a benchmark, or from the user's own labels."""

    name: str
    centres: str
    render_share: float
    augmentation: Augmentation
    fingerprints: tuple[str, ...] = field(default=(), compare=False)
    """Of some of the user's own frames, so that the weights are never scored on them."""

    def __post_init__(self) -> None:
        if not 0 <= self.render_share < 1:
            raise InputError("the render share must be at least 0 and below 1")


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    role: ClassVar[str]
    """The part that the trained network plays in the runtime."""
    architecture: ClassVar[str]
    """Its key in `nn/registry.py`."""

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
    imagenet_start: bool = True
    """Start from a backbone's pretrained weights: timm's, or the shipped MediaPipe trunk."""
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
    def augment(self, rng: Dice, sources: DataSources, rows: Stored, ranges: Augmentation) -> Any:
        """Like `render`, from stored crops."""


def check_has_our_joints(skeleton: SkeletonName) -> None:
    if skeleton != "hand":
        raise InputError(
            f"{skeleton} has only depth, and joints of its own; train a depth preset on it"
        )
