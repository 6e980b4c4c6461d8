"""`topohand demo`"""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from topohand.camera import Camera
from topohand.draw import overlay
from topohand.images.frame import Frame
from topohand.io.images import read_depth, write_image
from topohand.tracker import HandTracker

SAMPLE = Path(__file__).parent.parent / "assets" / "sample"


@dataclass(frozen=True)
class Demo:
    """Find the hands in a bundled, rendered depth frame, and draw them."""

    out: Path = Path("topohand-demo.png")


def main(arguments: list[str]) -> None:
    options = tyro.cli(Demo, prog="topohand demo", args=arguments)
    camera, depth = Camera.load(SAMPLE / "camera.json"), read_depth(SAMPLE / "depth/000000.png")
    hands = HandTracker(camera).detect(depth=depth)
    write_image(options.out, overlay(Frame.checked(None, depth, camera), hands))
    for hand in hands:
        x, y, z = hand.joints[0]
        print(f"{hand.side} hand, score {hand.score:.2f}, wrist at ({x:.3f}, {y:.3f}, {z:.3f}) m")
    print(f"Wrote {options.out}", file=sys.stderr)
