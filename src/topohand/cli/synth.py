"""`topohand synth`"""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from topohand.nn.cuda import uses_cuda
from topohand.synth.labelled_frames import FIELD, write_labelled_frames
from topohand.synth.stage import SceneMix
from topohand.tracker import Device


@dataclass(frozen=True)
class Synth:
    """Render colour and depth frames with their true hands, and a contact sheet."""

    out: Path = Path("synth")
    """A new or empty folder."""
    count: int = 30
    seed: int = 0
    scenes: SceneMix = SceneMix(field=FIELD)
    device: Device = "auto"


def main(arguments: list[str]) -> None:
    options = tyro.cli(Synth, prog="topohand synth", args=arguments)
    device = "cuda" if uses_cuda(options.device) else "cpu"
    write_labelled_frames(options.out, options.scenes, options.count, options.seed, device)
    print(f"Wrote {options.count} frames and contact-sheet.png to {options.out}", file=sys.stderr)
