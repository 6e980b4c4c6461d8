import json
from pathlib import Path

import onnx
import pytest

from tests.support import staging
from topohand import HandTracker, InputError
from topohand.images.frame import Frame
from topohand.nn.registry import rebuild
from topohand.runtime.networks import SHIPPED, ModelSet, Network
from topohand.runtime.search.rgbd import Search
from topohand.train.checkpoints import Checkpoint
from topohand.train.export import amend_card, export
from topohand.train.presets import PRESETS
from topohand.train.rendered_scores import TEST_SETS, score

TRUTH = staging.hand((0.1, 0.1, 0.7), left=True, turn=(0.3, 0.4, 0.5))
IMAGES = {"depth": staging.millimetres(TRUTH), "color": staging.photo(TRUTH)}


def joints_by(weights, kind):
    frame = Frame.checked(
        **{"color": None, "depth": None, kind: IMAGES[kind]}, camera=staging.CAMERA
    )
    (estimate,) = Search(weights, frame, 0.18).find(2)
    return estimate.joints


@pytest.mark.parametrize("name", ["air", "table", "empty", "rgbd-table", "color-dark", "grasps"])
def test_the_shipped_weights_score_what_their_cards_say(name):
    files = SHIPPED.glob(f"{TEST_SETS[name].subject}-*.onnx")
    stored, *others = (Network.load(file).card.scores[name] for file in files)
    assert all(other == stored for other in others)
    assert score(None, name, stored["frames"]) == pytest.approx(stored, rel=0.03, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "presets", "limit_mm"),
    [
        ("depth", ("depth-detector", "depth-compact"), 0.1),
        # The ranges of int8 are measured again, so it rounds another way.
        ("color", ("color-detector", "mesh-compact"), 2.0),
    ],
)
def test_exporting_the_shipped_networks_again_changes_nothing(tmp_path, kind, presets, limit_mm):
    shipped = getattr(ModelSet(), kind)
    for preset, network in zip(presets, (shipped.detector, shipped.estimator), strict=True):
        path = tmp_path / network.path.name
        export(Checkpoint.capture(PRESETS[preset][1], 1, 1.0, rebuild(network), []), path)
        amend_card(path, calibration=network.card.calibration)
        assert str(Path(__file__).parents[2]).encode() not in path.read_bytes()
    exported = getattr(ModelSet(tmp_path), kind)
    assert exported.detector.path.parent == exported.estimator.path.parent == tmp_path
    joints = (joints_by(weights, kind) for weights in (ModelSet(tmp_path), ModelSet()))
    assert staging.gap_at_one_distance_mm(*joints) < limit_mm


def test_uncertainty_is_within_a_fifth_of_the_error_on_every_rendered_set():
    cards = [Network.load(file).card for file in SHIPPED.glob("*.onnx")]
    sets = {name: x for card in cards for name, x in card.scores.items() if name != "empty"}
    ratios = {name: x["uncertainty_mm"] / x["error_mm"] for name, x in sets.items()}
    assert ratios == pytest.approx(dict.fromkeys(TEST_SETS.keys() - {"empty"}, 1), abs=0.2)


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
    newer = json.dumps({"format_version": 99, "role": ["of", "another", "type"]})
    for properties, cause in (
        ({}, "not topohand weights"),
        ({"topohand": "{"}, "damaged"),
        ({"topohand": '{"format_version": 1}'}, "damaged"),
        ({"topohand": newer}, "weights.onnx: written by a newer"),
    ):
        onnx.helper.set_model_props(model, properties)
        onnx.save(model, path)
        assert_refused(path, cause)
    for name in ("weights.onnx", "copy.onnx"):
        (tmp_path / name).write_bytes(source.read_bytes())
    assert_refused(tmp_path, "same job")
