import json
from math import inf

import pytest

from topohand.images.crop import CropRule
from topohand.runtime.card import Card

RELEASED = {
    "format_version": 1,
    "role": "color-estimator",
    "model": {"crop": {"size": 112, "cube": 0.22}, "width": 96, "confidence": True},
    "recipe": {"minutes": inf},
    "trained": {"steps": 3, "seconds": 4},
    "scores": {"air": {"frames": 200, "found": 0.5}},
}


def card_with(**fields):
    return Card.from_json(json.dumps(RELEASED | fields))


def test_a_card_that_names_no_architecture_takes_that_of_its_role():
    assert card_with().architecture == "handgcnformer-mesh"
    assert card_with(role="object-estimator").architecture == "hot-net"
    assert card_with(architecture="another").architecture == "another"


def test_a_card_is_written_back_whole():
    written = json.loads(card_with(format_version=2).to_json()) | {"format_version": 1}
    assert written == RELEASED | {"architecture": "handgcnformer-mesh"}
    assert type(written["scores"]["air"]["frames"]) is int


def test_format_1_gets_the_constants_that_its_release_used():
    color, depth = (card_with(role=f"{kind}-estimator").calibration for kind in ("color", "depth"))
    assert (color.presence, color.shrinkage, color.easy_error) == ((0.75, 0.4, -5.8), 4.5, 0.008)
    assert depth.presence == (0.6, 1.1, -6.0)
    stored = card_with(format_version=2, calibration={"presence": [1, 2, 3]})
    assert stored.calibration.presence == (1, 2, 3)


def test_the_traits_come_from_the_models_config():
    card = card_with()
    assert card.crop == CropRule(112, 0.22)
    assert card.traits.confidence
    assert card.why_benchmark_only is None


@pytest.mark.parametrize(
    ("role", "model", "cause"),
    [
        ("depth-estimator", {"skeleton": "nyu"}, "joints of nyu"),
        ("object-estimator", {"whole_frame": True}, "tied to the camera"),
        ("object-estimator", {"points": "hand", "confidence": True}, "what a hand holds"),
    ],
)
def test_weights_for_benchmarks_only_say_why(role, model, cause):
    assert cause in card_with(role=role, model=model).why_benchmark_only
