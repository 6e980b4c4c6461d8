"""Runs one estimator over a benchmark.

Weights that `HandTracker` can use alone are run by its own code. The networks as published give
no presence or side, and often other joints, so they share only its crops and its backend.
"""

from dataclasses import dataclass, replace
from math import pi
from pathlib import Path

import numpy as np
from tqdm import tqdm

from topohand.datasets.records import Poses, Sample, stacked
from topohand.datasets.registry import Dataset
from topohand.errors import InputError
from topohand.evaluation.crop_centres import UP, Centres
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, SKELETONS, WRIST, hand_length
from topohand.hand_model.layer import REACH_FROM_WRIST, HandModel
from topohand.images.color import ColorImage
from topohand.images.crop import WHOLE_FRAME_ORIGIN, Crop
from topohand.images.depth import DepthImage
from topohand.runtime.batching import BatchingPool
from topohand.runtime.card import COLOR_ESTIMATOR, DEPTH_ESTIMATOR, OBJECT_ESTIMATOR
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.estimator import AnyImage, estimate_hand, run_on_crop
from topohand.runtime.held_objects import estimate_object
from topohand.runtime.networks import ModelSet, Network, trained_for, weights_files
from topohand.tracker import Device, backend_for, threads_for

_MAP_FRAMES, _MAP_RIDGE = 1000, 1e-5
_BLIND_GUESS = np.array([0.0, 0.0, 0.5])


@dataclass(frozen=True)
class Prediction:
    """For one frame: the fields of `Poses`."""

    joints: np.ndarray | None
    vertices: np.ndarray | None = None
    corners: np.ndarray | None = None
    mesh_joints: np.ndarray | None = None

    def moved(self, scale: float, shift: np.ndarray | float = 0.0) -> "Prediction":
        return Prediction(*(None if x is None else x * scale + shift for x in vars(self).values()))


