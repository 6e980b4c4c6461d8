"""`topohand export RUN...`"""

import json
from dataclasses import dataclass
from pathlib import Path

import tyro

from topohand.errors import InputError
from topohand.io.mano import read_mano
from topohand.train.calibrate import calibrate
from topohand.train.checkpoints import Checkpoint
from topohand.train.export import export
from topohand.train.rendered_scores import FRAMES, store_scores


@dataclass(frozen=True)
class Export:
    """Turn training runs into weights for --model; calibrate and score them on rendered frames."""

    runs: tyro.conf.Positional[list[Path]]
    """A run's folder; or several, each of another role."""
    out: Path | None = None
    """A folder, or an .onnx file for one run. By default the first run's folder."""
    hand_model: Path | None = None
    """The MANO file that a run was trained for, to score it."""
    frames: int = FRAMES
    """Frames in each test set. Three times as many calibrate an estimator; 0 skips both."""
    photos: Path | None = None
    """The photos that a colour estimator was trained with. Those held out help to calibrate it."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(Export, prog="topohand export", args=arguments)
    checkpoints = [Checkpoint.load(run) for run in options.runs]
    if not checkpoints:
        raise InputError("nothing to export; give the folder of a training run")
    out = options.out or options.runs[0]
    paths = [out if out.suffix == ".onnx" else out / f"{x.recipe.role}.onnx" for x in checkpoints]
    if len(set(paths)) < len(paths):
        raise InputError(f"{paths[-1]}: two runs would be written here; export them one by one")
    for checkpoint, path in zip(checkpoints, paths, strict=True):
        export(checkpoint, path)
    hand_model = read_mano(options.hand_model) if options.hand_model else None
    for path in paths if options.frames > 0 else ():
        calibrate(path, out, 3 * options.frames, options.photos, hand_model)

    scores = store_scores(out, options.frames, options.hand_model) if options.frames > 0 else {}
    print(json.dumps({"weights": [str(path) for path in paths], "scores": scores}))
