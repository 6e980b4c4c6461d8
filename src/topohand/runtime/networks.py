"""Weights files, and running them on ONNX Runtime.

A weights file is an ONNX graph whose parameters are stored in 16 bits under their torch names,
with a JSON card in its metadata that says what the network is for and how it was trained.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

from topohand.errors import InputError

FORMAT_VERSION = 1
CARD_KEY = "topohand"
DETECTOR, ESTIMATOR = "depth-detector", "depth-estimator"
SHIPPED = Path(__file__).parent / "weights"

Backend = Callable[[np.ndarray], dict[str, np.ndarray]]
"""One picture to the network's named outputs, none with a batch axis."""

_LOAD_ERRORS = tuple(
    getattr(onnxruntime_errors, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf", "NoSuchFile")
)


@dataclass(frozen=True)
class Network:
    path: Path
    card: dict[str, Any]
    run: Backend

    @classmethod
    def load(cls, path: Path) -> "Network":
        # For programs that imported ONNX Runtime before topohand could opt out.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Layers this small gain little from a second thread, which would spin on a robot's CPU.
        options.intra_op_num_threads = 1
        remedy = "give a file that `topohand export` wrote"
        try:
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            card = json.loads(session.get_modelmeta().custom_metadata_map[CARD_KEY])
        except (*_LOAD_ERRORS, KeyError) as error:
            raise InputError(f"{path}: damaged, or not topohand weights; {remedy}") from error
        if card["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: written by a newer topohand; upgrade to read it")
        names = [output.name for output in session.get_outputs()]

        def run(depth: np.ndarray) -> dict[str, np.ndarray]:
            return dict(zip(names, session.run(names, {"depth": depth}), strict=True))

        return cls(path, card, run)


@dataclass(frozen=True)
class Networks:
    detector: Network
    estimator: Network
    """Gives joints, presence, side and uncertainty."""
    refiner: Network | None = None
    """An estimator that gives only joints, as published. It has the last word on them."""

    def moved(self, backend: Callable[[Network], Backend]) -> "Networks":
        """The same weights on another backend."""

        def move(network: Network) -> Network:
            return replace(network, run=backend(network))

        refiner = self.refiner and move(self.refiner)
        return Networks(move(self.detector), move(self.estimator), refiner)


def load_networks(model: Path | None = None) -> Networks:
    """The networks in the file or folder `model`, and shipped ones for the roles it leaves."""
    given: dict[str, Network] = {}
    for network in map(Network.load, [] if model is None else weights_files(model)):
        if (twin := given.setdefault(network.card["role"], network)) is not network:
            raise InputError(f"{twin.path} and {network.path} do the same job; give one of them")
    refiner = None
    if ESTIMATOR in given and not given[ESTIMATOR].card["model"]["confidence"]:
        refiner = given.pop(ESTIMATOR)
    detector, estimator = (
        given.get(role) or Network.load(SHIPPED / f"{role}.onnx") for role in (DETECTOR, ESTIMATOR)
    )
    return Networks(detector, estimator, refiner)


def weights_files(model: Path) -> list[Path]:
    if not model.exists():
        raise InputError(f"{model}: no such file or folder; check the path of the weights")
    if paths := sorted(model.glob("[!.]*.onnx")) if model.is_dir() else [model]:
        return paths
    raise InputError(f"{model}: holds no .onnx weights; run `topohand export` on a training run")
