"""`topohand train PRESET`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

from topohand.nn.cuda import has_fast_bfloat16, uses_cuda
from topohand.runtime.card import OBJECT_ESTIMATOR
from topohand.runtime.networks import SHIPPED
from topohand.train.data.augmentation import Augmentation
from topohand.train.distributed import ProcessGroup, init_distributed
from topohand.train.loop import is_finished, train
from topohand.train.plan import Inputs
from topohand.train.presets import FINE_TUNING, PRESETS
from topohand.train.recipes.base import Recipe

_LIKE_A_DETECTOR = Augmentation(roll=0.6, scale=0.15, shift=0.02)


@dataclass(frozen=True)
class Machine:
    device: Literal["auto", "cpu", "cuda"] = "auto"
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
    """The run's folder. If it holds an unfinished run, that run resumes."""
    inputs: Annotated[Inputs, tyro.conf.arg(name="")]
    machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine()
    checkpoint_seconds: float = 60.0


def inputs_for(preset: str) -> Inputs:
    """The paper presets treat a dataset as their papers do; the rest, as `predict` aims."""
    if preset.endswith("-paper"):
        return Inputs(epochs=2000.0 if preset.startswith("hot-net") else 40.0)
    start = SHIPPED / f"{OBJECT_ESTIMATOR}.onnx" if preset == FINE_TUNING else None
    return Inputs(start, render_share=0.5, augmentation=_LIKE_A_DETECTOR)


def main(arguments: list[str]) -> None:
    choices = {
        name: (purpose, Train(recipe, Path("runs", name), inputs_for(name)))
        for name, (purpose, recipe) in PRESETS.items()
    }
    options = tyro.extras.overridable_config_cli(choices, prog="topohand train", args=arguments)
    inputs, runs = options.inputs, list(options.inputs.runs(options.recipe))
    with options.machine.process_group() as (process_group, mixed):
        # Finished folds are passed over, but a command with nothing left to do is refused.
        left = [run for run in runs if not is_finished(run[1], options.out / run[0])]
        for fold, recipe, assets in left or runs:
            train(
                recipe,
                options.out / fold,
                process_group,
                assets,
                mixed,
                inputs.start_from,
                options.checkpoint_seconds,
            )
        if process_group.is_main:
            then = f"evaluate {inputs.data} --model" if inputs.data else "export"
            print(f"Finished. Next: topohand {then} {options.out}", file=sys.stderr)
