"""What a run makes its samples from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from topohand.datasets.registry import Dataset
from topohand.hand_model import HandModel
from topohand.io.object_meshes import ObjectMesh
from topohand.runtime.networks import COLOR_DETECTOR, shipped
from topohand.synth.content.objects import Shelf
from topohand.synth.photos.hard_negatives import Lure, find_lures
from topohand.synth.photos.library import PhotoLibrary
from topohand.synth.render.shading import Painter
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix


@dataclass(frozen=True)
class Supplies:
    """The user's own files. A run's folder does not hold them, so resuming needs them again."""

    hand_model: HandModel | None = None
    photos: Path | None = None
    meshes: Sequence[ObjectMesh] = ()
    known: bool = False
    """Hands hold nothing but `meshes`, at their true size."""
    dataset: Dataset | None = None
    centres: str = "truth"
    cache: Path = Path("runs/cache")


class Studio:
    def __init__(self, mix: SceneMix, device: torch.device, supplies: Supplies) -> None:
        shelf = Shelf(device, supplies.meshes, supplies.known)
        self.scenes = SceneSampler(mix, device, supplies.hand_model, shelf)
        self.photos = PhotoLibrary(supplies.photos) if supplies.photos else None

    @cached_property
    def painter(self) -> Painter:
        return Painter(self.scenes.model, self.photos)

    @cached_property
    def lures(self) -> list[Lure]:
        """For the shipped detector."""
        return find_lures(self.photos, shipped(COLOR_DETECTOR)) if self.photos else []
