"""`topohand ablate PRESET`"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import tyro

from topohand.cli.train import Inputs, Machine
from topohand.train.ablations import ROWS, measure, variant
from topohand.train.checkpoints import FILE_NAME, Checkpoint
from topohand.train.loop import train
from topohand.train.object_recipes import HOTNetRecipe
from topohand.train.presets import PRESETS
from topohand.train.studio import Studio


@dataclass(frozen=True)
class Ablate:
    """Train the rows of HOT-Net's Tables 3 and 4 alike, and print a line of JSON for each."""

    preset: tyro.conf.Positional[Literal["object-compact", "hot-net-paper"]]
    steps: int
    """For each row."""
    batch_size: int = 64
    samples: int = 512
    """Rendered crops to score each row on."""
    out: Path = Path("runs/ablations")
    """Holds a run for each row. Finished ones are only scored, and others resume."""
    inputs: tyro.conf.OmitArgPrefixes[Inputs] = Inputs()
    machine: tyro.conf.OmitArgPrefixes[Machine] = Machine()


def main(arguments: list[str]) -> None:
    options = tyro.cli(Ablate, prog="topohand ablate", args=arguments)
    base = replace(PRESETS[options.preset][1], steps=options.steps, batch_size=options.batch_size)
    base, supplies = options.inputs.applied_to(base)
    assert isinstance(base, HOTNetRecipe)
    with options.machine.team() as (team, mixed):
        for row in ROWS:
            recipe, run = variant(base, row), options.out / row
            earlier = Checkpoint.load(run) if (run / FILE_NAME).exists() else None
            if not (earlier and earlier.finished and earlier.recipe == recipe):
                train(recipe, run, team, supplies, mixed, options.inputs.start_from)
        if team.leads:
            studio = Studio(base.scenes, team.device, supplies)
            for row in ROWS:
                recipe = variant(base, row)
                network = recipe.network().to(team.device)
                Checkpoint.load(options.out / row).restore_network(network)
                figures = measure(recipe, network, studio, max(options.samples, 1))
                print(json.dumps({"row": row} | {k: round(x, 1) for k, x in figures.items()}))
