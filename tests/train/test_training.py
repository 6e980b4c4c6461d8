import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import staging
from topohand import HandTracker, InputError
from topohand.images.crop import CropRule
from topohand.nn.registry import rebuild
from topohand.runtime.networks import SHIPPED, ModelSet, Network
from topohand.train import loop
from topohand.train.checkpoints import FILE_NAME, Checkpoint
from topohand.train.data import batches
from topohand.train.data.sources import TrainingAssets
from topohand.train.distributed import ProcessGroup
from topohand.train.muon import orthogonalise
from topohand.train.optimisation import Optimisation
from topohand.train.presets import COMPACT, PRESETS

ALONE = (ProcessGroup(0, 1, torch.device("cpu")), TrainingAssets())
SMALL = replace(
    COMPACT, crop=CropRule(48, 0.27), small_widths=(8, 16, 16), width=24, decoder_layers=1
)
RECIPE = replace(PRESETS["depth-compact"][1], model=SMALL, steps=5, batch_size=4, echoes=0)
BRIEFLY = ("--steps", 2, "--batch-size", 2)


def test_orthogonalising_keeps_directions_and_evens_out_sizes():
    matrices = torch.randn(3, 40, 12, generator=torch.Generator().manual_seed(0))
    u, _, vt = torch.linalg.svd(matrices, full_matrices=False)
    in_own_basis = u.mT @ orthogonalise(matrices) @ vt.mT
    assert (in_own_basis - torch.eye(12)).abs().max() < 0.35


def test_schedules():
    paper, linear = PRESETS["depth-paper"][1].optimisation, Optimisation(learning_rate=1.0)
    assert [paper.rate(9, epoch / 40) for epoch in (0, 29, 30, 37)] == pytest.approx(
        [1e-4, 1e-4, 1e-5, 1e-6]
    )
    assert [linear.rate(999, share) for share in (0.3, 0.65, 1.0)] == pytest.approx([1, 0.5, 0])
    assert linear.rate(0, 0.0) < 0.02


def test_hot_nets_two_modules_have_the_papers_rates():
    schedule = PRESETS["hot-net-paper"][1].optimisation
    network = torch.nn.ModuleDict({x: torch.nn.Linear(1, 1) for x in ("first_pose", "extractor")})
    (adam,) = schedule.build(network)
    assert {"is_backbone" in x: x["params"][0] for x in adam.param_groups} == {
        True: network.first_pose.weight,
        False: network.extractor.weight,
    }
    rates = [
        [1000 * schedule.rate(9, x / 2000, y) for x in (1, 201, 999, 1001, 1501)] for y in (1, 0)
    ]
    assert np.array(rates) == pytest.approx(
        np.array([[1, 0.5, 0.0625, 1, 0.1], [1, 1, 0.9, 1, 0.1]])
    )


def test_the_paper_presets_do_not_clip_gradients():
    def norm(optimisation):
        trainer = loop.Trainer(replace(RECIPE, optimisation=optimisation), *ALONE, False, False)
        trainer.advance()
        return float(
            torch.nn.utils.get_total_norm(
                [x.grad for x in trainer.network.parameters() if x.grad is not None]
            )
        )

    assert norm(Optimisation()) == pytest.approx(5, abs=1e-3)
    assert norm(PRESETS["depth-paper"][1].optimisation) > 6
    papers = [recipe for name, (_, recipe) in PRESETS.items() if name.endswith("-paper")]
    assert [x.optimisation.largest_gradient for x in papers] == [None] * 3


@pytest.mark.parametrize("recipe", [RECIPE, PRESETS["depth-detector"][1]], ids=lambda x: x.role)
def test_a_network_learns_a_repeated_batch(recipe):
    recipe = replace(recipe, steps=100, batch_size=4, optimisation=Optimisation(warm_up_steps=0))
    trainer, losses = loop.Trainer(recipe, *ALONE, mixed_precision=False, pretrained=False), []
    for _ in range(25):
        trainer.step = 0
        losses.append(sum(trainer.advance().values()))
    assert losses[-1] < 0.6 * losses[0]


