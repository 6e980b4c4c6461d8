"""`topohand evaluate DATASET`"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro

from topohand import Camera, HandTracker, Source, read_results
from topohand.datasets.registry import BENCHMARKS, Dataset
from topohand.errors import InputError
from topohand.evaluation.metrics import Metrics
from topohand.evaluation.protocol import Labels, default_model, read_method, run_method, runners_in
from topohand.evaluation.recordings import LabelledRecording, labels_of
from topohand.evaluation.runner import BenchmarkRunner
from topohand.hand_model import HandModel
from topohand.io.mano import read_mano
from topohand.tracker import Device

_MAP_FRAMES = 32


@dataclass(frozen=True)
class Evaluate:
    """Score a model, or anyone's predictions, on a benchmark or on a labelled folder or clip."""

    dataset: Annotated[
        str, tyro.conf.Positional, tyro.conf.arg(metavar="NAME[:VARIANT][=PATH]|PATH")
    ]
    """A benchmark, with its download unless --predictions and --labels are given; or the path of
    a labelled folder or clip."""
    predictions: Annotated[tuple[Path, ...], tyro.conf.arg(metavar="FILE [FILE ...]")] = ()
    """A file for each method: in the benchmark's exchange format, or from `topohand predict`."""
    labels: Annotated[tuple[Path, ...], tyro.conf.arg(metavar="FILE [FILE ...]")] = ()
    """In place of the dataset's own."""
    model: Path | None = None
    """A run's folder, exported weights, or the role of shipped ones, such as object-estimator."""
    hand_model: Path | None = None
    """Your MANO file, for meshes with MANO's vertices."""
    device: Device = "auto"
    """"auto" is the CPU."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print all the metrics and curves, a line for each method."""
    centres: Annotated[str | None, tyro.conf.arg(metavar="detector|box|truth|PATH")] = None
    """The source of a benchmark's crop centres: by default HO-3D's box, or else the detector.
    PATH is a file of V2V-PoseNet's centres, or their folder."""
    map: tyro.conf.FlagCreatePairsOff[bool] = False
    """Fit the model's joints to the training labels, even if it has as many as the benchmark."""
    plots: Path | None = None
    """A folder for a benchmark's plots, worst frames and attention maps."""
    submission: Path | None = None
    """Write the predictions as the benchmark takes them."""
    fps: float | None = None
    """Track a labelled folder as a clip."""
    objects: tyro.conf.FlagCreatePairsOff[bool] = False
    """Score a labelled folder's or clip's held objects too."""

    @property
    def runs_model(self) -> bool:
        return bool(self.model or not self.predictions)


def main(arguments: list[str]) -> None:
    options = tyro.cli(Evaluate, prog="topohand evaluate", args=arguments)
    text, path = options.dataset, Path(options.dataset)
    looks_like_path = "=" not in text and bool(path.suffix or path.name != text)
    is_recording = text not in BENCHMARKS and (path.exists() or looks_like_path)
    unfit = ("centres", "map", "plots", "submission") if is_recording else ("fps", "objects")
    if given := [name for name in unfit if getattr(options, name)]:
        kind = "a benchmark" if is_recording else "a labelled folder or clip"
        raise InputError(f"--{given[0]} is for {kind}; leave it out")
    (_on_recording if is_recording else _on_benchmark)(options)


def _on_recording(options: Evaluate) -> None:
    path = Path(options.dataset)
    if len(options.labels) > 1:
        raise InputError(f"{path}: has one file of labels; give just that to --labels")
    recording = LabelledRecording(options.labels[0] if options.labels else labels_of(path))
    methods = {str(file): read_results(file) for file in options.predictions}
    if options.runs_model:
        tracker = HandTracker(
            Camera.load(recording.camera_file) if recording.camera_file else None,
            objects=options.objects,
            model=options.model,
            hand_model=options.hand_model,
            device=options.device,
        )
        # Labels are in the camera frame, whatever pose the camera's file gives it.
        rows = tracker.predict(Source(path, fps=options.fps, world_from_camera=np.eye(4)))
        methods = {str(options.model or "the shipped weights"): rows} | methods
    reports = [
        {"method": name, "dataset": str(path)} | recording.metrics(rows, options.objects)
        for name, rows in methods.items()
    ]
    _print(reports, options.json)


def _on_benchmark(options: Evaluate) -> None:
    dataset, runners = Dataset.parse(options.dataset), []
    if options.submission:
        _check_submission(options.submission, options, dataset)
    labels = Labels.read(dataset, options.labels)
    methods = [read_method(dataset, path, labels) for path in options.predictions]
    if options.runs_model:
        model = options.model or default_model(dataset)
        hand_model = read_mano(options.hand_model) if options.hand_model else HandModel.open_hand()
        runners = runners_in(model, dataset, hand_model, options.device, _exported)
    if not options.submission:
        labels.check_can_score(dataset, methods, runners)
    if runners:
        methods.insert(0, run_method(str(model), runners, options.centres, options.map))
    if options.submission:
        methods[0].submit(dataset, options.submission)

    _print(reports := [method.metrics(dataset, labels) for method in methods], options.json)
    if options.plots and np.isfinite(labels.poses.joints).any():
        from topohand.evaluation import plots

        plots.plot_metrics(options.plots, reports)
        if dataset.root:
            frames = (
                dataset.open("test"),
                methods[0].poses,
                labels.poses,
                dataset.benchmark.skeleton,
            )
            plots.draw_worst_frames(options.plots / "worst-frames.png", *frames)
        if runners and not runners[0].reads_color:
            _plot_maps(options.plots, runners[0])


def _exported(run: Path) -> Path:
    from topohand.train.export import export_run

    return export_run(run)


def _check_submission(path: Path, options: Evaluate, dataset: Dataset) -> None:
    suffix = dataset.benchmark.exchange.suffix
    if path.suffix.lower() != suffix:
        raise InputError(f"{path}: a submission for {dataset} ends in {suffix}; rename it")
    if len(options.predictions) + options.runs_model > 1:
        raise InputError(f"{path}: a submission holds one method; give one model or one file")
    inputs = [*options.predictions, *options.labels, options.centres, dataset.root]
    if path.exists() and any(
        x and path.resolve().is_relative_to(Path(x).resolve()) for x in inputs
    ):
        raise InputError(f"{path}: is one of the inputs; write the submission somewhere else")


def _print(reports: list[Metrics], as_json: bool) -> None:
    print("\n".join(map(json.dumps, reports)) if as_json else "\n\n".join(map(_readable, reports)))


def _readable(metrics: Metrics) -> str:
    rows = list(_rows(metrics))
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"{name:{width}}  {value}" for name, value in rows)


def _rows(metrics: Metrics) -> Iterator[tuple[str, object]]:
    """The single numbers; of the curves, two points and the range."""
    for name, value in metrics.items():
        if name == "success_rate":
            yield from ((f"frames_within_{mm}_mm", f"{value[mm]:.4f}") for mm in (20, 40))
        elif "_range_" in name:
            yield name, f"{value[0]} to {value[1]}"
        elif not isinstance(value, list | dict):
            yield name, f"{value:.3f}" if isinstance(value, float) else value


def _plot_maps(folder: Path, runner: BenchmarkRunner) -> None:
    from topohand.evaluation import plots
    from topohand.nn.attention_maps import joint_maps

    maps = joint_maps(runner.network, runner.true_crops(_MAP_FRAMES))
    plots.plot_maps(folder / "joint-maps.png", maps, runner.skeleton)
