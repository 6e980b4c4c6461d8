"""Fusion, on estimates whose errors the test makes itself."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.rigs import camera_at
from tests.support.staging import gap_mm, hand
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.view_fusion import fuse_views

TRUTH = hand().joints.astype(float)


def estimate(yaw, zoom=1.0, doubt=0.01, shift=(0, 0, 0), side=4.0):
    """Exact in the image but for `shift`; wrong in its distance, and in each joint's depth."""
    eye = camera_at(yaw).world_from_camera[:3, 3]
    noise = np.random.default_rng(yaw % 360).normal(0, 0.012, (21, 1))
    joints = eye + (TRUTH + shift - eye) * (zoom + noise)
    fields = np.full(21, doubt), 0.18, 8.0, side < 0, abs(side), True, False, None, 0.05, eye
    return HandEstimate(joints, *fields)


def test_two_views_measure_the_distance_and_the_size_that_neither_knows():
    views = [estimate(0, zoom=1.2), estimate(60, zoom=1.2)]
    fused = fuse_views(views)
    assert gap_mm(views[0].joints, TRUTH) > 100
    assert gap_mm(fused.joints, TRUTH) < 3
    assert fused.length == pytest.approx(0.18 / 1.2, rel=0.02)


def test_the_surer_view_counts_for_more():
    fused = fuse_views([estimate(0, doubt=0.004), estimate(60, doubt=0.03, shift=(0, 0.015, 0))])
    assert abs((fused.joints - TRUTH)[:, 1].mean()) < 0.002


def test_cameras_that_stand_close_together_admit_to_more_doubt():
    near, far = (fuse_views([estimate(0), estimate(yaw)]).uncertainty.mean() for yaw in (4, 60))
    assert near > 2 * far


@pytest.mark.parametrize("doubt", [0.005, 0.02])
def test_a_wrong_view_is_outvoted_however_sure_it_is(doubt):
    wrong = estimate(-50, doubt=doubt, shift=(0, 0.07, 0), side=-30.0)
    fused = fuse_views([wrong, estimate(0), estimate(50), estimate(110)])
    assert gap_mm(fused.joints, TRUTH) < 3
    assert not fused.is_left


def test_one_wrong_finger_is_outvoted_alone():
    wrong = estimate(-50)
    wrong = replace(wrong, joints=wrong.joints + np.eye(21)[:, 8:9] * [0, 0.05, 0])
    assert gap_mm(fuse_views([wrong, estimate(0), estimate(50)]).joints[8], TRUTH[8]) < 8


def test_two_views_that_disagree_give_no_hand():
    assert fuse_views([estimate(0), estimate(60, shift=(0, 0.08, 0))]) is None
