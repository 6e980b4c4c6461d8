"""Weights files, and running them on ONNX Runtime.

A weights file is an ONNX graph whose parameters are stored in 16 or 8 bits under their torch
names, with a `Card` in its metadata.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from json import JSONDecodeError
from pathlib import Path
from threading import Lock

import msgspec
import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

from topohand.errors import InputError, error_context
from topohand.hand_model.fitting import MeshFitter
from topohand.hand_model.layer import OPEN_HAND, HandModel
from topohand.runtime.card import (
    CARD_KEY,
    COLOR_DETECTOR,
    COLOR_ESTIMATOR,
    DEPTH_DETECTOR,
    DEPTH_ESTIMATOR,
    OBJECT_ESTIMATOR,
    Card,
)

SHIPPED = Path(__file__).parent / "weights"

Backend = Callable[[np.ndarray], dict[str, np.ndarray]]
"""One image to the network's named outputs, none with a batch axis."""

_IDLE_OPTIMISERS = {"MatMulAddFusion", "CommonSubexpressionElimination", "ConstantSharing"}
"""These take a quarter of the loading time for no gain; the first even adds reshapes."""
_LOAD_ERRORS = tuple(
    getattr(onnxruntime_errors, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf", "NoSuchFile")
)


@dataclass(frozen=True)
class Network:
    path: Path
    card: Card
    run: Backend

    @classmethod
    def load(cls, path: Path) -> "Network":
        # For programs that imported ONNX Runtime before topohand could opt out.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # A second thread gains little on layers this small, loses more when its core is busy,
        # and does not survive a fork.
        options.intra_op_num_threads = 1
        remedy = "give a file that `topohand export` wrote"
        try:
            session = onnxruntime.InferenceSession(
                path, options, ["CPUExecutionProvider"], disabled_optimizers=_IDLE_OPTIMISERS
            )
            with error_context(path):
                card = Card.from_json(session.get_modelmeta().custom_metadata_map[CARD_KEY])
        except (*_LOAD_ERRORS, KeyError, JSONDecodeError, msgspec.ValidationError) as error:
            raise InputError(f"{path}: damaged, or not topohand weights; {remedy}") from error
        (given,), names = session.get_inputs(), [output.name for output in session.get_outputs()]

        def run(image: np.ndarray) -> dict[str, np.ndarray]:
            return dict(zip(names, session.run(names, {given.name: image}), strict=True))

        return cls(path, card, run)


@dataclass(frozen=True)
class ModalityNetworks:
    """For colour, or for depth."""

    detector: Network
    estimator: Network
    """Gives joints, presence, side and uncertainty."""
    refiner: Network | None
    """One that predicts pose and shape only, as published. They replace the estimator's."""
    hand_model: HandModel
    """Without skin: the layer that turns a refiner's pose and shape into joints."""


class ModelSet:
    """The networks in the file or folder `model`, and shipped ones for the other roles.

    A shipped network is loaded when an image first needs it. `backend` replaces ONNX Runtime.
    """

    def __init__(
        self,
        model: Path | None = None,
        hand_model: HandModel | None = None,
        backend: Callable[[Network], Backend] | None = None,
    ) -> None:
        self.hand_model, self._backend = hand_model or HandModel.open_hand(), backend
        self._given: dict[str, Network] = {}
        for network in map(Network.load, [] if model is None else weights_files(model)):
            if cause := network.card.why_benchmark_only:
                raise InputError(f"{network.path}: {cause}; use it with `topohand evaluate`")
            if (other := self._given.setdefault(network.card.role, network)) is not network:
                raise InputError(
                    f"{other.path} and {network.path} do the same job; give one of them"
                )
        self._trained_for = trained_for(self._given.get(COLOR_ESTIMATOR), self.hand_model)
        self._loaded, self._loading = dict[str, ModalityNetworks](), Lock()

    @property
    def depth(self) -> ModalityNetworks:
        return self._networks(DEPTH_DETECTOR, DEPTH_ESTIMATOR)

    @property
    def color(self) -> ModalityNetworks:
        return self._networks(COLOR_DETECTOR, COLOR_ESTIMATOR)

    @cached_property
    def objects(self) -> Network:
        return self._on_backend(self._given.get(OBJECT_ESTIMATOR) or shipped(OBJECT_ESTIMATOR))

    def mesh_fitter(self) -> MeshFitter:
        return MeshFitter(self.hand_model, takes_hints=self._trained_for is self.hand_model)

    def _networks(self, detector_role: str, estimator_role: str) -> ModalityNetworks:
        with self._loading:
            if estimator_role not in self._loaded:
                self._loaded[estimator_role] = self._load(detector_role, estimator_role)
        return self._loaded[estimator_role]

    def _load(self, detector_role: str, estimator_role: str) -> ModalityNetworks:
        estimator, refiner = self._given.get(estimator_role), None
        if estimator and not estimator.card.traits.confidence:
            refiner, estimator = self._on_backend(estimator), None
        return ModalityNetworks(
            self._on_backend(self._given.get(detector_role) or shipped(detector_role)),
            self._on_backend(estimator or shipped(estimator_role)),
            refiner,
            self._trained_for.joints_only(),
        )

    def _on_backend(self, network: Network) -> Network:
        return replace(network, run=self._backend(network)) if self._backend else network


def trained_for(estimator: Network | None, given: HandModel) -> HandModel:
    """The hand model whose pose and shape `estimator` gives; None stands for the shipped one."""
    wanted = (estimator and estimator.card.traits.hand_model) or OPEN_HAND
    if wanted == given.name:
        return given
    if estimator is None or wanted == OPEN_HAND:
        return HandModel.open_hand()
    raise InputError(
        f"{estimator.path}: these weights were trained for {wanted}, not for {given.name}; give "
        "that MANO file as the hand model"
    )


def shipped(role: str) -> Network:
    return Network.load(SHIPPED / f"{role}.onnx")


def weights_files(model: Path) -> list[Path]:
    if not model.exists():
        raise InputError(f"{model}: no such file or folder; check the path of the weights")
    if paths := sorted(model.glob("[!.]*.onnx")) if model.is_dir() else [model]:
        return paths
    raise InputError(f"{model}: holds no .onnx weights; run `topohand export` on a training run")
