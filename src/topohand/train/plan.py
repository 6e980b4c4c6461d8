"""The options of `train` and `ablate` that name the user's own files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import tyro

from topohand.datasets.registry import Dataset
from topohand.errors import InputError
from topohand.io.mano import read_mano
from topohand.io.object_meshes import read_objects
from topohand.synth.content.mesh_sdf import describe
from topohand.train.data.augmentation import Augmentation
from topohand.train.data.sources import TrainingAssets
from topohand.train.recipes.base import DatasetConfig, DatasetRecipe, Recipe
from topohand.train.recipes.color import MeshRecipe
from topohand.train.recipes.hot_net import HOTNetRecipe

_FINGERPRINTS = 16


@dataclass(frozen=True)
class Inputs:
    start_from: Path | None = None
    """A run's folder or an exported file to start from. One of another role gives its backbone."""
    photos: Path | None = None
    """A folder that scripts/label_photos.py wrote: hands to learn from, and backdrops."""
    poses: Path | None = None
    """A folder of .npz files of real finger poses: `joints` (frames, 21, 3) and `is_right`."""
    hand_model: Path | None = None
    """Your MANO_RIGHT.pkl or MANO_LEFT.pkl, in place of the bundled hand model."""
    props: tuple[Path, ...] = ()
    """Meshes, or folders of them, for hands to hold besides plain shapes."""
    objects: tuple[Path, ...] = ()
    """Meshes for HOT-Net to learn by name, with poses in their own frames."""
    object_unit: float = 1.0
    """Metres for each unit of those meshes: 0.001 for millimetres."""
    data: Annotated[str | None, tyro.conf.arg(metavar="NAME[:VARIANT]=PATH")] = None
    """A benchmark's download, or own=PATH for your labels. The options below apply to it."""
    centres: Annotated[str, tyro.conf.arg(metavar="truth|detector|PATH")] = "truth"
    """The source of crop centres. PATH is a file of V2V-PoseNet's centres, or their folder."""
    epochs: float = 40.0
    """The run ends after these, or at --steps if that comes sooner."""
    render_share: float = 0.0
    """The share of each batch that is rendered. Renders have only our 21 joints."""
    augmentation: Augmentation = Augmentation()
    cache: Path = Path("runs/cache")
    """A folder for its crops, which are cut once."""

    def runs(self, recipe: Recipe) -> Iterator[tuple[str, Recipe, TrainingAssets]]:
        """For each fold of the data, or just once: its subfolder, its recipe and its assets."""
        recipe, assets = self._with_models(recipe)
        if not self.data:
            yield "", recipe, assets
            return
        if not isinstance(recipe, DatasetRecipe):
            raise InputError(
                "a detector learns from renders and photos; give --data to an estimator"
            )
        is_chosen = self.augmentation not in (Augmentation(), Augmentation(0, 0, 0))
        if is_chosen and recipe.crop_spec().whole_frame:
            raise InputError("whole frames are not augmented; set each --augmentation option to 0")
        for name, fold in Dataset.parse(self.data).folds().items():
            skeleton = fold.benchmark.skeleton_name
            share = self.render_share if skeleton == "hand" else 0.0
            steps = math.ceil(
                self.epochs * fold.open("train").count / (1 - min(share, 0.99)) / recipe.batch_size
            )
            seen = fold.fingerprints("train", _FINGERPRINTS) if fold.name == "own" else ()
            data = DatasetConfig(str(fold), Path(self.centres).name, share, self.augmentation, seen)
            adapted = recipe.for_data(skeleton, bool(self.photos))
            adapted = replace(adapted, data=data, steps=min(recipe.steps, steps))
            yield (
                name,
                adapted,
                replace(assets, dataset=fold, centres=self.centres, cache=self.cache),
            )

    def _with_models(self, recipe: Recipe) -> tuple[Recipe, TrainingAssets]:
        hand_model = read_mano(self.hand_model) if self.hand_model else None
        if hand_model and isinstance(recipe, MeshRecipe | HOTNetRecipe):
            model: Any = replace(recipe.model, hand_model=hand_model.name)
            recipe = replace(recipe, model=model)
        if self.objects and (self.props or self.data or not isinstance(recipe, HOTNetRecipe)):
            raise InputError("--objects is for the HOT-Net presets, in place of --props and --data")
        meshes = read_objects([*self.objects, *self.props], self.object_unit)
        if self.objects and isinstance(recipe, HOTNetRecipe):
            known = tuple(map(describe, meshes))
            recipe = replace(recipe, model=replace(recipe.model, known_objects=known))
        return recipe, TrainingAssets(
            hand_model, self.photos, meshes, bool(self.objects), poses=self.poses
        )
