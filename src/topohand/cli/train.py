"""`topohand train PRESET`"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from topohand.errors import InputError
from topohand.io.mano import read_mano
from topohand.nn.devices import has_fast_bfloat16, uses_cuda
from topohand.train.color_recipes import MeshRecipe
from topohand.train.loop import train
from topohand.train.presets import PRESETS
from topohand.train.recipes import Recipe
from topohand.train.studio import Supplies
from topohand.train.team import join_team


@dataclass(frozen=True)
class Train:
    recipe: Annotated[Recipe, tyro.conf.arg(name="")]
    out: Path
    """The run's folder. If it holds an unfinished run, that run resumes."""
    start_from: Path | None = None
    """Another run's folder, or an exported file, whose weights this run starts from."""
    photos: Path | None = None
    """A folder that scripts/label_photos.py wrote: hands to learn from, and backdrops."""
    hand_model: Path | None = None
    """Your MANO_RIGHT.pkl or MANO_LEFT.pkl, for a mesh preset, in place of the open hand."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "mixed", "full"] = "auto"
    """"auto" is mixed (bfloat16) wherever the hardware supports it."""
    checkpoint_seconds: float = 60.0


def main(arguments: list[str]) -> None:
    choices = {
        name: (purpose, Train(recipe, Path("runs", name)))
        for name, (purpose, recipe) in PRESETS.items()
    }
    options = tyro.extras.overridable_config_cli(choices, prog="topohand train", args=arguments)
    recipe, hand_model = options.recipe, None
    if options.hand_model:
        if not isinstance(recipe, MeshRecipe):
            raise InputError(
                "--hand-model is for the mesh presets; this one gives no pose or shape"
            )
        hand_model = read_mano(options.hand_model)
        recipe = replace(recipe, model=replace(recipe.model, hand_model=hand_model.name))
    supplies = Supplies(hand_model, options.photos)
    with join_team(uses_cuda(options.device)) as team:
        mixed = options.precision == "mixed" or (
            options.precision == "auto" and has_fast_bfloat16(team.device)
        )
        train(
            recipe,
            options.out,
            team,
            supplies,
            mixed,
            options.start_from,
            options.checkpoint_seconds,
        )
        if team.leads:
            print(f"Finished. Next: topohand export {options.out}", file=sys.stderr)
