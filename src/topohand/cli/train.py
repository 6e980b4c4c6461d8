"""`topohand train PRESET`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from topohand.errors import InputError
from topohand.io.mano import read_mano
from topohand.io.objects import read_objects
from topohand.nn.devices import has_fast_bfloat16, uses_cuda
from topohand.runtime.networks import OBJECT_ESTIMATOR, SHIPPED
from topohand.synth.props import describe
from topohand.train.color_recipes import MeshRecipe
from topohand.train.loop import train
from topohand.train.object_recipes import HOTNetRecipe
from topohand.train.presets import FINE_TUNING, PRESETS
from topohand.train.recipes import Recipe
from topohand.train.studio import Supplies
from topohand.train.team import Team, join_team


@dataclass(frozen=True)
class Inputs:
    start_from: Path | None = None
    """A run's folder or an exported file to start from. One of another role gives its backbone."""
    photos: Path | None = None
    """A folder that scripts/label_photos.py wrote: hands to learn from, and backdrops."""
    hand_model: Path | None = None
    """Your MANO_RIGHT.pkl or MANO_LEFT.pkl, in place of the open hand."""
    props: tuple[Path, ...] = ()
    """Meshes, or folders of them, for hands to hold besides plain shapes."""
    objects: tuple[Path, ...] = ()
    """Meshes for HOT-Net to learn by name, with poses in their own frames."""
    object_unit: float = 1.0
    """Metres for each unit of those meshes: 0.001 for millimetres."""

    def applied_to(self, recipe: Recipe) -> tuple[Recipe, Supplies]:
        hand_model = read_mano(self.hand_model) if self.hand_model else None
        if hand_model and isinstance(recipe, MeshRecipe):
            recipe = replace(recipe, model=replace(recipe.model, hand_model=hand_model.name))
        if self.objects and (self.props or not isinstance(recipe, HOTNetRecipe)):
            raise InputError("--objects is for the HOT-Net presets, and takes the place of --props")
        meshes = read_objects([*self.objects, *self.props], self.object_unit)
        if self.objects and isinstance(recipe, HOTNetRecipe):
            recipe = replace(
                recipe, model=replace(recipe.model, known_objects=tuple(map(describe, meshes)))
            )
        return recipe, Supplies(hand_model, self.photos, meshes, known=bool(self.objects))


@dataclass(frozen=True)
class Machine:
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "mixed", "full"] = "auto"
    """"auto" is mixed (bfloat16) wherever the hardware supports it."""

    @contextmanager
    def team(self) -> Iterator[tuple[Team, bool]]:
        """This process's team, and whether it uses mixed precision."""
        with join_team(uses_cuda(self.device)) as team:
            automatic = self.precision == "auto"
            yield team, has_fast_bfloat16(team.device) if automatic else self.precision == "mixed"


@dataclass(frozen=True)
class Train:
    recipe: Annotated[Recipe, tyro.conf.arg(name="")]
    out: Path
    """The run's folder. If it holds an unfinished run, that run resumes."""
    inputs: tyro.conf.OmitArgPrefixes[Inputs]
    machine: tyro.conf.OmitArgPrefixes[Machine] = Machine()
    checkpoint_seconds: float = 60.0


def main(arguments: list[str]) -> None:
    starts = {FINE_TUNING: SHIPPED / f"{OBJECT_ESTIMATOR}.onnx"}
    choices = {
        name: (purpose, Train(recipe, Path("runs", name), Inputs(starts.get(name))))
        for name, (purpose, recipe) in PRESETS.items()
    }
    options = tyro.extras.overridable_config_cli(choices, prog="topohand train", args=arguments)
    recipe, supplies = options.inputs.applied_to(options.recipe)
    with options.machine.team() as (team, mixed):
        start = options.inputs.start_from
        train(recipe, options.out, team, supplies, mixed, start, options.checkpoint_seconds)
        if team.leads:
            print(f"Finished. Next: topohand export {options.out}", file=sys.stderr)
