"""`topohand train PRESET`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from topohand.nn.cuda import has_fast_bfloat16, uses_cuda
from topohand.tracker import Device
from topohand.train.checkpoints import recipe_to_resume
from topohand.train.distributed import ProcessGroup, init_distributed
from topohand.train.loop import is_finished, train
from topohand.train.plan import Inputs
from topohand.train.presets import PRESETS, inputs_for
from topohand.train.recipes.base import Recipe


@dataclass(frozen=True)
class Machine:
    device: Device = "auto"
    precision: Literal["auto", "mixed", "full"] = "auto"
    """"auto" is mixed (bfloat16) on a GPU that supports it."""

    @contextmanager
    def process_group(self) -> Iterator[tuple[ProcessGroup, bool]]:
        """The process group, and whether it uses mixed precision."""
        with init_distributed(uses_cuda(self.device)) as process_group:
            automatic = self.precision == "auto"
            yield (
                process_group,
                has_fast_bfloat16(process_group.device) if automatic else self.precision == "mixed",
            )


@dataclass(frozen=True)
class Train:
    recipe: Annotated[Recipe, tyro.conf.arg(name="")]
    out: Path
    """The run's folder. If it holds an unfinished run, that run resumes with its settings."""
    inputs: Annotated[Inputs, tyro.conf.arg(name="")]
    machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine()
    checkpoint_seconds: float = 60.0


def main(arguments: list[str]) -> None:
    choices = {
        name: (purpose, Train(recipe, Path("runs", name), inputs_for(name)))
        for name, (purpose, recipe) in PRESETS.items()
    }
    options = tyro.extras.overridable_config_cli(choices, prog="topohand train", args=arguments)
    purpose, default = choices[arguments[0]]
    if (begun := recipe_to_resume(options.out, default.recipe)) != default.recipe:
        choices[arguments[0]] = purpose, replace(default, recipe=begun)
        options = tyro.extras.overridable_config_cli(choices, prog="topohand train", args=arguments)
    inputs, out, seconds = options.inputs, options.out, options.checkpoint_seconds
    runs = list(inputs.runs(options.recipe))
    with options.machine.process_group() as (process_group, mixed):
        # Finished folds are passed over, but a command with nothing left to do is refused.
        left = [run for run in runs if not is_finished(run[1], out / run[0])]
        for fold, recipe, assets in left or runs:
            train(recipe, out / fold, process_group, assets, mixed, inputs.start_from, seconds)
        if process_group.is_main:
            is_benchmark = inputs.data and not inputs.data.startswith("own=")
            then = f"evaluate {inputs.data} --model" if is_benchmark else "export"
            print(f"Finished. Next: topohand {then} {out}", file=sys.stderr)
