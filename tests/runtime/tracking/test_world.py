"""A moving camera, mirrored images and one side only, on rendered depth."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests.support.staging import CAMERA, gap_mm, hand, millimetres
from topohand import HandTracker, InputError

RIGHT, LEFT = hand((0.15, 0.08, 0.6)), hand((-0.15, 0.08, 0.6), left=True)


def test_a_still_hand_stays_still_before_a_moving_camera():
    truth, tracker, results = hand(), HandTracker(CAMERA), []
    for share in np.linspace(-0.5, 0.5, 20):
        pose = np.eye(4, dtype="f4")
        pose[:3, :3] = Rotation.from_euler("y", -30 * share, degrees=True).as_matrix()
        pose[0, 3] = 0.3 * share
        vertices = (truth.meshes.vertices - torch.tensor(pose[:3, 3])) @ torch.tensor(pose[:3, :3])
        depth = millimetres(replace(truth.meshes, vertices=vertices))
        (found,) = tracker.track(depth=depth, world_from_camera=pose)
        in_camera = (found.joints - pose[:3, 3]) @ pose[:3, :3]
        assert found.pixels == pytest.approx(CAMERA.project(in_camera), abs=0.01)
        results.append(found)
    assert {each.id for each in results} == {0}
    assert max(gap_mm(each.joints, results[10].joints) for each in results) < 5


@pytest.mark.parametrize("call", ["detect", "track"])
def test_mirrored_images_give_the_real_hand_and_their_own_pixels(call):
    depth = millimetres(RIGHT)[:, ::-1]
    (pictured,), (real,) = (
        getattr(HandTracker(CAMERA, mirrored=flag, mesh=True), call)(depth=depth)
        for flag in (False, True)
    )
    assert (pictured.side, real.side) == ("left", "right")
    assert gap_mm(real.joints, RIGHT.joints) < 8
    assert real.pixels == pytest.approx(pictured.pixels, abs=0.01)
    assert real.mesh.vertices == pytest.approx(pictured.mesh.vertices * [-1, 1, 1], abs=1e-5)


@pytest.mark.parametrize(("side", "truth"), [("left", LEFT), ("right", RIGHT)])
def test_only_the_wanted_side_is_reported_and_counts_against_the_limit(side, truth):
    tracker, depth = HandTracker(CAMERA, side=side, max_hands=1), millimetres(RIGHT, LEFT)
    for (found,) in (tracker.detect(depth=depth), *(tracker.track(depth=depth) for _ in range(3))):
        assert found.side == side
        assert gap_mm(found.joints, truth.joints) < 8
    assert tracker.detect(depth=millimetres(LEFT if side == "right" else RIGHT)) == []


@pytest.mark.parametrize("options", [{"side": "both"}, {"causal": True, "fill": True}])
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        HandTracker(**options)
