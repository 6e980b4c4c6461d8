import json
from functools import partial
from pathlib import Path

import onnx
import pytest
import staging
import torch

from topohand import HandTracker, InputError
from topohand.depth import DepthPicture
from topohand.nn.backend import on_torch, rebuild
from topohand.runtime.finder import Finder
from topohand.runtime.networks import SHIPPED, Network, load_networks
from topohand.train.checkpoints import Checkpoint
from topohand.train.export import export
from topohand.train.presets import PRESETS
from topohand.train.scoring import TEST_SETS, score

DEPTH = staging.millimetres(staging.hand((0.1, 0.1, 0.7), left=True, turn=(0.3, 0.4, 0.5)))


def joints_by(networks):
    (sighting,) = Finder(networks).find(DepthPicture.checked(DEPTH, staging.CAMERA), 2)
    return sighting.joints


@pytest.mark.parametrize("test_set", TEST_SETS)
def test_the_shipped_weights_score_what_their_cards_say(test_set):
    networks = load_networks()
    stored = networks.estimator.card["scores"][test_set]
    assert stored == networks.detector.card["scores"][test_set]
    assert score(None, test_set, stored["frames"]) == pytest.approx(stored, rel=0.03, abs=0.02)


def test_torch_and_onnx_runtime_agree_from_the_raw_frame():
    networks = load_networks()
    on_cpu = networks.moved(partial(on_torch, device="cpu"))
    assert staging.gap_mm(joints_by(networks), joints_by(on_cpu)) < 0.1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_agrees_with_the_cpu():
    (hand,) = HandTracker(staging.CAMERA, device="cuda").detect(depth=DEPTH)
    assert staging.gap_mm(hand.joints, joints_by(load_networks())) < 0.5


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(InputError, match="no CUDA GPU"):
        HandTracker(staging.CAMERA, device="cuda")


def test_exporting_the_shipped_networks_again_changes_nothing(tmp_path):
    shipped = load_networks()
    for preset, network in {
        "depth-detector": shipped.detector,
        "depth-compact": shipped.estimator,
    }.items():
        checkpoint = Checkpoint.capture(PRESETS[preset][1], 1, 1.0, rebuild(network), [])
        export(checkpoint, tmp_path / network.path.name)
        assert (
            str(Path(__file__).parents[1]).encode()
            not in (tmp_path / network.path.name).read_bytes()
        )
    exported = load_networks(tmp_path)
    assert exported.detector.path.parent == exported.estimator.path.parent == tmp_path
    assert staging.gap_mm(joints_by(exported), joints_by(shipped)) < 0.1


def test_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 24e6


def test_unusable_weights_are_refused(tmp_path):
    path, source = tmp_path / "weights.onnx", SHIPPED / "depth-detector.onnx"

    def assert_refused(model, cause):
        with pytest.raises(InputError, match=cause):
            HandTracker(model=model)

    assert_refused(path, "no such file")
    assert_refused(tmp_path, "holds no .onnx")
    for content in (b"", b"not weights", source.read_bytes()[:9999]):
        path.write_bytes(content)
        assert_refused(path, "damaged")
    model = onnx.load(source)
    newer = json.dumps(Network.load(source).card | {"format_version": 99})
    for properties, cause in (({}, "not topohand weights"), ({"topohand": newer}, "newer")):
        onnx.helper.set_model_props(model, properties)
        onnx.save(model, path)
        assert_refused(path, cause)
    for name in ("weights.onnx", "copy.onnx"):
        (tmp_path / name).write_bytes(source.read_bytes())
    assert_refused(tmp_path, "same job")
