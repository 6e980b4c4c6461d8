"""A model's or a file's predictions for a benchmark, with how they were made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from topohand.datasets.readers.nyu import NYU_FIRST_UNSEEN
from topohand.datasets.records import Poses, Split, stacked
from topohand.datasets.registry import Dataset
from topohand.errors import InputError
from topohand.evaluation.crop_centres import SOURCES
from topohand.evaluation.metrics import Metrics, compare
from topohand.evaluation.runner import BenchmarkRunner, Prediction, collected
from topohand.geometry import length
from topohand.geometry.skeleton import WRIST
from topohand.hand_model import HandModel
from topohand.io.atomic import atomic_write
from topohand.runtime.card import COLOR_ESTIMATOR, DEPTH_ESTIMATOR
from topohand.runtime.networks import SHIPPED
from topohand.tracker import Device

_NYU_TEST_FRAMES = 8252
_SAME_POINT = 2e-5
"""Metres, allowing for a file's rounding."""
_LARGEST_SIZE_RATIO = 4.0


@dataclass(frozen=True)
class Labels:
    poses: Poses
    is_seen: np.ndarray | None = None
    cameras: np.ndarray | None = None

    @classmethod
    def of(cls, split: Split, joints: int) -> "Labels":
        rows = [
            (x.joints, x.vertices, x.corners, x.is_seen, x.camera.matrix(), x.name) for x in split
        ]
        *points, is_seen, cameras, names = zip(*rows, strict=True)
        known, vertices, corners = map(stacked, points)
        known = np.full((split.count, joints, 3), np.nan) if known is None else known
        poses = Poses(known, vertices, corners, names=names)
        return cls(poses, None if None in is_seen else np.array(is_seen), np.array(cameras))

    @classmethod
    def read(cls, dataset: Dataset, files: Sequence[Path] = ()) -> "Labels":
        """From `files` in the benchmark's exchange format; without any, from its test split."""
        exchange = dataset.benchmark.exchange
        if dataset.root or not files:
            own = cls.of(dataset.open("test"), len(dataset.benchmark.skeleton.names))
            if not files:
                return own
            poses = exchange.read(files, own.poses)
            corners = own.poses.corners if poses.corners is None else poses.corners
            return replace(own, poses=replace(poses, corners=corners, names=own.poses.names))
        poses = exchange.read(files)
        is_whole_nyu = dataset.name == "nyu" and len(poses.joints) == _NYU_TEST_FRAMES
        return cls(poses, np.arange(_NYU_TEST_FRAMES) < NYU_FIRST_UNSEEN if is_whole_nyu else None)

    @property
    def has_only_wrists(self) -> bool:
        is_known = np.isfinite(self.poses.joints).any((0, 2))
        return bool(is_known[WRIST] and is_known.sum() == 1)

    def check_can_score(
        self, dataset: Dataset, methods: list["MethodResult"], runners: list[BenchmarkRunner]
    ) -> None:
        remedy = "add --labels, or write a --submission"
        if not np.isfinite(self.poses.joints).any():
            raise InputError(f"{dataset}: its test split has no labels here; {remedy}")
        gives_nothing_else = [
            *(x.copies_wrist(dataset, self) and x.poses.corners is None for x in methods),
            *(x.uses_given_wrist and not x.network.card.traits.points for x in runners),
        ]
        if self.has_only_wrists and any(gives_nothing_else):
            raise InputError(
                f"{dataset}: its only labels here are the wrists that the method was given; put "
                f"evaluation_xyz.json beside evaluation.txt, {remedy}"
            )


