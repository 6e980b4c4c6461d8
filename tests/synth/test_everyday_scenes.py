"""Pinches, recorded poses, hands that touch and views from the head."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests.support.staging import MODEL, hand
from topohand import InputError
from topohand.geometry import unit
from topohand.geometry.skeleton import hand_centre
from topohand.hand_model import HandParameters
from topohand.synth.content.recorded_poses import read_poses, retarget
from topohand.synth.dice import Dice
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix


def scenes(**shares):
    return SceneSampler(SceneMix(rooms=False, empty=0, tables=0, **shares)).sample(Dice(0), 96)


def test_pinches_touch_with_every_finger():
    tips = scenes(pinches=1).joints[:, 0, 4::4]
    gaps, fingers = (tips[:, 1:] - tips[:, :1]).norm(dim=2).min(1)
    assert (gaps < 0.012).float().mean() > 0.5
    assert set(fingers[gaps < 0.012].tolist()) == {0, 1, 2, 3}


def test_touching_hands_meet_without_passing_through_each_other():
    both = scenes(second_hands=1, touching=1, held_things=0)
    joints = both.joints[both.present.all(1)]
    gaps = torch.cdist(joints[:, 0], joints[:, 1]).amin((1, 2))
    assert gaps.min() > 0.01
    assert gaps.quantile(0.9) < 0.021


def test_a_hand_seen_from_its_owners_head_is_near_and_points_away():
    joints = scenes(head_views=1).joints[:, 0]
    assert hand_centre(joints).norm(dim=1).max() < 0.7
    assert (unit(joints[:, 9] - joints[:, 0]) * unit(joints[:, 0])).sum(1).median() > 0.5


@pytest.mark.parametrize("left", [False, True])
def test_a_recorded_pose_comes_back_from_any_view_and_side(tmp_path, left):
    turned = Rotation.from_rotvec([1, 2, 0.5]).apply(hand(left=left, curl=0.7).joints)
    np.savez(tmp_path / "poses.npz", joints=1.2 * turned[None], is_right=[not left])
    (joints,) = read_poses(tmp_path)
    pose = retarget(torch.tensor(joints).float(), MODEL.convert(torch.as_tensor))
    got, wanted = MODEL(HandParameters(pose[0].numpy())).joints, hand(curl=0.7, scale=1).joints
    assert np.linalg.norm(got - got[0], axis=1) == pytest.approx(
        np.linalg.norm(wanted - wanted[0], axis=1), abs=0.008
    )


def test_a_file_without_poses_is_refused(tmp_path):
    np.savez(tmp_path / "other.npz", values=[1])
    with pytest.raises(InputError, match="needs joints"):
        read_poses(tmp_path)
