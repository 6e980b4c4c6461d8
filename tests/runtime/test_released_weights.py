"""Weights of format 1, as commit 2eeb5af wrote them, give what they gave then.

The archive holds that commit's colour and object networks. Their graphs and cards are untouched,
and their parameters are replaced by a repeating pattern, so that they compress. `expected.json`
has that commit's own results on `IMAGE`. Never write these files again.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from topohand import Camera, HandTracker
from topohand.images.color import ColorImage
from topohand.nn.registry import named_outputs, rebuild
from topohand.runtime.estimate import HandROI
from topohand.runtime.estimator import estimate_hand
from topohand.runtime.held_objects import estimate_object
from topohand.runtime.networks import ModelSet, Network

_GRADIENTS = (np.indices((96, 128, 3)) * np.array([3, 5, 40])[:, None, None, None]).sum(0)
IMAGE = ColorImage(_GRADIENTS.astype("u1"), Camera(200, 200, 63.5, 47.5))
ROI = HandROI(np.array([0, 0, 0.6]), np.array([0, -1.0, 0]), is_left=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("released_weights.tar.xz")) as archive:
        archive.extractall(path, filter="data")
    return path


def test_each_network_gives_its_old_result(folder):
    weights, expected = ModelSet(folder), json.loads((folder / "expected.json").read_text())
    found = {
        "votes": weights.color.detector.run(IMAGE.values)["logit"],
        "joints": estimate_hand(weights.color.estimator, IMAGE, ROI).joints,
        "corners": estimate_object(weights.objects, IMAGE, None, ROI).corners,
    }
    for name, values in found.items():
        assert values == pytest.approx(np.array(expected[name]), abs=1e-3), name


def test_a_tracker_runs_them(folder):
    tracker = HandTracker(model=folder, mesh=True, objects=True)
    assert tracker.detect(IMAGE.values) == tracker.track(IMAGE.values) == []


@pytest.mark.parametrize("role", ["color-detector", "color-estimator", "object-estimator"])
def test_torch_rebuilds_them_for_a_gpu_or_for_further_training(folder, role):
    network = Network.load(folder / f"{role}.onnx")
    side = 96 if network.card.is_detector else network.card.crop.size
    image = np.resize(IMAGE.values, (side, side, 3))
    with torch.no_grad():
        rebuilt = named_outputs(rebuild(network)(torch.tensor(image)[None]))
    for name, values in network.run(image).items():
        assert rebuilt[name][0].numpy() == pytest.approx(values, rel=1e-3, abs=1e-3), name
