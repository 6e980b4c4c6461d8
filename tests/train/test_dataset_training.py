"""Training on a benchmark's download, and scoring the result."""

import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import downloads, mano_files, staging
from topohand import HandTracker, InputError
from topohand.datasets.registry import Dataset
from topohand.images.crop import CropRule
from topohand.io.mano import read_mano
from topohand.nn.registry import rebuild
from topohand.runtime.networks import ModelSet
from topohand.synth.dice import Dice
from topohand.train.checkpoints import FILE_NAME, Checkpoint
from topohand.train.data.augmentation import Augmentation, AugmentedCrops
from topohand.train.data.batches import Batches
from topohand.train.data.crop_cache import CropSpec, StoredCrops
from topohand.train.distributed import ProcessGroup
from topohand.train.presets import PRESETS, inputs_for

CPU, RULE = torch.device("cpu"), CropRule(64, 0.28)
SMALLER = "--model.backbone resnet10t --no-imagenet-start --model.crop.size 32 --model.width 32"
SMALLER += " --model.encoder-layers 1 --model.decoder-layers 1 --model.feed-forward 32"
SMALLER += " --batch-size 4"
STILL = "--augmentation.roll 0 --augmentation.scale 0 --augmentation.shift 0 --epochs 999"


def stored(download, title, folder, color=False, hand_model=staging.MODEL):
    return StoredCrops(
        Dataset.parse(download(title)), "truth", CropSpec(RULE, color), hand_model, folder
    )


@pytest.mark.parametrize("title", ["nyu", "icvl"])
def test_an_augmented_crop_is_the_one_that_the_frame_itself_would_give(download, tmp_path, title):
    crops = stored(download, title, tmp_path)
    rows = crops.take(0, 12, 0, CPU)
    augmented = AugmentedCrops(
        Dice(0), rows, crops.crop_spec, Augmentation(scale=0.15), rows["is_left"]
    ).depth_crops()
    samples = [x for x in Dataset.parse(download(title)).open("train") if x.joints is not None]
    assert augmented.is_right_in_crop.all()
    for row in range(12):
        sample = min(samples, key=lambda x: abs(x.joints - rows["joints"][row].numpy()).sum())
        scale = float(augmented.joints[row, 0, 2] / sample.joints[0, 2])
        crop = replace(
            augmented.crop,
            crop_from_camera=augmented.crop.crop_from_camera[row].numpy(),
            distance=augmented.crop.distance[row].numpy(),
        )
        direct = crop.cut(replace(sample.image(color=False), scale=scale))
        assert np.median(abs(direct - augmented.depth[row].numpy())[direct < 1]) < 0.01
        assert ((direct < 1) != (augmented.depth[row] < 1).numpy()).mean() < 0.04


def test_each_epoch_has_every_frame_once_and_the_crops_are_cut_once(download, tmp_path):
    crops = stored(download, "nyu", tmp_path)
    wrists = (crops.take(-3, 30, 0, CPU)["joints"][:, 11, 0] * 100).round().view(10, 3)
    assert wrists.sort().values.tolist() == [[2, 3, 4]] * 10
    assert len(wrists.unique(dim=0)) > 2
    (path,) = tmp_path.glob("*.crops")
    written = path.stat().st_mtime_ns
    assert stored(download, "nyu", tmp_path).count == 3
    assert path.stat().st_mtime_ns == written


def test_changed_labels_and_images_are_cut_afresh(tmp_path):
    downloads.own(tmp_path)
    given = "truth", CropSpec(RULE, False), staging.MODEL, tmp_path / "cache"
    assert StoredCrops(Dataset("own", root=tmp_path), *given).count == 2
    (labels := tmp_path / "labels.json").write_text(
        labels.read_text().replace('"joints"', '"old"', 1)
    )
    assert StoredCrops(Dataset("own", root=tmp_path), *given).count == 1
    downloads.put(tmp_path / "depth/1.png", np.zeros((224, 224), np.uint16))
    assert StoredCrops(Dataset("own", root=tmp_path), *given).take(0, 1, 0, CPU)["image"].min() == 1


def test_mano_labels_are_used_only_with_mano(download, tmp_path):
    mano = read_mano(mano_files.write(tmp_path / "a.pkl", hands_mean=np.full(45, 0.2)))
    flat, from_mean = (
        stored(download, x, tmp_path, True, mano).take(0, 1, 0, CPU) for x in ("ho3d", "freihand")
    )
    assert (flat["fingers"][0, 0], from_mean["fingers"][0, 0]) == pytest.approx((0.1, 0.3))
    assert flat["has_mesh"].all()
    assert not stored(download, "ho3d", tmp_path, True).take(0, 1, 0, CPU)["has_mesh"].any()


