"""Runs one estimator over a benchmark, through the crops and the backend that `predict` uses."""

from dataclasses import dataclass, replace
from math import pi

import numpy as np
from tqdm import tqdm

from topohand.datasets.records import Poses, Sample, Split, stacked
from topohand.datasets.registry import Benchmark, Dataset
from topohand.errors import InputError
from topohand.evaluation.crop_centres import UP, Centres
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, SKELETONS, WRIST, hand_length
from topohand.hand_model.fitting import MeshFitter, MeshHints
from topohand.hand_model.layer import REACH_FROM_WRIST, HandModel
from topohand.images.color import ColorImage
from topohand.images.crop import WHOLE_FRAME_ORIGIN, Crop
from topohand.images.depth import DepthImage
from topohand.runtime.card import COLOR_ESTIMATOR, DEPTH_ESTIMATOR
from topohand.runtime.estimate import HandROI
from topohand.runtime.estimator import AnyImage, run_on_crop
from topohand.runtime.networks import Network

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
    """An estimator of any role."""

    def __init__(self, network: Network, hand_model: HandModel, benchmark: Benchmark) -> None:
        self.network, self._benchmark = network, benchmark
        card, self._hand_model = network.card, hand_model.without_forearm()
        self._traits, data = card.traits, card.recipe.get("data")
        self.reads_color = card.role != DEPTH_ESTIMATOR
        self.skeleton = SKELETONS[card.traits.skeleton]
        self.sees_whole_frame = card.traits.whole_frame
        self._trained_on = data["name"] if data else ""
        self._needs_upright = not data or data["augmentation"]["roll"] < pi
        self._fitter = MeshFitter(hand_model) if card.role == COLOR_ESTIMATOR else None

    def check_unseen(self, fold: Dataset) -> None:
        """A fold's test subject is in the training set of every other fold."""
        if (
            fold.benchmark.has_folds
            and self._trained_on.startswith(f"{fold.name}:")
            and self._trained_on != str(fold)
        ):
            raise InputError(
                f"{self.network.path}: trained on {self._trained_on}, which includes the test "
                f"subject of {fold}; evaluate on {self._trained_on}, or train all the folds"
            )

    def run(self, split: Split, centres: Centres) -> tuple[list[Prediction], int]:
        """An answer for every frame; and the number of crops that had to be aimed blindly."""
        predictions, blind = [], 0
        for index, sample in enumerate(
            tqdm(split, total=split.count, disable=None, leave=False, delay=1)
        ):
            image = sample.image(self.reads_color)
            if self.sees_whole_frame:
                predictions.append(self._whole_frame(image, sample))
                continue
            roi = centres.roi(index, sample, image)
            blind += roi is None
            roi = roi or HandROI(_BLIND_GUESS, UP, sample.is_left)
            if self._needs_upright and centres.file:
                roi = replace(roi, heading=(centres.detected(sample, image) or roi).heading)
            predictions.append(self._on_given_wrist(self._predict(image, roi), sample))
        return predictions, blind

    def joint_map(self, dataset: Dataset) -> np.ndarray:
        """The benchmark's joints as blends of this network's, fitted on training frames alone."""
        chosen = _some_labelled(dataset.open("train"), _MAP_FRAMES)
        samples = list(chosen)
        predictions, _ = self.run(chosen, Centres("truth", dataset, "train", chosen))
        own, wanted = (np.array([x.joints for x in side]) for side in (predictions, samples))
        centres = own.mean(1, keepdims=True)
        own, wanted = (np.concatenate((x - centres).mT) for x in (own, wanted))
        ridge = _MAP_RIDGE * len(samples) * np.eye(own.shape[1])
        # Centred joints sum to zero, so these rows do too, and the centre is added back whole.
        return np.linalg.solve(own.T @ own + ridge, own.T @ wanted).T + 1 / own.shape[1]

    def true_crops(self, dataset: Dataset, count: int) -> np.ndarray:
        """Depth crops of test frames, aimed by their labels."""
        chosen, rule = _some_labelled(dataset.open("test"), count), self.network.card.crop
        centres, crops = Centres("truth", dataset, "test", chosen), []
        for sample in chosen:
            image = sample.image(color=False)
            if (roi := centres.roi(0, sample, image)) and isinstance(image, DepthImage):
                crops.append(
                    Crop.look_at(rule, roi.centre, roi.heading, np.array(roi.is_left)).cut(image)
                )
        return np.array(crops)

    def _predict(self, image: AnyImage, roi: HandROI) -> Prediction:
        if not self._needs_upright:
            return self._estimate_hand(image, replace(roi, heading=UP))
        prediction = self._estimate_hand(image, roi)
        if prediction.joints is None:
            return prediction
        return self._estimate_hand(
            image, replace(roi, heading=self.skeleton.heading(prediction.joints))
        )

    def _estimate_hand(self, image: AnyImage, roi: HandROI) -> Prediction:
        is_object_network = self._traits.points is not None
        crop, outputs = run_on_crop(
            self.network, image, replace(roi, is_left=False) if is_object_network else roi
        )
        scale = roi.length / AVERAGE_HAND_LENGTH if self.reads_color else 1.0
        if is_object_network:
            return self._hand_and_object(
                crop.decode(outputs["pose"]) * scale, outputs, crop.crop_from_camera, roi.is_left
            )
        if "joints" not in outputs:
            mesh = self._posed(outputs, crop.crop_from_camera)
            assert mesh.joints is not None
            centre = roi.centre * (hand_length(mesh.joints) / roi.length)
            return mesh.moved(1.0, centre - mesh.joints.mean(0))
        joints = crop.decode(outputs["joints"]) * scale
        if not self._fitter:
            return Prediction(joints)
        hints = MeshHints(outputs["fingers"], outputs["shape"])
        return Prediction(joints, self._fitter.fit(joints, roi.is_left, hints)[0].vertices)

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
        joints, tips = posed.joints, self._benchmark.mano_tips
        if tips:
            joints = joints / REACH_FROM_WRIST
            joints[4::4] = posed.vertices[list(tips)] if self._hand_model.is_mano else joints[4::4]
        return Prediction(joints @ crop_from_camera, posed.vertices @ crop_from_camera)

    def _on_given_wrist(self, prediction: Prediction, sample: Sample) -> Prediction:
        is_given = self._benchmark.gives_wrist and self.reads_color
        if not is_given or sample.joints is None or prediction.joints is None:
            return prediction
        wrist, own = sample.joints[WRIST], prediction.joints[WRIST]
        # A hand layer knows its own size; any other hand grows with its distance.
        scale = wrist[2] / own[2] if self._traits.vote else 1.0
        return prediction.moved(scale, wrist - scale * own)


def collected(predictions: list[Prediction], joints: int) -> Poses:
    known, *rest = map(stacked, zip(*(vars(x).values() for x in predictions), strict=True))
    return Poses(np.full((len(predictions), joints, 3), np.nan) if known is None else known, *rest)


def _some_labelled(split: Split, most: int) -> Split:
    rows = np.unique(np.linspace(0, split.count - 1, most, dtype=int)).tolist()
    samples = [
        x for x in map(split.sample, rows) if x.joints is not None and np.isfinite(x.joints).all()
    ]
    return Split(len(samples), samples.__getitem__)
