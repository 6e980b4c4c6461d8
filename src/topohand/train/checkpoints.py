"""A run's state as one safetensors file, which is replaced atomically and never unpickled."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from topohand.errors import InputError, check_version, error_context
from topohand.io.atomic import atomic_write
from topohand.runtime.card import DEFAULT_ARCHITECTURES
from topohand.train.presets import RECIPE_TYPES
from topohand.train.recipes.base import Recipe

FORMAT_VERSION = 1
FILE_NAME = "checkpoint.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    recipe: Recipe
    step: int
    seconds: float
    tensors: dict[str, Tensor]
    """Named `network/<weight>` and `optimiser<k>/<index of weight>/<statistic>`."""

    @classmethod
    def capture(
        cls,
        recipe: Recipe,
        step: int,
        seconds: float,
        network: nn.Module,
        optimisers: list[Optimizer],
    ) -> "Checkpoint":
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{index}/{name}": state[name] for name in state}
        return cls(recipe, step, seconds, {name: x.contiguous() for name, x in tensors.items()})

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        path = run / FILE_NAME
        if not path.is_file():
            raise InputError(f"{run}: no {FILE_NAME} here; give the folder of a training run")
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})["topohand"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"{path}: damaged, or not a topohand checkpoint ({error})") from error
        with error_context(path):
            check_version(header["format_version"], FORMAT_VERSION)
        name = header.get("architecture") or DEFAULT_ARCHITECTURES[header["role"]]
        recipe = msgspec.convert(header["recipe"], RECIPE_TYPES[name])
        return cls(recipe, header["step"], header["seconds"], tensors)

    @property
    def finished(self) -> bool:
        return self.recipe.progress(self.step, self.seconds) >= 1

    def save(self, run: Path) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "role": self.recipe.role,
            "architecture": self.recipe.architecture,
            "recipe": asdict(self.recipe),
            "step": self.step,
            "seconds": self.seconds,
        }
        with atomic_write(run / FILE_NAME) as file:
            file.write(safetensors.torch.save(self.tensors, {"topohand": json.dumps(header)}))

    def network_weights(self) -> dict[str, Tensor]:
        return self._under("network/")

    def restore_network(self, network: nn.Module) -> None:
        network.load_state_dict(self.network_weights())

    def restore_optimisers(self, optimisers: list[Optimizer]) -> None:
        for number, optimiser in enumerate(optimisers):
            saved = optimiser.state_dict()
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            for key, value in self._under(f"optimiser{number}/").items():
                index, name = key.split("/")
                weight = weights[int(index)]
                # Fused optimisers need statistics laid out in memory like their weights.
                laid_out = weight.detach().clone().copy_(value) if value.ndim else value
                saved["state"].setdefault(int(index), {})[name] = laid_out
            optimiser.load_state_dict(saved)

    def _under(self, prefix: str) -> dict[str, Tensor]:
        named = self.tensors.items()
        return {name.removeprefix(prefix): x for name, x in named if name.startswith(prefix)}


def recipe_to_resume(run: Path, preset: Any) -> Any:
    """The settings that the run in this folder began with, if it is one of `preset`'s kind.

    They take the place of the preset's defaults, which may have changed since. What the user's
    files decide is left to those files again, so that leaving one out is noticed.
    """
    paths = sorted([*run.glob(FILE_NAME), *run.glob(f"P[0-9]/{FILE_NAME}")])
    begun: Any = Checkpoint.load(paths[0].parent).recipe if paths else preset
    if type(begun) is not type(preset) or begun.optimisation.method != preset.optimisation.method:
        return preset
    from_files = {"hand_model", "known_objects", "skeleton"} & vars(preset.model).keys()
    model = replace(begun.model, **{name: getattr(preset.model, name) for name in from_files})
    # Each fold's steps follow from its own size.
    steps = begun.steps if not paths or paths[0].parent == run else preset.steps
    return replace(begun, model=model, data=None, steps=steps)
