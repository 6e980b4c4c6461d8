"""`topohand evaluate` on a labelled folder or clip."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support import downloads, staging
from topohand import Hand, InputError
from topohand.datasets.own import hand_label, write_labels
from topohand.evaluation.recordings import LabelledRecording
from topohand.hand import HeldObject, wrist_pose
from topohand.io.results.schema import Row

JOINTS = staging.hand().joints.astype(float)
LABEL = hand_label(JOINTS, False, staging.CAMERA, None)


def hand(joints=JOINTS, side="right", id=0, box=None):
    held = box and HeldObject(None, np.reshape(box, (2, 2)), None, None, 1.0)
    pixels, pose = staging.CAMERA.project(joints), wrist_pose(joints, side == "left")
    return Hand(id, side, 1.0, joints, pixels, None, pose, held_object=held)


def figures(folder, labels, frames, with_objects=False):
    (folder / "labels.json").write_text(json.dumps(labels))
    rows = [Row(n, f"{n}.png", None, "given", hands) for n, hands in enumerate(frames)]
    return LabelledRecording(folder / "labels.json").metrics(rows, with_objects)


def test_a_folders_figures(tmp_path):
    (tmp_path / "camera.json").touch()
    labels = {0: [LABEL | {"held_box": [0, 0, 20, 10]}], 1: [LABEL | {"held_box": None}]}
    labels |= {2: [LABEL | {"held_box": [0, 0, 5, 5]}], 3: []}
    moved, far = (JOINTS + np.array([x, 0, 0]) for x in (0.012, 0.3))
    frames = [[hand(far), hand(moved, box=[10, 0, 30, 10])], [hand(side="left")], [hand(far)], []]
    assert figures(tmp_path, labels, frames) == pytest.approx(
        {
            "frames": 4,
            "found": 2 / 3,
            "side": 1 / 2,
            "extra_hands": 1 / 3,
            "false_hands_per_empty_frame": 0,
            "pixel_error_pct": 100 * (500 * 0.012 / JOINTS[:, 2]).mean() / LABEL["size"] / 2,
            "aligned_mm": 0,
            "camera_mm": 6,
            "fingers_mm": 6,
            "object_overlap": (1 / 3 + 0) / 2,
            "false_objects": 0,
        },
        abs=0.01,
    )


def test_a_mirrored_hand_does_not_align_and_distance_needs_a_camera(tmp_path):
    mirrored = JOINTS * [1, 1, -1] + [0, 0, 2 * JOINTS[:, 2].mean()]
    scores = figures(tmp_path, {0: [LABEL]}, [[hand(mirrored)]])
    assert scores["aligned_mm"] > 5
    assert "camera_mm" not in scores
    with pytest.raises(InputError, match="labels 1, but there is no frame"):
        figures(tmp_path, {1: []}, [[]])


def test_a_clips_figures(tmp_path):
    pinching, turned = JOINTS.copy(), (JOINTS - JOINTS[0]) * [-1, 1, -1] + JOINTS[0]
    pinching[4] = JOINTS[12] + [0, 0, 0.004]
    u, v = staging.CAMERA.project(JOINTS).mean(0)
    labels = {
        "visible": {"right": [[0, 4]]},
        "centres": [[0, "right", u, v, 100], [1, "right", u + 60, v, 100]],
        "right_pinches": {"middle": [[0, 0]]},
        "still": {"right": [[0, 1]]},
        "holding": {"right": [[0, 3]]},
        "empty": {"right": [[4, 4]]},
    }
    farther = replace(hand(1.1 * JOINTS), id=1)
    frames = [[hand(pinching, box=[0, 0, 1, 1])], [farther], [hand(turned)], [hand(side="left")]]
    assert figures(tmp_path, labels, [*frames, [hand()]]) == pytest.approx(
        {
            "frames": 5,
            "found": 0.8,
            "placed": 0.5,
            "wrong_hands": 0.2,
            "flips": 1,
            "extra_ids": 1,
            "pinch_finger": 1,
            "pinch_mm": 4,
            "drift_pct": 100 * 0.09 / 1.05,
            "held": 0.25,
            "false_held": 0,
        }
    )
    with pytest.raises(InputError, match="beyond the 4"):
        figures(tmp_path, labels, frames)


def test_a_folder_scores_the_same_as_its_saved_results(topohand, tmp_path):
    folder, saved = tmp_path / "set", tmp_path / "hands.jsonl"
    downloads.put(folder / "depth/a.png", staging.millimetres(staging.hand()))
    write_labels(folder, {"a": [LABEL]}, staging.CAMERA)
    assert topohand("predict", folder, "--out", saved).status == 0
    ((whole,), (depth,), (again,)) = (
        topohand("evaluate", *arguments, "--json").rows
        for arguments in ([folder], [folder / "depth"], [folder, "--predictions", saved])
    )
    assert (whole["found"], whole["side"], whole["extra_hands"]) == (1, 1, 0)
    assert 0 < whole["camera_mm"] < 10
    assert [depth["camera_mm"], again["camera_mm"]] == pytest.approx(
        [whole["camera_mm"]] * 2, abs=0.01
    )
    topohand("evaluate", folder, "--centres", "truth").assert_refused("--centres", "benchmark")
    topohand("evaluate", tmp_path / "gone.mp4").assert_refused("gone.json", "No such file")
