"""A model's or a file's predictions for a benchmark, with how they were made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topohand.datasets.nyu_icvl_msra_hands17 import NYU_FIRST_UNSEEN
from topohand.datasets.records import Poses, Split, stacked
from topohand.datasets.registry import Dataset
from topohand.errors import InputError
from topohand.evaluation.crop_centres import Centres
from topohand.evaluation.metrics import Metrics, compare
from topohand.evaluation.runner import BenchmarkRunner, Prediction, collected
from topohand.hand_model import HandModel
from topohand.runtime.networks import Network, check_hand_model, weights_files

_NYU_TEST_FRAMES = 8252


@dataclass(frozen=True)
class Labels:
    poses: Poses
    is_seen: np.ndarray | None = None
    cameras: np.ndarray | None = None

    @classmethod
    def of(cls, split: Split, joints: int) -> "Labels":
        rows = [(x.joints, x.vertices, x.corners, x.is_seen, x.camera.matrix()) for x in split]
        *points, is_seen, cameras = zip(*rows, strict=True)
        known, vertices, corners = map(stacked, points)
        poses = Poses(
            np.full((split.count, joints, 3), np.nan) if known is None else known, vertices, corners
        )
        return cls(poses, None if None in is_seen else np.array(is_seen), np.array(cameras))


@dataclass(frozen=True)
class MethodResult:
    name: str
    poses: Poses
    protocol: dict[str, Any]
    """What a reader must know to compare its figures with others."""

    def figures(self, dataset: Dataset, labels: Labels) -> Metrics:
        scores = compare(
            self.poses, labels.poses, dataset.benchmark.skeleton, labels.is_seen, labels.cameras
        )
        return {"method": self.name, "dataset": str(dataset)} | self.protocol | scores


def read_labels(dataset: Dataset, files: list[Path]) -> Labels:
    """From `files` in the benchmark's exchange format; without any, from its test split."""
    if not files:
        return Labels.of(dataset.open("test"), len(dataset.benchmark.skeleton.names))
    poses = dataset.benchmark.exchange.read(files)
    if dataset.root and (count := dataset.open("test").count) != len(poses.joints):
        raise InputError(
            f"{files[0]}: has {len(poses.joints)} frames, but the split has {count}; give the "
            "labels of this split"
        )
    is_whole_nyu = dataset.name == "nyu" and len(poses.joints) == _NYU_TEST_FRAMES
    return Labels(poses, np.arange(_NYU_TEST_FRAMES) < NYU_FIRST_UNSEEN if is_whole_nyu else None)


def read_method(dataset: Dataset, path: Path, labels: Labels) -> MethodResult:
    truth = labels.poses.joints
    poses = dataset.benchmark.exchange.read([path], len(truth))
    if len(poses.joints) != len(truth):
        raise InputError(
            f"{path}: has {len(poses.joints)} frames, but the labels have {len(truth)}; give a row "
            "for every test frame"
        )
    if len(gaps := np.flatnonzero((np.isfinite(truth) & ~np.isfinite(poses.joints)).any((1, 2)))):
        raise InputError(
            f"{path}: has no numbers for frame {gaps[0]}; give every labelled frame some"
        )
    return MethodResult(str(path), poses, {"centres": "not stated in the file"})


def estimator_in(model: Path, hand_model: HandModel) -> Network:
    networks = [x for x in map(Network.load, weights_files(model)) if not x.card.is_detector]
    if len(networks) != 1:
        raise InputError(f"{model}: holds {len(networks)} estimators; give the file of one")
    if networks[0].card.traits.hand_model:
        check_hand_model(networks[0], hand_model)
    return networks[0]


def run_method(
    dataset: Dataset,
    name: str,
    runners: list[BenchmarkRunner],
    centres: str,
    mapped: bool,
) -> MethodResult:
    """`runners` has one for each of the dataset's folds. Other joints are always `mapped`."""
    benchmark, predictions, blind = dataset.benchmark, list[Prediction](), 0
    for runner, fold in zip(runners, dataset.folds().values(), strict=True):
        split = fold.open("test")
        runner.check_unseen(fold)
        fold_predictions, fold_blind = runner.run(split, Centres(centres, fold, "test", split))
        if mapped := mapped or runner.skeleton is not benchmark.skeleton:
            joint_map = runner.joint_map(fold)
            fold_predictions = [
                Prediction(joint_map @ x.joints, x.vertices, x.corners) for x in fold_predictions
            ]
        predictions, blind = predictions + fold_predictions, blind + fold_blind
    source = {"truth": "the true joints", "detector": "our detector"}.get(centres, centres)
    protocol: dict[str, Any] = {
        "centres": "none: the whole frame" if runner.sees_whole_frame else source
    }
    if blind:
        protocol["frames_without_a_centre"] = blind
    if mapped:
        protocol["joint_map"] = "fitted on the training labels"
    if benchmark.gives_wrist and runner.reads_color:
        protocol["wrist"] = "moved onto the one that the benchmark gives"
    return MethodResult(name, collected(predictions, len(benchmark.skeleton.names)), protocol)
