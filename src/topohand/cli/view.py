"""`topohand view INPUT`"""

import os
import sys
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import tyro

from topohand.errors import InputError
from topohand.io.atomic import atomic_path
from topohand.pipeline.follow import InputOptions, follow
from topohand.viewer import Viewer


@dataclass(frozen=True)
class View(InputOptions):
    """Show the image, point cloud, skeletons, meshes and objects on a timeline in Rerun."""

    mesh: bool = True
    """Show each hand's mesh."""
    out: Path | None = None
    """Save to an .rrd file, in place of opening a window."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(View, prog="topohand view", args=arguments)
    source, tracker, out = options.source(), options.tracker(options.mesh), options.out
    options.protect_inputs(source, [out] if out else [])
    if out and out.suffix.lower() != ".rrd":
        raise InputError(f"{out}: give --out a file ending in .rrd")
    if not out and sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise InputError("there is no screen for a window; save to a file with --out FILE.rrd")
    with atomic_path(out) if out else nullcontext() as file, closing(Viewer(file)) as viewer:
        summary = follow(tracker, source, viewer.show)
    print(summary, file=sys.stderr)
