"""`topohand ablate PRESET`"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from topohand.cli.evaluate import runners_in
from topohand.cli.train import Machine, inputs_for
from topohand.datasets.registry import Dataset
from topohand.evaluation.metrics import Metrics
from topohand.evaluation.protocol import read_labels, run_method
from topohand.hand_model import HandModel
from topohand.train.ablations import measure, variants
from topohand.train.checkpoints import Checkpoint
from topohand.train.data.sources import TrainingAssets
from topohand.train.loop import is_finished, train
from topohand.train.plan import Inputs
from topohand.train.presets import PRESETS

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
    base = replace(PRESETS[options.preset][1], steps=options.steps, batch_size=options.batch_size)
    with options.machine.process_group() as (process_group, mixed):
        runs = list(options.inputs.runs(base))
        for fold, prepared, assets in runs:
            for row, recipe in variants(prepared, options.tables).items():
                if not is_finished(recipe, run := options.out / row / fold):
                    train(recipe, run, process_group, assets, mixed, options.inputs.start_from)
        if process_group.is_main:
            rows = [
                {"row": row} | _score(options, options.out / row, runs[0][2])
                for row in variants(base, options.tables)
            ]
            print("\n".join(map(json.dumps, rows)) if options.json else _table(rows))


def _score(options: Ablate, run: Path, assets: TrainingAssets) -> Metrics:
    if not options.inputs.data:
        return measure(Checkpoint.load(run), assets, max(options.samples, 1))
    dataset = Dataset.parse(options.inputs.data)
    runners = runners_in(run, dataset, assets.hand_model or HandModel.open_hand())
    method = run_method(dataset, run.name, runners, options.inputs.centres, mapped=False)
    figures = method.figures(dataset, read_labels(dataset, []))
    return {
        name: x
        for name, x in figures.items()
        if name == "centres" or (name.endswith("_error_mm") and isinstance(x, float))
    }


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
