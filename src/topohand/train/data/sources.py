"""What a run makes its samples from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from topohand.datasets.registry import Dataset
from topohand.hand_model import HandModel
from topohand.io.object_meshes import ObjectMesh
from topohand.runtime.card import COLOR_DETECTOR
from topohand.runtime.networks import shipped
from topohand.synth.content.objects import ObjectLibrary
from topohand.synth.content.recorded_poses import read_poses
from topohand.synth.photos.hard_negatives import HardNegative, find_hard_negatives
from topohand.synth.photos.library import PhotoLibrary
from topohand.synth.render.shading import Shader
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix


@dataclass(frozen=True)
class TrainingAssets:
    """The user's own files. A run's folder does not hold them, so resuming needs them again."""

    hand_model: HandModel | None = None
    photos: Path | None = None
    meshes: Sequence[ObjectMesh] = ()
    known: bool = False
    """Hands hold nothing but `meshes`, at their true size."""
    dataset: Dataset | None = None
    centres: str = "truth"
    cache: Path = Path("runs/cache")
    poses: Path | None = None


class DataSources:
    def __init__(self, mix: SceneMix, device: torch.device, assets: TrainingAssets) -> None:
        object_library = ObjectLibrary(device, assets.meshes, assets.known, mix.household)
        poses = read_poses(assets.poses) if assets.poses else None
        self.scenes = SceneSampler(mix, device, assets.hand_model, object_library, poses)
        self.photos = PhotoLibrary(assets.photos) if assets.photos else None

    @cached_property
    def shader(self) -> Shader:
        return Shader(self.scenes.model, self.photos)

    @cached_property
    def hard_negatives(self) -> list[HardNegative]:
        """For the shipped detector."""
        return find_hard_negatives(self.photos, shipped(COLOR_DETECTOR)) if self.photos else []
