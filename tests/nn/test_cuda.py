"""The GPU backend. All but the replay of CUDA graphs can be checked on a CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support import staging
from topohand import HandTracker, InputError
from topohand.images.color import ColorImage
from topohand.images.frame import Frame
from topohand.nn.cuda import accelerate
from topohand.nn.registry import named_outputs, rebuild
from topohand.runtime.batching import BatchingPool
from topohand.runtime.card import COLOR_ESTIMATOR
from topohand.runtime.estimate import HandROI
from topohand.runtime.estimator import run_on_crop
from topohand.runtime.networks import SHIPPED, ModelSet, Network
from topohand.runtime.search.rgbd import Search
from topohand.train.checkpoints import Checkpoint
from topohand.train.export import export
from topohand.train.presets import PRESETS

HANDS = [staging.hand((x, 0.1, 0.7), left=x > 0, turn=(0.3, x, 0.5)) for x in (-0.1, 0.05, 0.15)]
PAINTERS = {"depth": staging.millimetres, "color": staging.photo}
# On a CPU the colour trunk rounds to 8 bits; torch has the same weights, but does not round.
AGREEMENT_MM = {"depth": 0.5, "color": 2.0}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
each_network = pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.onnx")), ids=lambda x: x.stem)


def images_for(network, count):
    side = 64 if network.card.is_detector else network.card.crop.size
    random = np.random.default_rng(0)
    if network.card.role.startswith("depth"):
        return random.uniform(0.3, 1, (count, side, side)).astype(np.float32)
    return random.integers(0, 256, (count, side, side, 3), np.uint8)


@each_network
def test_a_batch_in_torch_gives_what_onnx_runtime_gives_one_by_one(path, tmp_path):
    images = images_for(network := Network.load(path), 3)
    if network.card.role == COLOR_ESTIMATOR:
        recipe, path = PRESETS["mesh-compact"][1], tmp_path / "float.onnx"
        export(Checkpoint.capture(recipe, 1, 1.0, rebuild(network), []), path, int8=False)
        network = Network.load(path)
    with torch.no_grad():
        together = named_outputs(rebuild(network)(torch.from_numpy(images)))
    for row, image in enumerate(images):
        alone = network.run(image)
        assert alone.keys() == together.keys()
        for name, values in alone.items():
            np.testing.assert_allclose(together[name][row], values, rtol=2e-3, atol=2e-3)


@each_network
def test_no_network_asks_anything_of_the_host_which_a_cuda_graph_would_forbid(path):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            calls.append(str(operator))
            return operator(*arguments, **(options or {}))

    calls, network = [], Network.load(path)
    module, images = rebuild(network), torch.from_numpy(images_for(network, 2))
    with torch.no_grad(), Watch():
        module(images)
    assert "aten.convolution.default" in calls
    # A tensor made from Python's numbers, a number read back, and a shape that depends on data.
    assert not [
        x for x in calls if x.split(".")[1] in ("lift_fresh", "_local_scalar_dense", "nonzero")
    ]


@pytest.mark.parametrize("kind", PAINTERS)
def test_the_backend_in_batches_agrees_with_onnx_runtime_from_the_raw_frame(kind):
    def joints_by(weights, hand):
        images = {"color": None, "depth": None, kind: PAINTERS[kind](hand)}
        (estimate,) = Search(weights, Frame.checked(**images, camera=staging.CAMERA), 0.18).find(2)
        return estimate.joints

    pool, plain = BatchingPool(4), ModelSet()
    batched = ModelSet(backend=lambda network: pool.batching(accelerate(network, "cpu")))
    for hand, joints in zip(HANDS, pool.map(lambda x: joints_by(batched, x), HANDS), strict=True):
        assert (
            0 < staging.gap_at_one_distance_mm(joints, joints_by(plain, hand)) < AGREEMENT_MM[kind]
        )


def test_a_network_that_aims_no_crop_runs_in_half_precision_within_half_a_millimetre():
    network = Network.load(SHIPPED / "object-estimator.onnx")
    backend = BatchingPool(1).batching(accelerate(network, "cpu"))
    image = ColorImage(staging.photo(HANDS[0]), staging.CAMERA)
    roi = HandROI.at(HANDS[0].joints, False, 0.18)
    (crop, half), (_, single) = (
        run_on_crop(x, image, roi) for x in (replace(network, run=backend), network)
    )
    # Single precision in torch differs from ONNX Runtime by far less than the lower limit.
    assert 0.005 < staging.gap_mm(crop.decode(half["pose"]), crop.decode(single["pose"])) < 0.5


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", PAINTERS)
def test_cuda_agrees_with_the_cpu_before_and_after_its_graphs_are_captured(kind, compiled):
    on_gpu = HandTracker(staging.CAMERA, device="cuda", compiled=compiled)
    on_cpu = HandTracker(staging.CAMERA)
    for hand in 3 * HANDS:
        images = {kind: PAINTERS[kind](hand)}
        (ours,), (expected,) = on_gpu.detect(**images), on_cpu.detect(**images)
        assert staging.gap_at_one_distance_mm(ours.joints, expected.joints) < AGREEMENT_MM[kind]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(InputError, match="no CUDA GPU"):
        HandTracker(staging.CAMERA, device="cuda")


def test_compiling_for_the_cpu_is_refused():
    with pytest.raises(InputError, match="only the device cuda"):
        HandTracker(compiled=True)