@dataclass(frozen=True)
class MethodResult:
    name: str
    poses: Poses
    protocol: dict[str, Any]
    """What a reader must know to compare its metrics with others."""

    def copies_wrist(self, dataset: Dataset, labels: Labels) -> bool:
        gaps = length(self.poses.joints[:, WRIST] - labels.poses.joints[:, WRIST])
        is_same = gaps[np.isfinite(gaps)] < _SAME_POINT
        return dataset.benchmark.gives_wrist and is_same.size > 0 and bool(is_same.all())

    def metrics(self, dataset: Dataset, labels: Labels) -> Metrics:
        """A wrist that was copied from the benchmark gets no metric of its own."""
        benchmark, truth, notes = dataset.benchmark, labels.poses, {}
        is_copied = self.copies_wrist(dataset, labels)
        if is_copied:
            notes["wrist"] = "moved onto the one that the benchmark gives"
        if labels.has_only_wrists:
            notes["labelled_joints"] = "only the wrist"
            truth = replace(truth, joints=truth.joints * np.nan) if is_copied else truth
        scores = compare(self.poses, truth, benchmark.skeleton, labels.is_seen, labels.cameras)
        if is_copied:
            scores.get("joint_error_mm", {}).pop("wrist", None)
        return {"method": self.name, "dataset": str(dataset)} | self.protocol | notes | scores

    def submit(self, dataset: Dataset, path: Path) -> None:
        with atomic_write(path) as file:
            dataset.benchmark.exchange.write(file, self.poses)


def read_method(dataset: Dataset, path: Path, labels: Labels) -> MethodResult:
    poses = dataset.benchmark.exchange.read([path], labels.poses)
    for kind in ("joints", "vertices", "corners"):
        points, truth = getattr(poses, kind), getattr(labels.poses, kind)
        if points is None or truth is None:
            continue
        is_missing = np.isfinite(truth).any((1, 2)) & ~np.isfinite(points).all((1, 2))
        if is_missing.any():
            raise InputError(
                f"{path}: has no {kind} for frame {is_missing.argmax()}; give every labelled "
                "frame some"
            )
    # Zeros stand for joints that a method does not give.
    size, true_size = _typical_size(poses.joints), _typical_size(labels.poses.joints)
    if size and true_size and not 1 / _LARGEST_SIZE_RATIO < size / true_size < _LARGEST_SIZE_RATIO:
        raise InputError(
            f"{path}: its hands are {size / true_size:.3g} times as large as the labels'; check "
            f"that it has the units and the columns of {dataset}'s files"
        )
    return MethodResult(str(path), poses, {"centres": "not stated in the file"})


def _typical_size(joints: np.ndarray) -> float:
    sizes = length(np.ptp(joints, axis=1))
    return float(np.median(sizes).round(9)) if len(sizes := sizes[np.isfinite(sizes)]) else 0.0


def default_model(dataset: Dataset) -> Path:
    return Path(COLOR_ESTIMATOR if dataset.open("test").sample(0).color_file else DEPTH_ESTIMATOR)


def runners_in(
    model: Path,
    dataset: Dataset,
    hand_model: HandModel,
    device: Device,
    export: Callable[[Path], Path],
) -> list[BenchmarkRunner]:
    """One for each fold. `model` is weights, the role of shipped ones, or a run to `export`."""
    if not model.exists() and (shipped := SHIPPED / f"{model.name}.onnx").is_file():
        model = shipped
    runners = []
    for name, fold in dataset.folds().items():
        path = model / name if (model / name).is_dir() else model
        path = export(path) if (path / "checkpoint.safetensors").exists() else path
        runners.append(BenchmarkRunner(path, fold, hand_model, device))
    return runners


def run_method(
    name: str, runners: list[BenchmarkRunner], centres: str | None, mapped: bool = False
) -> MethodResult:
    """Joints other than the benchmark's are always `mapped`."""
    benchmark, predictions, blind = runners[0].fold.benchmark, list[Prediction](), 0
    has_box = benchmark.gives_wrist and runners[0].fold.open("test").sample(0).box is not None
    centres = centres or ("box" if has_box else "detector")
    for runner in runners:
        mapped = mapped or runner.skeleton is not benchmark.skeleton
        found, fold_blind = runner.run(centres, runner.joint_map() if mapped else None)
        predictions, blind = predictions + found, blind + fold_blind
    source = "none: the whole frame" if runner.sees_whole_frame else SOURCES.get(centres, centres)
    protocol: dict[str, Any] = {"centres": source}
    if blind:
        protocol["frames_without_a_centre"] = blind
    if mapped:
        protocol["joint_map"] = "fitted on the training labels"
    return MethodResult(name, collected(predictions, len(benchmark.skeleton.names)), protocol)
