"""The MediaPipe trunk in int8."""

import numpy as np
import onnx
import torch

from topohand.nn.landmark_trunk import brightened
from topohand.nn.registry import rebuild
from topohand.runtime.card import COLOR_ESTIMATOR
from topohand.runtime.networks import shipped
from topohand.synth.color_samples import composite, render_color_crops
from topohand.synth.dice import Dice
from topohand.synth.render.shading import Shader
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix
from topohand.train.presets import PRESETS
from topohand.train.quantisation import calibration_crops, frozen_stages_in_int8

NETWORK = shipped(COLOR_ESTIMATOR)


def test_no_pair_of_products_can_overflow_16_bits():
    """A CPU without VNNI adds them so, and would saturate."""
    graph = onnx.load(NETWORK.path).graph
    stored = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    kernels = [stored[node.input[3]] for node in graph.node if node.op_type == "QLinearConv"]
    assert len(kernels) == 47
    assert 2 * 255 * max(abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


def test_int8_scores_within_3_percent_of_the_floats_that_a_gpu_runs():
    rng, sampler = Dice(7), SceneSampler(SceneMix(rooms=False, empty=0))
    shader, rule = Shader(sampler.model), NETWORK.card.crop
    crops, _ = render_color_crops(rng, sampler.sample(rng, 96), shader, rule, 0.0, 0.0)
    images = composite(rng, crops.layers, shader, 0.3, is_piece=False)[crops.has_hand]
    with torch.no_grad():
        floats = rebuild(NETWORK)(images).placed.poses[-1].numpy()
    rounded = np.array([NETWORK.run(image)["joints"] for image in images.numpy()])
    truth = crops.joints[crops.has_hand].numpy()
    errors = [np.linalg.norm(joints - truth, axis=2).mean() for joints in (rounded, floats)]
    assert abs(errors[0] / errors[1] - 1) < 0.03


def test_training_starts_from_the_shipped_trunk_and_runs_its_frozen_stages_in_int8():
    trunk = PRESETS["mesh-compact"][1].network(pretrained=True).backbone
    images = brightened(calibration_crops(NETWORK.card.crop)[:4])
    exact = rebuild(NETWORK).backbone.frozen_maps(images)
    for ours, theirs in zip(
        frozen_stages_in_int8(trunk, NETWORK.card.crop)(images), exact, strict=True
    ):
        assert 0 < (ours - theirs).std() < 0.15 * theirs.std()
