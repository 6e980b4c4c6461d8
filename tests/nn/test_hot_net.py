from dataclasses import replace

import pytest
import torch

from topohand.images.crop import CropRule
from topohand.nn.hot_net import HOTNet, HOTNetConfig
from topohand.synth.dice import Dice
from topohand.train import loop
from topohand.train.ablations import variants
from topohand.train.data.sources import DataSources, TrainingAssets
from topohand.train.distributed import ProcessGroup
from topohand.train.optimisation import Optimisation
from topohand.train.presets import PRESETS

CPU = torch.device("cpu")
SMALL = {"backbone": "resnet10t", "crop": CropRule(32, 0.3), "width": 24, "heads": 2}
SMALL |= {"encoder_layers": 1, "decoder_layers": 1, "frozen_stages": 3}
PAPER, COMPACT = (
    replace(recipe, model=replace(recipe.model, **SMALL), batch_size=4)
    for recipe in (PRESETS["hot-net-paper"][1], PRESETS["object-compact"][1])
)
ROWS = ["whole", "graph", "autoregressive", "hand-only", "object-only"]
IMAGES = torch.randint(
    256, (2, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
)


@pytest.fixture(scope="module")
def batch():
    return PAPER.render(Dice(0), DataSources(PAPER.scenes, CPU, TrainingAssets()), 8)


def test_the_published_network():
    network = HOTNet(HOTNetConfig()).eval()
    with torch.no_grad():
        estimate = network(torch.zeros(1, 224, 224, 3, dtype=torch.uint8))
    pools = [
        x.out_features
        for name, x in network.extractor.named_modules()
        if name.split(".")[-1] == "pool"
    ]
    assert estimate.pose.shape == estimate.reference.shape == (1, 29, 3)
    assert network.graph_encoder[0].linear.in_features == 2048 + 2
    assert (len(network.graph_encoder), len(network.encoder), len(network.decoder)) == (6, 6, 6)
    assert pools == [15, 7, 4, 2, 1]


def test_the_autoregressive_decoder_sees_only_earlier_points_and_predicts_them_in_turn():
    network = variants(PAPER, [3])["autoregressive"].network().eval()
    with torch.no_grad():
        estimate = network(IMAGES)
        torch.testing.assert_close(
            network.continuations(estimate, estimate.pose[:, :-1]), estimate.pose
        )
        disturbed = estimate.pose[:, :-1] + (torch.arange(28) == 10)[:, None]
        changes = (network.continuations(estimate, disturbed) - estimate.pose).abs().amax((0, 2))
    assert changes[:11].max() < 1e-5 < changes[11:].min()


def terms_for(recipe, batch, points):
    """The loss of a network that answers `points`, each in 3D and then in the image."""
    network = recipe.network()
    estimate = network(IMAGES.repeat(4, 1, 1, 1))
    answer = replace(
        estimate, pose=points[..., :3], reference=points[..., :3], pixels=points[..., 3:]
    )
    return {name: term.item() for name, term in recipe.loss(network, answer, batch).items()}


def test_any_right_order_of_the_corners_costs_nothing_and_a_wrong_one_does(batch):
    samples = batch.samples
    assert samples.holds.sum() > 2
    for way in (0, 5, 23):
        terms = terms_for(PAPER, batch, torch.cat([samples.joints, samples.corners[:, way]], dim=1))
        assert terms.pop("mesh") > 0
        assert max(terms.values()) < 1e-4
    twisted = torch.cat([samples.joints, samples.corners[:, 0, [0, 1, 2, 3, 5, 4, 7, 6]]], dim=1)
    assert terms_for(PAPER, batch, twisted)["pose"] > 0.1


def test_the_losses_have_the_weights_of_equation_9(batch):
    """3 mm and 2 pixels on every axis, which moves no bone."""
    shift = torch.tensor([3 / 150] * 3 + [2 / 16] * 2)
    terms = terms_for(
        PAPER, batch, torch.cat([batch.samples.joints, batch.samples.corners[:, 0]], 1) + shift
    )
    del terms["mesh"]
    assert terms == pytest.approx({"2d": 0.4, "pose": 2.5, "reference": 0.25, "bones": 0}, abs=0.01)


def test_each_structural_loss_can_be_turned_off(batch):
    larger = torch.cat([batch.samples.joints, batch.samples.corners[:, 0]], dim=1) * 1.2
    assert terms_for(PAPER, batch, larger)["bones"] > 0.3
    assert terms_for(replace(PAPER, bone_length_loss=False), batch, larger)["bones"] < 1e-6
    turned = -larger / 1.2
    assert terms_for(PAPER, batch, turned)["bones"] > 0.1
    assert terms_for(replace(PAPER, bone_direction_loss=False), batch, turned)["bones"] < 1e-6
    assert "mesh" not in terms_for(
        replace(PAPER, model=replace(PAPER.model, mesh_branch=False)), batch, larger
    )


def test_the_first_stage_trains_only_the_2d_and_the_reference_pose():
    trainer = loop.Trainer(PAPER, ProcessGroup(0, 1, CPU), TrainingAssets(), False, False)
    decoder, extractor = trainer.network.project.weight, trainer.network.extractor.up.linear.weight
    for step, decoder_learns in ((0, False), (PAPER.steps // 2, True)):
        before, trainer.step = (decoder.clone(), extractor.clone()), step
        trainer.advance()
        assert (decoder != before[0]).any() == decoder_learns
        assert (extractor != before[1]).any()


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("base", [PAPER, COMPACT], ids=["paper", "compact"])
def test_every_ablation_learns_a_repeated_batch(batch, base, row):
    torch.manual_seed(0)
    recipe, losses = variants(base, [3, 4])[row], []
    network = recipe.network()
    (optimiser,) = Optimisation("adamw", 2e-3).build(network)
    for _ in range(8):
        optimiser.zero_grad()
        losses.append(sum(recipe.loss(network, network(IMAGES.repeat(4, 1, 1, 1)), batch).values()))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.9 * losses[0]


def test_one_command_trains_and_scores_every_row(topohand, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "object-compact", ("", replace(COMPACT, imagenet_start=False)))
    options = (
        "--steps",
        1,
        "--batch-size",
        2,
        "--samples",
        8,
        "--out",
        tmp_path,
        "--json",
        "--tables",
        3,
        4,
    )
    rows = {row.pop("row"): row for row in topohand("ablate", "object-compact", *options).rows}
    assert list(rows) == ROWS
    assert rows["graph"].keys() == {"hand_mm", "corners_mm", "million_parameters", "latency_ms"}
    assert ("corners_mm" in rows["hand-only"], "hand_mm" in rows["object-only"]) == (False, False)
    again = topohand("ablate", "object-compact", *options).rows
    assert again[0]["hand_mm"] == rows["whole"]["hand_mm"]