@pytest.mark.parametrize(
    ("preset", "title", "figure", "limit"),
    [
        ("depth-paper", "nyu", "mean_error_mm", 10),
        ("mesh-paper", "freihand", "relative_error_mm", 12),
        ("hot-net-paper", "ho3d", "corner_error_mm", 24),
    ],
)
def test_a_paper_preset_overfits_a_few_frames(
    topohand, download, tmp_path, preset, title, figure, limit
):
    """The test frames are among the training ones."""
    fast = "--steps 110 --optimisation.learning-rate 0.002 --optimisation.schedule linear"
    options = (
        *f"{SMALLER} {STILL} {fast}".split(),
        *("--first-stage", 0.1) * (preset == "hot-net-paper"),
    )
    assert (
        topohand(
            "train",
            preset,
            "--data",
            download(title),
            *options,
            "--cache",
            tmp_path,
            "--out",
            tmp_path,
        ).status
        == 0
    )
    (figures,) = topohand(
        "evaluate", download(title), "--model", tmp_path, "--centres", "truth", "--json"
    ).rows
    assert figures[figure] < limit
    assert "joint_map" not in figures
    if preset != "mesh-paper":
        with pytest.raises(InputError, match="topohand evaluate"):
            HandTracker(model=tmp_path)


@pytest.mark.parametrize(
    ("preset", "title"),
    [("depth-paper", "icvl"), ("mesh-paper", "dexycb"), ("hot-net-paper", "obman")],
)
def test_a_paper_preset_resumes_to_the_same_weights(
    topohand, download, tmp_path, monkeypatch, preset, title
):
    command = (
        "train",
        preset,
        "--data",
        download(title),
        *SMALLER.split(),
        "--steps",
        3,
        "--render-share",
        0.5,
    )
    command += ("--cache", tmp_path, "--checkpoint-seconds", 0, "--out")
    assert topohand(*command, tmp_path / "whole").status == 0
    save = Checkpoint.save

    def save_and_stop(checkpoint, run):
        save(checkpoint, run)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    assert [topohand(*command, tmp_path / "broken").status for _ in range(4)] == [130, 130, 130, 2]
    torch.testing.assert_close(
        *(Checkpoint.load(tmp_path / x).tensors for x in ("whole", "broken"))
    )


def test_a_killed_run_ends_where_an_unbroken_one_does(topohand, download, tmp_path):
    command = [
        "train",
        "depth-compact",
        "--data",
        download("own"),
        "--steps",
        12,
        "--batch-size",
        2,
    ]
    command += ["--cache", tmp_path, "--checkpoint-seconds", 0, "--out"]
    with subprocess.Popen(
        [sys.executable, "-m", "topohand", *map(str, command), tmp_path / "killed"]
    ) as run:
        while run.poll() is None and not (tmp_path / "killed" / FILE_NAME).exists():
            time.sleep(0.01)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    assert [topohand(*command, tmp_path / x).status for x in ("killed", "whole")] == [0, 0]
    torch.testing.assert_close(
        *(Checkpoint.load(tmp_path / x).tensors for x in ("whole", "killed"))
    )


def test_msra_trains_nine_folds_and_no_fold_is_tested_on_a_subject_that_it_saw(
    topohand, download, tmp_path
):
    options = (*SMALLER.split(), "--epochs", 1, "--cache", tmp_path, "--out", tmp_path)
    assert topohand("train", "depth-paper", "--data", download("msra"), *options).status == 0
    folds = [Checkpoint.load(tmp_path / f"P{subject}") for subject in range(9)]
    assert [(x.recipe.data.name, x.step) for x in folds] == [(f"msra:P{n}", 2) for n in range(9)]
    model = ("--model", tmp_path / "P3", "--centres", "truth", "--json")
    assert topohand("evaluate", download("msra:P3"), *model).rows[0]["frames"] == 1
    topohand("evaluate", download("msra"), *model).assert_refused("msra:P3", "test frames")


