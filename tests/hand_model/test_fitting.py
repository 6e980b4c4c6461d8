from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.support import staging
from topohand import HandTracker, draw
from topohand.geometry import fit_rotation
from topohand.hand_model import HandModel, HandParameters
from topohand.hand_model.fitting import MeshFitter
from topohand.images.frame import Frame
from topohand.synth.content.pose_priors import Style
from topohand.synth.content.poses import PoseSampler
from topohand.synth.dice import Dice

MODEL, FITTER = HandModel.open_hand().without_forearm(), MeshFitter(staging.MODEL)
POSES = PoseSampler(staging.MODEL.convert(torch.as_tensor)).sample(
    Dice(0), torch.arange(len(Style))
)


def rebuilt(mesh, is_left):
    fields = mesh.pose, mesh.shape, mesh.translation, np.array(mesh.scale), mesh.bone_lengths
    return MODEL(HandParameters(*fields, is_left=np.array(is_left)))


@given(st.integers(0, 10**6))
def test_best_turn_matches_scipy(seed):
    source, target = np.random.default_rng(seed).normal(size=(2, 6, 3))
    expected, _ = Rotation.align_vectors(target - target.mean(0), source - source.mean(0))
    assert fit_rotation(source, target) == pytest.approx(expected.as_matrix(), abs=1e-6)


@pytest.mark.parametrize("is_left", [False, True])
@pytest.mark.parametrize("style", Style)
def test_a_known_hand_is_recovered_from_its_joints(style, is_left):
    random = np.random.default_rng(style)
    pose = POSES[style].double().numpy().reshape(16, 3) * ([1, -1, -1] if is_left else 1)
    pose[0] = Rotation.random(random_state=style).as_rotvec()
    build = (
        random.normal(0, 0.7, 10),
        random.normal(0, 1, 3),
        np.array(0.9),
        random.normal(1, 0.04, 16),
    )
    truth = MODEL(HandParameters(pose.reshape(48), *build, is_left=np.array(is_left)))

    mesh, _ = FITTER.fit(truth.joints, is_left)
    assert rebuilt(mesh, is_left).vertices == pytest.approx(mesh.vertices, abs=1e-6)
    assert staging.gap_mm(rebuilt(mesh, is_left).joints, truth.joints) < 0.5
    assert staging.gap_mm(mesh.vertices, truth.vertices) < 2.5
    # A surface that faces outwards encloses a positive volume.
    assert np.linalg.det((mesh.vertices - truth.joints[0])[mesh.faces]).sum() > 0


def test_joints_that_no_hand_could_reach_are_drawn_to_the_mesh():
    joints = staging.hand().joints.astype(float)
    joints[17] += [0, 0, 0.04]
    mesh, drawn = FITTER.fit(joints, False)
    assert np.linalg.norm(rebuilt(mesh, False).joints - drawn, axis=1).max() < 0.003
    assert (drawn[[7, 11, 15]] == joints[[7, 11, 15]]).all()


@pytest.mark.parametrize("left", [False, True])
def test_a_found_mesh_agrees_with_its_joints_and_lies_on_the_hand(left):
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.c_[Rotation.from_rotvec([2, 0.4, -1]).as_matrix(), [1, 2, 3]]
    camera = replace(staging.CAMERA, cx=240, cy=290, world_from_camera=world_from_camera)
    depth = staging.millimetres(staging.hand(left=left, turn=(0.2, 0.3, 0.4)), camera=camera)
    (hand,) = HandTracker(camera, mesh=True).detect(depth=depth)
    assert np.linalg.norm(rebuilt(hand.mesh, left).joints - hand.joints, axis=1).max() < 0.003

    canvas = np.zeros((480, 640, 3), "u1")
    draw.draw_mesh(canvas, hand.mesh, camera)
    assert (depth[canvas.any(2)] < 1000).mean() > 0.8
    image = Frame.checked(None, depth, camera)
    assert (draw.overlay(image, [hand]) != draw.overlay(image, [replace(hand, mesh=None)])).any()
