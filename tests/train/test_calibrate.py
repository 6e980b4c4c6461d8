"""Export's fits must find constants that the test plants."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.support.staging import hand
from topohand.geometry.skeleton import scale_to_length
from topohand.runtime.card import Calibration
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.networks import SHIPPED, Network
from topohand.synth.labelled_frames import TrueHand
from topohand.train import calibrate
from topohand.train.export import amend_card

JOINTS = scale_to_length(hand().joints.astype(float))
ESTIMATE = HandEstimate(JOINTS, np.full(21, 0.01), 0.18, 0.0, True, 0.0, True, False, None, 0.02)


def test_the_length_and_the_errors_are_recovered():
    random, hands = np.random.default_rng(0), []
    for doubt in random.uniform(0.003, 0.02, 400):
        too_far = np.exp(0.02 + 4 * (doubt - 0.003) + random.laplace(0, 0.01))
        misses = random.normal(size=(21, 3))
        misses *= 1.5 * doubt / np.linalg.norm(misses, axis=1, keepdims=True)
        joints = (JOINTS + misses - misses.mean(0)) * too_far
        hands.append((replace(ESTIMATE, joints=joints, uncertainty=np.full(21, doubt)), JOINTS))
    expected = {"length_bias": 0.02, "shrinkage": 4, "size_error_gain": 0.5, "error_gain": 1.5}
    fitted = calibrate._fit_errors(hands, is_color=True)
    assert fitted == pytest.approx(expected | {"easy_error": 1.0}, rel=0.15)


def test_a_network_too_sure_of_the_side_is_toned_down():
    random = np.random.default_rng(0)
    logits = random.normal(0, 6, 3000)
    is_left = random.random(3000) < 1 / (1 + np.exp(-0.5 * logits))
    pairs = zip(logits.tolist(), is_left.tolist(), strict=True)
    hands = [(ESTIMATE.with_side(logit), TrueHand(JOINTS, left)) for logit, left in pairs]
    assert calibrate._fit_side(hands)["side_gain"] == pytest.approx(0.5, abs=0.05)


def test_few_false_hands_pass_the_fitted_score():
    random, examples = np.random.default_rng(0), []
    for truth, mean in [(TrueHand(JOINTS, True), 6), (None, 1)] * 500:
        own, detector = random.normal(mean, 2, 2).tolist()
        examples.append(
            calibrate._Example(replace(ESTIMATE, presence_logit=own), detector, truth, True)
        )
    weights = calibrate._fit_presence(examples, images=400)
    passed = np.array([example.features @ weights > 1e-9 for example in examples])
    assert passed[1::2].sum() <= 0.005 * 400
    assert passed[::2].mean() > 0.7


def test_calibrating_stores_new_constants_in_the_weights(tmp_path):
    path = tmp_path / "color-estimator.onnx"
    shutil.copy(SHIPPED / path.name, path)
    amend_card(path, calibration=Calibration(error_gain=9.0, length_bias=0.5))
    calibrate.calibrate(path, path, frames=40)
    stored = Network.load(path).card.calibration
    assert 0.7 < stored.error_gain < 2
    assert abs(stored.length_bias) < 0.1