def test_shipped_weights_are_a_start_for_other_joints(topohand, download, tmp_path):
    shipped = ModelSet().depth.estimator
    options = (
        "--steps",
        1,
        "--batch-size",
        2,
        "--optimisation.learning-rate",
        0,
        "--cache",
        tmp_path,
        "--out",
        tmp_path,
    )
    assert (
        topohand(
            "train",
            "depth-compact",
            "--data",
            download("nyu"),
            "--start-from",
            shipped.path,
            *options,
        ).status
        == 0
    )
    weights = Checkpoint.load(tmp_path).network_weights()
    assert len(weights["queries.weight"]) == 14
    assert torch.equal(weights["head.projection.weight"], rebuild(shipped).head.projection.weight)


@pytest.mark.parametrize("preset", ["mesh-compact", "hot-net"])
def test_a_compact_preset_mixes_the_users_labels_with_renders(topohand, download, tmp_path, preset):
    options = (
        "--steps",
        1,
        "--batch-size",
        4,
        "--no-imagenet-start",
        "--cache",
        tmp_path,
        "--out",
        tmp_path,
    )
    assert topohand("train", preset, "--data", download("own"), *options).status == 0
    assert Checkpoint.load(tmp_path).recipe.data.render_share == 0.5


@pytest.mark.parametrize("preset", ["mesh-paper", "hot-net-paper"])
def test_a_paper_preset_sees_real_frames_as_they_are(tmp_path, preset):
    downloads.own(tmp_path)
    for path in (tmp_path / "color").iterdir():
        downloads.put(path, np.full((224, 224, 3), 128, np.uint8))
    # A short lens keeps every crop inside the frame.
    downloads.put(tmp_path / "camera.json", '{"fx": 100, "fy": 100, "cx": 110, "cy": 115}')
    shutil.rmtree(tmp_path / "depth")
    recipe, inputs = PRESETS[preset][1], replace(inputs_for(preset), data=f"own={tmp_path}")
    model = replace(recipe.model, crop=replace(recipe.model.crop, size=32))
    ((_, recipe, assets),) = replace(inputs, cache=tmp_path).runs(
        replace(recipe, model=model, batch_size=32)
    )
    images, _ = Batches(recipe, ProcessGroup(0, 1, CPU), assets).at(0)
    assert images.unique().tolist() == [128]


def test_weights_are_never_scored_on_the_users_frames_that_they_learnt_from(
    topohand, download, tmp_path
):
    own, run = download("own"), tmp_path / "run"
    options = *SMALLER.split(), "--steps", 1, "--cache", tmp_path, "--out", run
    topohand("ablate", "depth-compact", "--data", own, "--out", run).assert_refused("no test/")
    topohand("evaluate", own, "--map").assert_refused("no test/")
    assert topohand("train", "depth-paper", "--data", own, *options).status == 0
    copy = shutil.copytree(own.partition("=")[2], tmp_path / "copy")
    command = "evaluate", f"own={copy}", "--model", run, "--centres", "truth", "--json"
    topohand(*command).assert_refused("trained on frames", "test/")
    labels = json.loads((copy / "labels.json").read_text())
    labels["1"][0]["joints"][0][0] += 0.001
    (copy / "labels.json").write_text(json.dumps({"1": labels["1"]}))
    assert topohand(*command).rows[0]["frames"] == 1


def test_augmenting_whole_frames_is_refused(topohand, download):
    options = "--data", download("ho3d"), "--augmentation.roll", 0.5
    topohand("train", "hot-net-paper", *options).assert_refused("not augmented")


def test_data_that_a_network_cannot_learn_from_is_refused(topohand, download, tmp_path):
    for preset, title, cause in (
        ("depth-detector", "nyu", "estimator"),
        ("mesh-paper", "nyu", "depth preset"),
        ("depth-compact", "freihand", "no depth"),
    ):
        topohand(
            "train", preset, "--data", download(title), "--cache", tmp_path, "--out", tmp_path
        ).assert_refused(cause)


def test_one_command_tabulates_handgcnformers_rows(topohand, tmp_path):
    options = ("--steps", 1, "--batch-size", 2, "--samples", 4, "--tables", 1, 3, "--out", tmp_path)
    header, _, *rows = (
        line.split(" | ") for line in topohand("ablate", "depth-compact", *options).out.splitlines()
    )
    assert header[1:3] == ["error_mm", "million_parameters"]
    assert [row[0][2:] for row in rows] == [
        "whole",
        "baseline",
        "graphformer-decoder",
        "topology-aware-head",
        "SNC",
        "SCN",
    ]
    assert Checkpoint.load(tmp_path / "SCN").recipe.model.order == "SCN"
