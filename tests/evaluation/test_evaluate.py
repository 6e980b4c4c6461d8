"""The figures of `topohand evaluate`, and the files that it reads and writes."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from tests.support import downloads, staging
from topohand import HandTracker
from topohand.datasets.records import Poses
from topohand.datasets.registry import BENCHMARKS, Dataset
from topohand.evaluation.crop_centres import Centres
from topohand.evaluation.metrics import compare
from topohand.evaluation.protocol import Labels, run_method, runners_in
from topohand.geometry import sideways_gap, unit
from topohand.geometry.skeleton import HAND

PUBLISHED = os.environ.get("TOPOHAND_PUBLISHED")
RANDOM = np.random.default_rng(0)
JOINTS, VERTICES = (RANDOM.normal([0, 0, 0.5], 0.04, (6, points, 3)) for points in (21, 778))


@pytest.mark.skipif(not PUBLISHED, reason="needs TOPOHAND_PUBLISHED, a folder of others' results")
@pytest.mark.parametrize(
    ("name", "method", "expected"),
    [
        ("nyu", "v2v-posenet", (8.419, 0.7124, 0.8809)),
        ("nyu", "densereg", (10.214, 0.5642, 0.8579)),
        ("icvl", "v2v-posenet", (6.284, 0.8465, 0.9718)),
        ("icvl", "pose-ren", (6.791, 0.7769, 0.9530)),
    ],
)
def test_published_predictions_score_their_published_figures(topohand, name, method, expected):
    predictions, labels = (Path(PUBLISHED, name, f"{x}.txt.xz") for x in (method, "labels"))
    (figures,) = topohand(
        "evaluate", name, "--predictions", predictions, "--labels", labels, "--json"
    ).rows
    found = figures["mean_error_mm"], figures["success_rate"]["20"], figures["success_rate"]["40"]
    assert found == pytest.approx(expected, abs=5e-4)


def test_errors_by_joint_subject_and_threshold():
    """One joint is 30 mm off in two frames of the six, and every joint of a third 10.5 mm."""
    predicted = JOINTS.copy()
    predicted[:2, 8, 0] += 0.03
    predicted[2, :, 2] += 0.0105
    figures = compare(Poses(predicted), Poses(JOINTS), HAND, np.arange(6) < 2)
    assert figures["mean_error_mm"] == pytest.approx((60 + 21 * 10.5) / 126)
    assert figures["relative_error_mm"] == pytest.approx(60 / 126)
    assert figures["relative_auc"] == pytest.approx(1 - 60 / 126 / 50, abs=0.002)
    assert "wrist" not in figures["joint_relative_error_mm"]
    assert figures["joint_error_mm"]["index_tip"] == pytest.approx(70.5 / 6)
    assert (figures["seen_error_mm"], figures["unseen_error_mm"]) == pytest.approx(
        (30 / 21, 10.5 / 4)
    )
    assert [figures["success_rate"][mm] for mm in (10, 11, 31)] == pytest.approx([3 / 6, 4 / 6, 1])
    assert figures["auc"] == pytest.approx(1 - figures["mean_error_mm"] / 50, abs=0.002)


def test_alignments():
    wrists = JOINTS[:, :1]
    larger = compare(Poses(1.3 * JOINTS + 0.2), Poses(JOINTS), HAND)
    turned = compare(
        Poses((JOINTS - wrists) @ Rotation.from_rotvec([0, 0, 1]).as_matrix()), Poses(JOINTS), HAND
    )
    mirrored = compare(Poses(JOINTS * [-1, 1, 1]), Poses(JOINTS), HAND)
    assert larger["scale_translation_error_mm"] < 1e-6 < 10 < turned["scale_translation_error_mm"]
    assert max(x["procrustes_error_mm"] for x in (larger, turned, mirrored)) < 1e-6


def test_mesh_figures_match_scipy():
    noisy, errors, scores = 1.05 * VERTICES + RANDOM.normal(0, 0.004, VERTICES.shape), [], []
    for these, those in zip(noisy, VERTICES, strict=True):
        a, b = these - these.mean(0), those - those.mean(0)
        turn, gain = orthogonal_procrustes(a / np.linalg.norm(a), b / np.linalg.norm(b))
        aligned = a / np.linalg.norm(a) @ turn * gain * np.linalg.norm(b)
        errors.append(np.linalg.norm(aligned - b, axis=1))
        precision, recall = (
            (cKDTree(x).query(y)[0] < 0.005).mean() for x, y in ((b, aligned), (aligned, b))
        )
        scores.append(2 * precision * recall / (precision + recall))
    figures = compare(Poses(JOINTS, noisy), Poses(JOINTS, VERTICES), HAND)
    assert figures["procrustes_vertex_error_mm"] == pytest.approx(1000 * np.mean(errors))
    assert figures["procrustes_f_at_5"] == pytest.approx(np.mean(scores), abs=1e-3)
    assert figures["f_at_5"] < figures["f_at_15"] < figures["procrustes_f_at_15"]
    fewer = compare(Poses(JOINTS, VERTICES[:, ::2]), Poses(JOINTS, VERTICES), HAND)
    assert ("vertex_error_mm" in fewer, fewer["procrustes_f_at_5"] > 2 / 3) == (False, True)


def test_object_figures():
    corners = np.array([downloads.SIGNS * [0.02, 0.03, 0] + [0, 0, 0.5]] * 2)
    cameras = np.array([np.diag([500.0, 500, 1])] * 2)
    shifted = corners + np.array([[[0.0055, 0, 0]], [[0.0205, 0, 0]]])
    moved, renumbered = (
        compare(Poses(JOINTS[:2], None, x), Poses(JOINTS[:2], None, corners), HAND, None, cameras)
        for x in (shifted, corners[:, ::-1])
    )
    assert moved["corner_error_mm"] == pytest.approx(13)
    assert [moved["pcp"][pixels] for pixels in (5, 6, 20, 21)] == [0, 0.5, 0.5, 1]
    assert renumbered["corner_error_in_any_order_mm"] == 0 < renumbered["corner_error_mm"]


@pytest.mark.parametrize("title", [x + ":holdout" * (x == "hands17") for x in BENCHMARKS])
def test_the_truth_through_each_writer_scores_zero(topohand, download, tmp_path, title):
    dataset = Dataset.parse(download(title))
    path = tmp_path / f"truth{dataset.benchmark.exchange.suffix}"
    with path.open("wb") as file:
        dataset.benchmark.exchange.write(file, Labels.read(dataset).poses)
    (figures,) = topohand("evaluate", download(title), "--predictions", path, "--json").rows
    errors = [
        x for name, x in figures.items() if name.endswith("error_mm") and isinstance(x, float)
    ]
    assert len(errors) >= 3
    assert max(errors) < 1e-3


def test_submissions_are_in_the_servers_own_frames_and_orders(topohand, download, tmp_path):
    truth, zipped = (
        Path(download("ho3d").partition("=")[2], "evaluation_xyz.json"),
        tmp_path / "pred.zip",
    )
    assert (
        topohand(
            "evaluate", download("ho3d"), "--predictions", truth, "--submission", zipped
        ).status
        == 0
    )
    joints, vertices = json.loads(zipfile.Path(zipped, "pred.json").read_text())
    assert np.array(joints) == pytest.approx(np.array(json.loads(truth.read_text())), abs=1e-7)
    assert np.shape(vertices) == (2, 778, 3)
    topohand(
        "evaluate", download("ho3d"), "--predictions", zipped, "--submission", zipped
    ).assert_refused("inputs")

    text = tmp_path / "result.txt"
    topohand("evaluate", download("hands17")).assert_refused("no labels", "--submission")
    assert topohand("evaluate", download("hands17"), "--submission", text).status == 0
    name, *numbers = text.read_text().splitlines()[1].split("\t")
    expected = 1000 * downloads.shot(1, downloads.SR300).named(downloads.HANDS17)
    assert name == "frame/images/image_D00000002.png"
    assert np.linalg.norm(np.float64(numbers).reshape(21, 3) - expected, axis=1).mean() < 10


def test_dexycb_results_may_leave_out_unlabelled_frames(topohand, download, tmp_path):
    joints, path = (
        1000 * Dataset.parse(download("dexycb")).open("test").sample(0).joints + [3, 0, 4],
        tmp_path / "a.txt",
    )
    rows = [downloads.line(str(index), joints, ",") for index in range(14, -1, -2)]
    path.write_text("".join(rows))
    (figures,) = topohand("evaluate", download("dexycb"), "--predictions", path, "--json").rows
    assert (figures["frames"], figures["mean_error_mm"]) == pytest.approx((8, 5), abs=1e-4)
    path.write_text("".join(rows[1:]))
    topohand("evaluate", download("dexycb"), "--predictions", path).assert_refused(path, "frame 14")


def test_ho3d_without_its_test_labels_gives_no_figure_of_the_given_wrist(topohand, tmp_path):
    downloads.ho3d(tmp_path / "ho3d", with_test_labels=False)
    command, zipped = ("evaluate", f"ho3d={tmp_path / 'ho3d'}", "--json"), tmp_path / "pred.zip"
    topohand(*command).assert_refused("evaluation_xyz.json")
    (figures,) = topohand(*command, "--submission", zipped).rows
    assert not [name for name in figures if name.endswith(("_mm", "auc"))]
    topohand(*command, "--predictions", zipped).assert_refused("evaluation_xyz.json")
    joints = np.array(json.loads(zipfile.Path(zipped, "pred.json").read_text())[0])
    (own := tmp_path / "own.json").write_text(
        json.dumps((joints + np.array([0, 0.007, 0])).tolist())
    )
    (figures,) = topohand(*command, "--predictions", own).rows
    assert figures["joint_error_mm"] == pytest.approx({"wrist": 7})
    assert figures["labelled_joints"] == "only the wrist"


@pytest.mark.parametrize("title", ["ho3d", "hands17"])
def test_a_hand_that_the_detector_misses_is_cropped_by_its_box(download, monkeypatch, title):
    dataset = Dataset.parse(download(title))
    monkeypatch.setattr(Centres, "detect", lambda *_: None)
    sample = dataset.open("test").sample(1)
    roi = Centres("detector", dataset, "test").roi(1, sample, sample.image(title == "ho3d"))
    truth = downloads.shot(1, downloads.SMALL if title == "ho3d" else downloads.SR300).joints
    assert sideways_gap(roi.centre, truth.mean(0)) < 0.015
    assert roi.centre[2] == pytest.approx(truth[:, 2].mean(), rel=0.15)
    assert unit(roi.heading) @ unit(truth[9] - truth[0]) > 0.8


def test_a_benchmark_gets_the_joints_that_the_tracker_gives(download):
    dataset = Dataset.parse(download("freihand"))
    runners = runners_in(Path("color-estimator"), dataset, staging.MODEL, "cpu", None)
    found = run_method("", runners, "detector").poses.joints
    for sample, joints in zip(dataset.open("test"), found, strict=True):
        (hand,) = HandTracker(sample.camera).detect(sample.image(color=True).values)
        assert joints == pytest.approx(hand.joints, abs=1e-6)


def test_shipped_weights_are_scored_on_other_joints_from_each_kind_of_centre(
    topohand, download, tmp_path
):
    (tmp_path / "center_test_refined.txt").write_text("20 5 590\ninvalid invalid invalid\n")
    reports = [
        topohand("evaluate", download("nyu"), "--centres", x, "--json").rows[0]
        for x in ("truth", "detector", tmp_path)
    ]
    assert [x["centres"] for x in reports] == ["the true joints", "our detector", str(tmp_path)]
    assert [x.get("frames_without_a_centre") for x in reports] == [None, None, 1]
    assert all(
        "training labels" in x["joint_map"] and len(x["joint_error_mm"]) == 14 for x in reports
    )
    assert max(x["mean_error_mm"] for x in reports[:2]) < 8


def test_shipped_colour_and_object_weights_on_ho3d(topohand, download):
    hand, held = (
        topohand("evaluate", download("ho3d"), "--json", *x).rows[0]
        for x in ((), ("--model", "object-estimator"))
    )
    assert hand["centres"] == "the benchmark's box"
    assert "moved onto" in hand["wrist"]
    assert min(hand["joint_error_mm"].values()) > 0.1
    assert hand["procrustes_error_mm"] < 12
    assert "procrustes_f_at_15" in hand
    assert {"corner_error_mm", "pcp_auc", "mesh_joint_relative_error_mm"} < held.keys()


def test_plots_of_several_methods(topohand, download, tmp_path):
    other = tmp_path / "_a$b$.txt"
    assert topohand("evaluate", download("icvl"), "--submission", other).status == 0
    options = ("--model", "depth-estimator", "--predictions", other, "--plots", tmp_path, "--json")
    own, again = topohand("evaluate", download("icvl"), *options).rows
    assert again["mean_error_mm"] == pytest.approx(own["mean_error_mm"], abs=1e-3)
    names = {"joint-errors", "success-rate", "pck", "worst-frames", "joint-maps"}
    assert {path.stem for path in tmp_path.glob("*.png")} == names
    assert all(np.asarray(Image.open(tmp_path / f"{name}.png")).std() > 10 for name in names)
