from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests.support.staging import MODEL
from topohand.hand_model import HandParameters

RAW = dict(np.load(files("topohand") / "assets/open_hand.npz"))
REST = HandParameters(np.zeros(48, "f4"))


def random_hand(seed, *batch):
    def normal(mean, spread, *shape):
        return np.random.default_rng(seed).normal(mean, spread, (*batch, *shape)).astype("f4")

    return HandParameters(normal(0, 0.5, 48), normal(0, 1, 10), normal(0, 0.3, 3), normal(1, 0.1))


def plain_skinning(hand):
    """Textbook linear blend skinning with 4 x 4 matrices, straight from the file."""
    rest = (RAW["v_template"] + RAW["shapedirs"] @ hand.shape) / 1000
    pivots = (RAW["joints"] + RAW["joint_shapedirs"] @ hand.shape) / 1000
    moves = []
    for pivot, parent, turn in zip(pivots, RAW["parents"], hand.pose.reshape(16, 3), strict=True):
        about_pivot = np.eye(4)
        about_pivot[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
        about_pivot[:3, 3] = pivot - about_pivot[:3, :3] @ pivot
        moves.append(about_pivot if parent < 0 else moves[parent] @ about_pivot)
    vertices = sum(
        weight[:, None] * (rest @ move[:3, :3].T + move[:3, 3])
        for weight, move in zip(RAW["weights"].T, [*moves, moves[0]], strict=True)
    )
    pivots = np.array([move[:3] @ [*pivot, 1] for move, pivot in zip(moves, pivots, strict=True)])
    return vertices * hand.scale + hand.translation, pivots * hand.scale + hand.translation


@pytest.mark.parametrize("seed", range(3))
def test_matches_plain_skinning(seed):
    hand = random_hand(seed)
    posed, (vertices, pivots) = MODEL(hand), plain_skinning(hand)
    assert posed.vertices == pytest.approx(vertices, abs=2e-6)
    assert posed.joints[4::4] == pytest.approx(vertices[RAW["tip_ids"]], abs=2e-6)
    ours, theirs = (
        [0, 1, 2, 3, 6, 7, 10, 11, 14, 15, 18, 19],
        [0, 13, 14, 15, 2, 3, 5, 6, 11, 12, 8, 9],
    )
    assert posed.joints[ours] == pytest.approx(pivots[theirs], abs=2e-6)


def test_knuckles_are_anatomical():
    """The middle finger's first bones are 79 and 49 mm on a real hand of 180 mm."""
    bones = np.linalg.norm(np.diff(MODEL(REST).joints[[0, 9, 10, 11, 12]], axis=0), axis=1)
    assert bones[:2] * 180 / bones.sum() == pytest.approx([79, 49], abs=5)


def test_a_left_hand_mirrors_a_right_one():
    right = replace(random_hand(0), translation=None)
    mirrored_pose = (right.pose.reshape(16, 3) * np.float32([1, -1, -1])).reshape(48)
    left = MODEL(replace(right, pose=mirrored_pose, is_left=np.array(True)))
    assert left.vertices == pytest.approx(MODEL(right).vertices * [-1, 1, 1], abs=1e-6)
    assert left.joints == pytest.approx(MODEL(right).joints * [-1, 1, 1], abs=1e-6)


def test_the_first_rotation_turns_a_left_hand_in_the_camera_frame():
    left, turn = replace(REST, is_left=np.array(True)), [0.3, -0.8, 0.5]
    turned = MODEL(replace(left, pose=np.float32(turn + [0] * 45)))
    assert turned.joints == pytest.approx(
        Rotation.from_rotvec(turn).apply(MODEL(left).joints), abs=1e-6
    )


def test_a_bone_length_stretches_that_bone_alone():
    def bones(hand):
        return np.linalg.norm(np.diff(MODEL(hand).joints[5:].reshape(4, 4, 3), axis=1), axis=2)

    factors, expected = np.ones(16, "f4"), np.ones((4, 3))
    factors[5] = expected[1, 1] = 1.3
    assert bones(replace(REST, bone_lengths=factors)) / bones(REST) == pytest.approx(
        expected, abs=0.01
    )


def test_torch_batches_agree_with_numpy():
    hands = random_hand(1, 2, 3)
    fields = hands.pose, hands.shape, hands.translation, hands.scale
    batched = MODEL.convert(torch.as_tensor)(HandParameters(*map(torch.tensor, fields)))
    single = MODEL(HandParameters(*(np.asarray(field[1, 2]) for field in fields)))
    assert batched.vertices[1, 2].numpy() == pytest.approx(single.vertices, abs=1e-6)
    assert MODEL.joints_only()(hands).joints == pytest.approx(batched.joints.numpy(), abs=1e-6)


def test_gradients_are_right_even_at_rest():
    model = MODEL.joints_only().convert(
        lambda x: torch.as_tensor(x.astype("f8") if x.dtype == "f4" else x)
    )
    values = [torch.zeros(48), torch.zeros(10), torch.zeros(3), torch.ones(()), torch.ones(16)]
    inputs = [value.double().requires_grad_() for value in values]
    assert torch.autograd.gradcheck(
        lambda *x: model(HandParameters(*x)).joints, inputs, fast_mode=True
    )
