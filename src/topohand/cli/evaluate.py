"""`topohand evaluate DATASET`"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro

from topohand.datasets.registry import Dataset
from topohand.errors import InputError
from topohand.evaluation.metrics import Metrics
from topohand.evaluation.protocol import (
    Labels,
    MethodResult,
    estimator_in,
    read_labels,
    read_method,
    run_method,
)
from topohand.evaluation.runner import BenchmarkRunner
from topohand.hand_model import HandModel
from topohand.io.atomic import atomic_write
from topohand.io.mano import read_mano
from topohand.runtime.card import COLOR_ESTIMATOR, DEPTH_ESTIMATOR
from topohand.runtime.networks import SHIPPED

_MAP_FRAMES = 32


@dataclass(frozen=True)
class Evaluate:
    """Score a model, or anyone's prediction files, on a benchmark's test split."""

    dataset: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="NAME[:VARIANT][=PATH]")]
    """The path is that of the download; with --predictions and --labels, it is not needed."""
    predictions: Annotated[tuple[Path, ...], tyro.conf.arg(metavar="FILE [FILE ...]")] = ()
    """A file for each method, in the benchmark's exchange format."""
    labels: Annotated[tuple[Path, ...], tyro.conf.arg(metavar="FILE [FILE ...]")] = ()
    """The labels in that format, in place of the download's."""
    model: Path | None = None
    """A run's folder, exported weights, or the role of shipped ones, such as object-estimator."""
    hand_model: Path | None = None
    """The MANO file that --model was trained for."""
    centres: Annotated[str, tyro.conf.arg(metavar="detector|truth|PATH")] = "detector"
    """Where crops are aimed. PATH is a file of V2V-PoseNet's centres, or their folder."""
    map: tyro.conf.FlagCreatePairsOff[bool] = False
    """Fit the model's joints to the training labels, even if it has as many as the benchmark."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print all the figures and curves, a line for each method."""
    plots: Path | None = None
    """A folder for the plots, the worst frames and the attention maps."""
    submission: Path | None = None
    """Write the predictions as the benchmark takes them."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(Evaluate, prog="topohand evaluate", args=arguments)
    dataset = Dataset.parse(options.dataset)
    runs_model = bool(options.model or not options.predictions)
    if options.submission:
        _check_submission(options.submission, options, dataset, runs_model)
    labels = read_labels(dataset, list(options.labels))
    is_labelled = np.isfinite(labels.poses.joints).any()
    if not (is_labelled or options.submission):
        raise InputError(
            f"{dataset}: its test split has no labels here; add --labels, or --submission"
        )

    methods = [read_method(dataset, path, labels) for path in options.predictions]
    runner = None
    if runs_model:
        method, runner = _run_model(options, dataset)
        methods.insert(0, method)
    if options.submission:
        with atomic_write(options.submission) as file:
            dataset.benchmark.exchange.write(file, methods[0].poses)

    reports = [method.figures(dataset, labels) for method in methods]
    describe, between = (json.dumps, "\n") if options.json else (_readable, "\n\n")
    print(between.join(describe(report) for report in reports))
    if options.plots and is_labelled:
        _plot(options.plots, dataset, labels, methods[0], reports)
        if runner and not runner.reads_color:
            _plot_maps(options.plots, dataset, runner)


def _run_model(options: Evaluate, dataset: Dataset) -> tuple[MethodResult, BenchmarkRunner]:
    """Its predictions, and the network of its first fold."""
    has_color = dataset.open("test").sample(0).color_file
    model = options.model or Path(COLOR_ESTIMATOR if has_color else DEPTH_ESTIMATOR)
    hand_model = read_mano(options.hand_model) if options.hand_model else HandModel.open_hand()
    runners = runners_in(model, dataset, hand_model)
    method = run_method(dataset, str(model), runners, options.centres, options.map)
    return method, runners[0]


def runners_in(model: Path, dataset: Dataset, hand_model: HandModel) -> list[BenchmarkRunner]:
    """One for each of the dataset's folds."""
    networks = (estimator_in(_weights_of(model, fold), hand_model) for fold in dataset.folds())
    return [BenchmarkRunner(network, hand_model, dataset.benchmark) for network in networks]


def _weights_of(model: Path, fold: str) -> Path:
    """A run is exported first, unless that was done since its last checkpoint."""
    if not model.exists() and (shipped := SHIPPED / f"{model.name}.onnx").is_file():
        return shipped
    model = model / fold if (model / fold).is_dir() else model
    if not any(model.glob("checkpoint.safetensors")):
        return model
    from topohand.train.export import export_run

    return export_run(model)


def _check_submission(path: Path, options: Evaluate, dataset: Dataset, runs_model: bool) -> None:
    suffix = dataset.benchmark.exchange.suffix
    if path.suffix.lower() != suffix:
        raise InputError(f"{path}: a submission for {dataset} ends in {suffix}; rename it")
    if len(options.predictions) + runs_model > 1:
        raise InputError(f"{path}: a submission holds one method; give one model or one file")
    inputs = [*options.predictions, *options.labels, Path(options.centres), dataset.root]
    if path.exists() and any(x and path.resolve().is_relative_to(x.resolve()) for x in inputs):
        raise InputError(f"{path}: is one of the inputs; write the submission somewhere else")


def _readable(figures: Metrics) -> str:
    rows = list(_rows(figures))
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"{name:{width}}  {value}" for name, value in rows)


def _rows(figures: Metrics) -> Iterator[tuple[str, object]]:
    """The single numbers; of the curves, two points and the range."""
    for name, value in figures.items():
        if name == "success_rate":
            yield from ((f"frames_within_{mm}_mm", f"{value[mm]:.4f}") for mm in (20, 40))
        elif "_range_" in name:
            yield name, f"{value[0]} to {value[1]}"
        elif not isinstance(value, list | dict):
            yield name, f"{value:.3f}" if isinstance(value, float) else value


def _plot(
    folder: Path, dataset: Dataset, labels: Labels, first: MethodResult, reports: list[Metrics]
) -> None:
    from topohand.evaluation import plots

    names = [Path(x["method"]).name.partition(".txt")[0] for x in reports]
    names = names if len(set(names)) == len(names) else [x["method"] for x in reports]
    plots.plot_figures(folder, dict(zip(names, reports, strict=True)))
    if dataset.root:
        frames = dataset.open("test"), first.poses, labels.poses, dataset.benchmark.skeleton
        plots.draw_worst_frames(folder / "worst-frames.png", *frames)


def _plot_maps(folder: Path, dataset: Dataset, runner: BenchmarkRunner) -> None:
    from topohand.evaluation import plots
    from topohand.nn.attention_maps import joint_maps

    maps = joint_maps(runner.network, runner.true_crops(dataset, _MAP_FRAMES))
    plots.plot_maps(folder / "joint-maps.png", maps, runner.skeleton)
