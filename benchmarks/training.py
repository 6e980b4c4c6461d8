"""Samples a second of rendering alone and of whole training steps, on a GPU if there is one."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from measuring import seconds_a_call

from topohand.nn.cuda import has_fast_bfloat16, uses_cuda
from topohand.synth.dice import Dice
from topohand.train.data.sources import DataSources, TrainingAssets
from topohand.train.distributed import ProcessGroup, init_distributed
from topohand.train.loop import Trainer
from topohand.train.presets import PRESETS
from topohand.train.recipes.color import ColorRecipe

BATCH_SIZES = {
    "depth-compact": (128, 2048),
    "depth-detector": (64, 512),
    "mesh-compact": (96, 1024),
    "color-detector": (64, 512),
    "object-compact": (64, 1024),
    "depth-paper": (4, 256),
}
"""On a CPU and on a GPU. A renderer's cost on a GPU is mostly per batch."""


def measure(preset: str, process_group: ProcessGroup, photos: Path | None) -> str:
    on_gpu = process_group.device.type == "cuda"
    recipe = replace(PRESETS[preset][1], batch_size=(size := BATCH_SIZES[preset][on_gpu]))
    if isinstance(recipe, ColorRecipe) and not photos:
        recipe = replace(recipe, photo_share=0.0)
    assets = TrainingAssets(photos=photos)
    rng, sources = (
        Dice(0, process_group.device),
        DataSources(recipe.scenes, process_group.device, assets),
    )
    trainer = Trainer(
        recipe, process_group, assets, has_fast_bfloat16(process_group.device), pretrained=False
    )

    def render() -> None:
        recipe.finish(rng, sources, size, recipe.render(rng, sources, size))

    finish = torch.cuda.synchronize if on_gpu else torch.cpu.synchronize
    calls = 20 if on_gpu else 3
    rates = (size / seconds_a_call(work, calls, finish) for work in (render, trainer.advance))
    return f"| `{preset}` | {size} | {' | '.join(f'{rate:,.0f}' for rate in rates)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="without them, every sample is rendered")
    photos = parser.parse_args().photos
    print("\n| Preset | Batch | Rendered a second | Rendered and learned |\n|---|---|---|---|")
    with init_distributed(uses_cuda("auto")) as process_group:
        for preset in BATCH_SIZES:
            print(measure(preset, process_group, photos), flush=True)


if __name__ == "__main__":
    main()
