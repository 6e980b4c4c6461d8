"""`topohand view INPUT`"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

from topohand.cli.options import InputFlags, watch
from topohand.errors import InputError
from topohand.io.results.formats import read_results
from topohand.pipeline.follow import follow
from topohand.pipeline.saved import is_results, with_frames
from topohand.viewer import viewing


@dataclass(frozen=True)
class View(InputFlags):
    """Show the image, point cloud, skeletons, meshes and objects on a timeline in Rerun.

    INPUT may also be saved results, which are shown as they are.
    """

    mesh: bool = True
    """Show each hand's mesh."""
    recording: Path | None = None
    """When INPUT is results, what they were made from: adds its images and point cloud."""
    out: Path | None = None
    """Save to an .rrd file, in place of opening a window."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(View, prog="topohand view", args=arguments)
    if is_results(options.input):
        _show_saved(options)
        return
    if options.recording:
        raise InputError(f"{options.input}: is no results file; leave out --recording")
    source, tracker, out = options.source(), options.tracker(options.mesh), options.out
    options.protect_inputs(source, [out] if out else [])
    with viewing(out, options.mesh) as viewer:
        summary = follow(tracker, source, viewer.show, watch)
    print(summary, file=sys.stderr)


def _show_saved(options: View) -> None:
    rows, place = read_results(options.input), options.recording
    shown = with_frames(rows, replace(options, input=place)) if place else ((None, x) for x in rows)
    with viewing(options.out, options.mesh) as viewer:
        for frame, row in shown:
            viewer.show(frame, row)