class BenchmarkRunner:
    """The one estimator, of any role, in the file or folder `model`, on one fold of a dataset."""

    def __init__(self, model: Path, fold: Dataset, hand_model: HandModel, device: Device) -> None:
        networks = [x for x in map(Network.load, weights_files(model)) if not x.card.is_detector]
        if len(networks) != 1:
            raise InputError(f"{model}: holds {len(networks)} estimators; give the file of one")
        network, card, self.fold = networks[0], networks[0].card, fold
        self._pool, self._traits = BatchingPool(threads_for(device)), card.traits
        backend, data = backend_for(device, self._pool), card.recipe.get("data")
        self.network = replace(network, run=backend(network)) if backend else network
        self.reads_color = card.role != DEPTH_ESTIMATOR
        self.skeleton = SKELETONS[card.traits.skeleton]
        self.sees_whole_frame = card.traits.whole_frame
        self.uses_given_wrist = (
            fold.benchmark.gives_wrist and self.reads_color and not self.sees_whole_frame
        )
        self._serves_tracker = card.traits.confidence and not card.why_benchmark_only
        self._finds_hands = self._serves_tracker and card.role != OBJECT_ESTIMATOR
        self._weights = ModelSet(model if self._finds_hands else None, hand_model, backend)
        self._needs_upright = not data or data["augmentation"]["roll"] < pi
        self._hand_model = trained_for(network, hand_model).without_forearm()
        self._fitter = self._weights.mesh_fitter() if card.role == COLOR_ESTIMATOR else None
        if data:
            self._check_unseen(data)

    def run(self, source: str, joint_map: np.ndarray | None) -> tuple[list[Prediction], int]:
        """A prediction for every test frame; and the number of frames that had no crop centre."""
        split, centres = self.fold.open("test"), Centres(source, self.fold, "test", self._weights)

        def predict(index: int) -> tuple[Prediction, bool]:
            found, is_blind = self._predict(index, sample := split.sample(index), centres)
            if joint_map is not None:
                found = Prediction(joint_map @ found.joints, found.vertices, found.corners)
            return self._on_given_wrist(found, sample), is_blind

        results = self._pool.map(predict, range(split.count))
        done = list(tqdm(results, total=split.count, disable=None, leave=False, delay=1))
        return [prediction for prediction, _ in done], sum(is_blind for _, is_blind in done)

    def joint_map(self) -> np.ndarray:
        """The benchmark's joints as blends of this network's, fitted on training frames alone."""
        self.fold.check_has_own_test_split()
        samples = self.fold.open("train").some_labelled(_MAP_FRAMES)
        centres = Centres("truth", self.fold, "train", self._weights)
        predictions = self._pool.map(
            lambda x: self._on_given_wrist(self._predict(0, x, centres)[0], x), samples
        )
        own, wanted = (np.array([x.joints for x in side]) for side in (predictions, samples))
        middles = own.mean(1, keepdims=True)
        own, wanted = (np.concatenate((x - middles).mT) for x in (own, wanted))
        ridge = _MAP_RIDGE * len(samples) * np.eye(own.shape[1])
        # Centred joints sum to zero, so these rows do too, and the centre is added back whole.
        return np.linalg.solve(own.T @ own + ridge, own.T @ wanted).T + 1 / own.shape[1]

    def true_crops(self, count: int) -> np.ndarray:
        """Depth crops of test frames, centred on their labels."""
        centres, rule, crops = Centres("truth", self.fold, "test"), self.network.card.crop, []
        for sample in self.fold.open("test").some_labelled(count):
            image = sample.image(color=False)
            if (roi := centres.roi(0, sample, image)) and isinstance(image, DepthImage):
                crops.append(
                    Crop.look_at(rule, roi.centre, roi.heading, np.array(roi.is_left)).cut(image)
                )
        return np.array(crops)

    def _check_unseen(self, data: dict) -> None:
        """`data` is what the card says of the training set."""
        fold, trained_on = self.fold, Dataset.parse(data["name"])
        if fold.overlaps_training_of(trained_on):
            raise InputError(
                f"{self.network.path}: trained on {trained_on}, which includes test frames of "
                f"{fold}; evaluate on {trained_on}, or train on the split to be scored"
            )
        if fold.name == trained_on.name == "own":
            if not (seen := data.get("fingerprints")):
                fold.check_has_own_test_split()
            elif {*seen} & {*fold.fingerprints("test", fold.open("test").count)}:
                raise InputError(
                    f"{self.network.path}: trained on frames of {fold.root} that it would be "
                    "scored on; keep those to learn from in train/, and others in test/"
                )

    def _predict(self, index: int, sample: Sample, centres: Centres) -> tuple[Prediction, bool]:
        image = sample.image(self.reads_color)
        if self.sees_whole_frame:
            return self._whole_frame(image, sample), False
        found = self._finds_hands and centres.source == "detector" and centres.detect(sample, image)
        if found and found.is_left == sample.is_left:
            return self._with_mesh(found), False
        known = centres.roi(index, sample, image)
        roi = known or HandROI(_BLIND_GUESS, UP, sample.is_left)
        if self._needs_upright and centres.file and (hand := centres.detect(sample, image)):
            roi = replace(roi, heading=hand.roi.heading)
        prediction = self._estimate(image, roi if self._needs_upright else replace(roi, heading=UP))
        if self._needs_upright and prediction.joints is not None:
            heading = self.skeleton.heading(prediction.joints)
            prediction = self._estimate(image, replace(roi, heading=heading))
        return prediction, known is None

    def _with_mesh(self, hand: HandEstimate) -> Prediction:
        fitted = self._fitter and self._fitter.fit(hand.joints, hand.is_left, hand.hints)
        return Prediction(hand.joints, fitted[0].vertices if fitted else None)

    def _estimate(self, image: AnyImage, roi: HandROI) -> Prediction:
        if self._finds_hands:
            return self._with_mesh(estimate_hand(self.network, image, roi))
        has_object = self._traits.points is not None
        unmirrored = replace(roi, is_left=False)
        crop, outputs = run_on_crop(self.network, image, unmirrored if has_object else roi)
        scale = roi.length / AVERAGE_HAND_LENGTH if self.reads_color else 1.0
        if has_object:
            points = crop.decode(outputs["pose"]) * scale
            if self._serves_tracker and isinstance(image, ColorImage):
                points[-8:] = estimate_object(self.network, image, None, roi).corners
            return self._hand_and_object(points, outputs, crop.crop_from_camera, roi.is_left)
        if "joints" in outputs:
            return Prediction(crop.decode(outputs["joints"]) * scale)
        mesh = self._posed(outputs, crop.crop_from_camera)
        assert mesh.joints is not None
        centre = roi.centre * (hand_length(mesh.joints) / roi.length)
        return mesh.moved(1.0, centre - mesh.joints.mean(0))

    def _whole_frame(self, image: AnyImage, sample: Sample) -> Prediction:
        assert isinstance(image, ColorImage)
        rule = self.network.card.crop
        outputs = self.network.run(image.resized(rule.size, rule.size).values)
        points = outputs["pose"] * (rule.cube / 2) + WHOLE_FRAME_ORIGIN
        return self._hand_and_object(points, outputs, np.eye(3), sample.is_left)

    def _hand_and_object(
        self, points: np.ndarray, outputs: dict, turn: np.ndarray, is_left: bool
    ) -> Prediction:
        """HOT-Net's mesh branch knows only right hands."""
        kind = self._traits.points
        mesh_joints = (
            self._posed(outputs, turn).joints if "palm" in outputs and not is_left else None
        )
        return Prediction(
            None if kind == "object" else points[:21],
            None,
            None if kind == "hand" else points[-8:],
            mesh_joints,
        )

    def _posed(self, outputs: dict, crop_from_camera: np.ndarray) -> Prediction:
        """The hand layer's mesh from its wrist, with joints where the benchmark has them."""
        posed = self._hand_model.articulated(*(outputs[x] for x in ("palm", "fingers", "shape")))
        joints, tips = posed.joints, self.fold.benchmark.mano_tips
        if tips:
            joints = joints / REACH_FROM_WRIST
            joints[4::4] = posed.vertices[list(tips)] if self._hand_model.is_mano else joints[4::4]
        return Prediction(joints @ crop_from_camera, posed.vertices @ crop_from_camera)

    def _on_given_wrist(self, prediction: Prediction, sample: Sample) -> Prediction:
        if not self.uses_given_wrist or sample.joints is None or prediction.joints is None:
            return prediction
        wrist, own = sample.joints[WRIST], prediction.joints[WRIST]
        # A hand layer knows its own size; any other hand grows with its distance.
        scale = wrist[2] / own[2] if self._traits.vote else 1.0
        return prediction.moved(scale, wrist - scale * own)


def collected(predictions: list[Prediction], joints: int) -> Poses:
    columns = zip(*(vars(x).values() for x in predictions), strict=True)
    known, vertices, corners, mesh_joints = map(stacked, columns)
    known = np.full((len(predictions), joints, 3), np.nan) if known is None else known
    return Poses(known, vertices, corners, mesh_joints)
