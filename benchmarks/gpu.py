"""Times the GPU backend: networks against plain PyTorch, and frames against the CPU's answers."""

import argparse
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from clips import Clip
from measuring import seconds_a_call, summary, timed

from topohand import HandTracker
from topohand.nn.cuda import Accelerated
from topohand.train.presets import PRESETS

BATCH_SIZES = {"depth-paper": (1, 256), "depth-compact": (1, 256, 4096)}
HALF_AND_COMPILED = (False, False), (True, False), (True, True)
CALLS = 40


def networks() -> None:
    print("\n| Crops a second | Batch | Plain | Replayed | In half | Compiled too |")
    print("|---" * 6 + "|")
    for preset, sizes in BATCH_SIZES.items():
        plain = PRESETS[preset][1].network().eval().requires_grad_(False).cuda()
        for size in sizes:
            torch.compiler.reset()
            ways = [plain, *(Accelerated(deepcopy(plain), "cuda", *x) for x in HALF_AND_COMPILED)]
            crops = torch.rand(size, *[plain.config.crop.size] * 2, device="cuda")
            rates = [
                size / seconds_a_call(partial(way, crops), CALLS, torch.cuda.synchronize)
                for way in ways
            ]
            cells = " | ".join(f"{rate:,.0f} ({rate / rates[0]:.1f}x)" for rate in rates)
            print(f"| `{preset}` | {size} | {cells} |", flush=True)


def frames(clip: Clip) -> None:
    print("\n| Tracking | Mean / median / 95%, ms | Hands a frame | Stills from the CPU's, mm |")
    print("|---|---|---|---|")
    for name, inputs in (
        ("Depth", [(None, depth) for depth in clip.depths]),
        ("Colour", [(color, None) for color in clip.colors]),
    ):
        cpu = HandTracker(clip.camera, max_hands=1)
        for compiled in (False, True):
            gpu = HandTracker(clip.camera, max_hands=1, device="cuda", compiled=compiled)
            gaps = [
                np.linalg.norm(ours.joints - expected.joints, axis=1).mean()
                for frame in inputs
                for ours, expected in zip(gpu.detect(*frame), cpu.detect(*frame), strict=False)
            ]
            cells = summary(timed(gpu.track, inputs))[1]
            print(f"| {name}{', compiled' * compiled} | {cells} | {1000 * np.mean(gaps):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a folder with color/, depth/, camera.json")
    recording = parser.parse_args().recording
    print(f"\nGPU: {torch.cuda.get_device_name() if torch.cuda.is_available() else 'none'}")
    if torch.cuda.is_available():
        networks()
        frames(Clip.read(recording))


if __name__ == "__main__":
    main()