def test_mixed_precision_gives_nearly_the_same_loss():
    full, mixed = (loop.Trainer(RECIPE, *ALONE, flag, False).advance() for flag in (False, True))
    assert mixed != full
    assert mixed == pytest.approx(full, rel=0.05)


def test_batches_are_fresh_unless_they_echo(monkeypatch):
    monkeypatch.setattr(batches, "_ECHO_DELAY", 2)

    def uses(echoes):
        source = batches.Batches(replace(RECIPE, echoes=echoes), *ALONE)
        depths = [source.at(step)[0].numpy().tobytes() for step in range(8)]
        return [depths.index(depth) for depth in depths]

    assert uses(0) == [0, 1, 2, 3, 4, 5, 6, 7]
    assert uses(1) == [0, 1, 2, 3, 4, 0, 6, 2]


def interrupted(run, monkeypatch, at_step=3):
    advance = loop.Trainer.advance

    def advance_until_stopped(trainer):
        if trainer.step == at_step:
            raise KeyboardInterrupt
        return advance(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "advance", advance_until_stopped)
        with pytest.raises(KeyboardInterrupt):
            loop.train(RECIPE, run, *ALONE, False, checkpoint_seconds=0.0)


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    loop.train(RECIPE, whole, *ALONE, False)
    interrupted(broken, monkeypatch)
    assert Checkpoint.load(broken).step == 3
    with pytest.raises(InputError, match="other settings"):
        loop.train(replace(RECIPE, seed=1), broken, *ALONE, False)
    loop.train(RECIPE, broken, *ALONE, False)
    torch.testing.assert_close(Checkpoint.load(broken).tensors, Checkpoint.load(whole).tensors)
    assert [event.step for event in EventAccumulator(str(whole)).Reload().Scalars("loss/vote")] == [
        5
    ]
    with pytest.raises(InputError, match="finished"):
        loop.train(RECIPE, whole, *ALONE, False)


def test_a_failed_save_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    interrupted(tmp_path, monkeypatch)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space"):
        loop.train(RECIPE, tmp_path, *ALONE, False)
    assert Checkpoint.load(tmp_path).step == 3


def test_a_diverging_run_stops(tmp_path):
    wild = replace(RECIPE, optimisation=Optimisation(learning_rate=1e8))
    with pytest.raises(InputError, match="finite"):
        loop.train(wild, tmp_path, *ALONE, False, checkpoint_seconds=0.0)
    assert all(tensor.isfinite().all() for tensor in Checkpoint.load(tmp_path).tensors.values())


def test_a_budget_in_minutes_replaces_the_steps(tmp_path):
    loop.train(replace(RECIPE, steps=10**6, minutes=1e-6), tmp_path, *ALONE, False)
    assert Checkpoint.load(tmp_path).step == 1


