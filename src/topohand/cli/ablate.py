"""`topohand ablate PRESET`"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from topohand.cli.train import Machine
from topohand.evaluation.metrics import Metrics
from topohand.train.ablations import ablate
from topohand.train.checkpoints import recipe_to_resume
from topohand.train.plan import Inputs
from topohand.train.presets import PRESETS, inputs_for

_PRESETS = ("depth-compact", "depth-paper", "object-compact", "hot-net-paper")


@dataclass(frozen=True)
class Ablate:
    inputs: Annotated[Inputs, tyro.conf.arg(name="")]
    preset: tyro.conf.Suppress[str]
    steps: int
    """For each row."""
    batch_size: int
    out: Path
    """Holds a run for each row. Finished ones are only scored, and others resume."""
    tables: tuple[Literal[1, 2, 3, 4, 5], ...] = (1, 2, 3, 4, 5)
    """Of the network's own paper."""
    samples: int = 512
    """Without --data, the rendered crops to score each row on."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print a line of JSON for each row, in place of a table."""
    machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine()


def _defaults(preset: str) -> Ablate:
    recipe, out = PRESETS[preset][1], Path("runs", f"{preset}-ablations")
    return Ablate(inputs_for(preset), preset, recipe.steps, recipe.batch_size, out)


def main(arguments: list[str]) -> None:
    purpose = "Train the rows of this network's ablations alike, and tabulate them."
    choices = {preset: (purpose, _defaults(preset)) for preset in _PRESETS}
    options = tyro.extras.overridable_config_cli(choices, prog="topohand ablate", args=arguments)
    recipe = recipe_to_resume(options.out / "whole", PRESETS[options.preset][1])
    recipe = replace(recipe, steps=options.steps, batch_size=options.batch_size)
    with options.machine.process_group() as (process_group, mixed):
        rows = ablate(
            recipe,
            options.tables,
            options.inputs,
            options.out,
            process_group,
            mixed,
            options.samples,
        )
    if rows:
        print("\n".join(map(json.dumps, rows)) if options.json else _table(rows))


def _table(rows: list[Metrics]) -> str:
    """Markdown."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [
        [f"{x:.2f}" if isinstance(x := row.get(name, ""), float) else x for name in columns]
        for row in rows
    ]
    return "\n".join(
        f"| {' | '.join(line)} |" for line in (columns, ["---"] * len(columns), *cells)
    )
