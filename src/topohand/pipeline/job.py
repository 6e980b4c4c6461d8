"""The options of `topohand predict`, and its work on one input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from topohand.pipeline.follow import InputOptions, follow
from topohand.pipeline.outputs import Outputs


@dataclass(frozen=True)
class Predict(InputOptions):
    """Find the hands in images, a recording or a live camera, and write a row for each frame."""

    mesh: tyro.conf.FlagCreatePairsOff[bool] = False
    """Give each hand a mesh."""
    out: Path | None = None
    """In place of standard output: .jsonl, .npz, .parquet, .glb or .obj; or a folder, with a file
    for each recording under INPUT."""
    overlay: Path | None = None
    """Draw the hands: to an image, a folder of them, or a video in .mp4 or .webm."""
    format: Literal["jsonl", "npz", "parquet", "glb"] = "jsonl"
    """Of the files in an --out folder."""
    workers: int | None = None
    """Recordings at once, for an --out folder. By default, one for each core."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then take the recordings."""

    def run(self, is_alone: bool = True) -> str:
        """Returns a summary. A run among others keeps to one thread, and shows no progress."""
        source = self.source(threaded=is_alone)
        outputs = Outputs(self.out, self.overlay, self.objects, source)
        self.protect_inputs(source, outputs.paths())
        outputs.check()
        tracker = self.tracker(self.mesh or outputs.needs_meshes, None if is_alone else 1)
        with outputs.open(tracker.hand_model) as write:
            return follow(tracker, source, write, quiet=not is_alone)
