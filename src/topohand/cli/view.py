"""`topohand view INPUT`"""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from topohand.cli.options import InputFlags, watch
from topohand.pipeline.follow import follow
from topohand.viewer import viewing


@dataclass(frozen=True)
class View(InputFlags):
    """Show the image, point cloud, skeletons, meshes and objects on a timeline in Rerun."""

    mesh: bool = True
    """Show each hand's mesh."""
    out: Path | None = None
    """Save to an .rrd file, in place of opening a window."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(View, prog="topohand view", args=arguments)
    source, tracker, out = options.source(), options.tracker(options.mesh), options.out
    options.protect_inputs(source, [out] if out else [])
    with viewing(out) as viewer:
        summary = follow(tracker, source, viewer.show, watch)
    print(summary, file=sys.stderr)