def test_a_run_can_start_from_another(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    loop.train(replace(RECIPE, steps=1), first, *ALONE, False)
    still = replace(RECIPE, steps=1, seed=9, optimisation=Optimisation(learning_rate=0.0))
    loop.train(still, second, *ALONE, False, start_from=first)
    assert torch.equal(
        *(Checkpoint.load(run).tensors["network/reduce.weight"] for run in (first, second))
    )
    with pytest.raises(InputError, match="another network"):
        loop.train(replace(still, model=COMPACT), tmp_path / "third", *ALONE, False, first)


def test_a_run_can_start_from_shipped_weights(tmp_path):
    still = replace(RECIPE, model=COMPACT, steps=1, optimisation=Optimisation(learning_rate=0.0))
    loop.train(still, tmp_path, *ALONE, False, start_from=SHIPPED / "depth-estimator.onnx")
    shipped = rebuild(ModelSet().depth.estimator).reduce.weight
    assert torch.equal(Checkpoint.load(tmp_path).tensors["network/reduce.weight"], shipped)


def test_two_processes_learn_from_the_mean_of_their_gradients(tmp_path):
    class Unconnected(ProcessGroup):
        def all_reduce_mean(self, tensors):
            pass

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    train = "-m topohand train depth-detector --steps 1 --batch-size 4 --device cpu"
    train += " --optimisation.method adamw --optimisation.largest-gradient None --out"
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    command = [sys.executable, *launch.split(), *train.split(), tmp_path]
    subprocess.run(command, check=True, env=os.environ | loopback, timeout=300)
    shared, gradients = Checkpoint.load(tmp_path), []
    for rank in range(2):
        group = Unconnected(rank, 2, torch.device("cpu"))
        trainer = loop.Trainer(shared.recipe, group, TrainingAssets(), False, False)
        trainer.advance()
        gradients.append(next(trainer.network.parameters()).grad)
    # After one step, Adam's running mean is a tenth of the gradient.
    learnt, (first, second) = 10 * shared.tensors["optimiser0/0/exp_avg"], gradients
    assert (learnt - (first + second) / 2).norm() < 0.02 * (first - second).norm()


def test_a_released_run_opens_resumes_and_exports(topohand, tmp_path):
    """The fixture is a tiny `depth-compact`, stopped after two of its three steps."""
    run = shutil.copytree(Path(__file__).with_name("released_run"), tmp_path / "run")
    before = Checkpoint.load(run)
    assert (before.step, before.recipe.steps, before.recipe.echoes) == (2, 3, 0)
    command = "train", "depth-compact", "--out", run
    topohand(*command, "--seed", 1).assert_refused("other settings")
    assert topohand(*command).status == 0
    after = Checkpoint.load(run)
    assert (after.step, after.recipe, after.tensors.keys()) == (
        3,
        before.recipe,
        before.tensors.keys(),
    )
    assert after.tensors["optimiser1/0/step"] == 3
    weights = [x.tensors["network/reduce.weight"] for x in (before, after)]
    assert 0 < (weights[1] - weights[0]).abs().max() < 0.01
    assert topohand("export", run, "--frames", 0).status == 0
    exported = rebuild(Network.load(run / "depth-estimator.onnx"))
    torch.testing.assert_close(exported.reduce.weight, weights[1], atol=1e-3, rtol=0)


def test_train_export_and_predict(topohand, tmp_path):
    """The published network, less most of its size: it gives joints and leaves the rest."""
    smaller = "--model.backbone resnet10t --no-imagenet-start --model.crop.size 64 --model.width 32"
    layers = "--model.encoder-layers 1 --model.decoder-layers 1"
    assert (
        topohand(
            "train", "depth-paper", *BRIEFLY, *f"{smaller} {layers}".split(), "--out", tmp_path
        ).status
        == 0
    )
    (report,) = topohand("export", tmp_path, "--frames", 1).rows
    card = Network.load(tmp_path / "depth-estimator.onnx").card
    assert card.crop.size == 64
    assert card.trained.steps == 2
    assert card.scores == report["scores"]

    depth = staging.millimetres(staging.hand())
    (shipped,), (own,) = (
        HandTracker(staging.CAMERA, model=x).detect(depth=depth) for x in (None, tmp_path)
    )
    assert (own.side, own.score) == (shipped.side, shipped.score)
    assert np.isfinite(own.joints).all()
    assert staging.gap_mm(own.joints, shipped.joints) > 10


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--model.heads 5", "multiple"),
        ("--model.crop.size 100", "multiple of 12"),
        ("--model.backbone resnet5000", "timm has no"),
        ("--scenes.tables 50", "0 to 1"),
        ("--minutes 0", "budget"),
    ],
)
def test_impossible_settings_are_explained(topohand, tmp_path, option, cause):
    outcome = topohand("train", "depth-compact", *BRIEFLY, *option.split(), "--out", tmp_path)
    assert outcome.status == 2
    assert cause in outcome.err


def test_export_refuses_what_is_not_a_run(topohand, tmp_path):
    topohand("export", tmp_path).assert_refused(tmp_path, "training run")
    (tmp_path / FILE_NAME).write_bytes(b"\x80\x04cos\nsystem\n")
    topohand("export", tmp_path).assert_refused(FILE_NAME, "damaged")
