"""Held objects, from the corners that HOT-Net gives to what the user gets."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support import staging
from topohand import HandTracker, InputError
from topohand.geometry.box import KnownObject
from topohand.images.color import ColorImage
from topohand.images.crop import Crop
from topohand.images.depth import DepthImage
from topohand.runtime.estimate import HandROI
from topohand.runtime.held_objects import Box, estimate_object, smooth_box
from topohand.runtime.networks import ModelSet
from topohand.synth.labelled_frames import CAMERA, render_labelled_frames
from topohand.synth.stage import SceneMix

SIGNS = np.array([[(corner >> bit & 1) - 0.5 for bit in (2, 1, 0)] for corner in range(8)])
SIZE, CENTRE = np.array([0.04, 0.06, 0.1]), np.array([0.03, -0.02, 0.55])
HAND = HandROI(np.array([0.0, 0, 0.6]), np.array([0.0, -1, 0]), is_left=True)
CAMERA_OPTION = ("--camera", f"{CAMERA.fx},{CAMERA.fy},{CAMERA.cx},{CAMERA.cy}")


def told(corners, depth=None, known=()):
    """The box when the network answers `corners`."""
    network = ModelSet().objects
    crop = Crop.look_at(network.card.crop, HAND.centre, HAND.heading, np.array(False))
    outputs = {
        "pose": crop.encode(corners),
        "holds_logit": 3.0,
        "identity_logits": np.arange(len(known)),
    }
    card = msgspec.structs.replace(
        network.card, model=network.card.model | {"known_objects": [vars(x) for x in known]}
    )
    color = ColorImage(np.zeros((480, 640, 3), "u1"), staging.CAMERA)
    image = None if depth is None else DepthImage.checked(depth, staging.CAMERA)
    return estimate_object(replace(network, card=card, run=lambda _: outputs), color, image, HAND)


def test_noisy_corners_become_the_rigid_box_they_came_from():
    rotation = Rotation.from_rotvec([0.5, -1, 2])
    corners = rotation.apply(SIGNS * SIZE) + CENTRE
    box = told(corners + np.random.default_rng(0).normal(0, 0.002, (8, 3)))
    assert (rotation.inv() * Rotation.from_matrix(box.rotation)).magnitude() < 0.06
    assert box.corners == pytest.approx(SIGNS * box.size @ box.rotation.T + box.centre)
    assert staging.gap_mm(box.corners, corners) < 3


def test_corners_in_mirrored_order_still_give_a_proper_rotation():
    box = told(SIGNS * SIZE * [-1, 1, 1] + CENTRE)
    assert np.linalg.det(box.rotation) == pytest.approx(1)
    assert box.size == pytest.approx(SIZE, abs=1e-5)


def test_depth_fixes_the_distance_and_the_size():
    corners = SIGNS * SIZE + CENTRE
    box = told(1.05 * corners, staging.millimetres(staging.box(list(CENTRE), list(SIZE / 2))))
    assert staging.gap_mm(box.corners, corners) < 3
    assert box.size == pytest.approx(SIZE, rel=0.01)


def test_a_known_object_has_its_own_size():
    known = [
        KnownObject(name, (0, 0, 0), size, (0,))
        for name, size in (("a", (1, 1, 1)), ("b", tuple(SIZE.tolist())))
    ]
    box = told(SIGNS * SIZE * 0.8 + CENTRE, known=known)
    assert (box.known.name, box.size.tolist()) == ("b", SIZE.tolist())


@pytest.mark.parametrize("renumbering", list(Rotation.create_group("O")[::5]))
def test_a_tracked_box_does_not_flip(renumbering):
    rotation, turn = Rotation.from_rotvec([0.5, -1, 2]).as_matrix(), renumbering.as_matrix().round()
    before, step = Box(CENTRE, rotation, SIZE, 3.0, HAND.centre), np.array([0.02, 0, 0])
    after = smooth_box(
        before, Box(CENTRE + step, rotation @ turn, SIZE @ abs(turn), 3.0, HAND.centre + step)
    )
    assert after.corners == pytest.approx(before.corners + step)


def test_a_thing_put_down_is_gone_at_once_but_one_doubtful_frame_is_bridged():
    held = Box(CENTRE, np.eye(3), SIZE, 20.0, HAND.centre)
    gone, doubted = (smooth_box(held, replace(held, presence_logit=x)) for x in (-5.0, -1.0))
    assert gone.presence_logit < 0 < doubted.presence_logit


@pytest.fixture(scope="module")
def grasp():
    """A rendered frame in which the shipped weights see a held thing."""
    mix = SceneMix(0.0, 0.0, 0.0, grasps=1.0, held_things=1.0, rooms=False, farthest=0.6, field=0.2)
    tracker = HandTracker(CAMERA, objects=True)
    return next(
        frame
        for frame in render_labelled_frames(mix, 12, 1, color=True)
        if [bool(hand.held_object) for hand in tracker.detect(frame.color, frame.depth)] == [True]
    )


def test_the_fields_of_a_held_object_agree_and_follow_the_world_frame(grasp):
    world_from_camera = np.eye(4)
    world_from_camera[:3] = np.c_[Rotation.from_rotvec([0.4, -1.0, 2.0]).as_matrix(), [1, 2, 3]]
    (plain,), (hand,), (moved,) = (
        HandTracker(camera, objects=objects).detect(grasp.color, grasp.depth)
        for camera, objects in (
            (CAMERA, False),
            (CAMERA, True),
            (replace(CAMERA, world_from_camera=world_from_camera), True),
        )
    )
    assert plain.held_object is None
    assert (plain.joints == hand.joints).all()
    assert hand.held_object.pixels == pytest.approx(CAMERA.project(hand.held_object.corners))
    assert moved.held_object.pose == pytest.approx(world_from_camera @ hand.held_object.pose)
    for held in (hand.held_object, moved.held_object):
        assert held.corners == pytest.approx(np.c_[SIGNS * held.size, np.ones(8)] @ held.pose[:3].T)
        assert held.pixels == pytest.approx(hand.held_object.pixels)


@pytest.mark.parametrize("zoom", [0.6, 1.9])
def test_another_focal_length_gives_the_same_box(grasp, zoom):
    image = ColorImage(grasp.color, CAMERA).zoomed(zoom)
    (usual,), (hand,) = (
        HandTracker(camera, objects=True).detect(color, grasp.depth)
        for camera, color in ((CAMERA, grasp.color), (image.camera, image.values))
    )
    gaps = np.linalg.norm(hand.held_object.corners - usual.held_object.corners[:, None], axis=2)
    assert gaps.min(1).mean() < 0.015


def test_a_still_clip_keeps_its_box(grasp):
    tracker = HandTracker(CAMERA, objects=True)
    boxes = [tracker.track(grasp.color, grasp.depth)[0].held_object.corners for _ in range(8)]
    assert staging.gap_mm(boxes[-1], boxes[-2]) < 4


def test_boxes_are_in_every_output(topohand, tmp_path, grasp):
    for name, image in {"a.png": grasp.color, "depth.png": grasp.depth}.items():
        Image.fromarray(image).save(tmp_path / name)
    predict = ("predict", tmp_path / "a.png", "--depth", tmp_path / "depth.png", *CAMERA_OPTION)
    held = topohand(*predict, "--objects").rows[0]["hands"][0]["held_object"]
    assert held.keys() == {"id", "corners", "pixels", "pose", "size", "score"}
    assert "held_object" not in topohand(*predict).rows[0]["hands"][0]

    glb, drawn = tmp_path / "a.glb", tmp_path / "drawn.png"
    assert topohand(*predict, "--objects", "--out", glb, "--overlay", drawn).status == 0
    solid = trimesh.load_scene(glb).geometry["held_object_0"]
    assert solid.volume == pytest.approx(np.prod(held["size"]), rel=0.01)
    u, v = np.round(held["pixels"]).astype(int).clip(0, [639, 479]).T
    assert np.median(np.asarray(Image.open(drawn))[v, u] @ [0.5, 0.5, -1]) > 100


def test_an_empty_hand_says_so_and_depth_alone_is_refused(topohand, tmp_path):
    Image.fromarray(staging.photo(staging.hand())).save(tmp_path / "a.png")
    Image.fromarray(staging.millimetres()).save(depth := tmp_path / "depth.png")
    (row,) = topohand("predict", tmp_path / "a.png", "--objects").rows
    assert row["hands"][0]["held_object"] is None
    topohand("predict", depth, *CAMERA_OPTION, "--objects").assert_refused(depth, "colour")
    with pytest.raises(InputError, match="colour"):
        HandTracker(CAMERA, objects=True).track(depth=staging.millimetres())


def test_fine_tuning_names_the_users_object_and_poses_its_mesh(topohand, tmp_path, grasp):
    part, run = (
        trimesh.creation.box((30, 50, 120)).apply_translation((200, 0, 60)),
        tmp_path / "run",
    )
    part.export(tmp_path / "my part.obj")
    train = (
        "train",
        "hot-net",
        "--objects",
        tmp_path / "my part.obj",
        "--steps",
        1,
        "--batch-size",
        4,
    )
    topohand(*train, "--out", run).assert_refused("my part.obj", "millimetres")
    assert topohand(*train, "--out", run, "--object-unit", 0.001).status == 0
    assert json.loads(topohand("export", run).out)["scores"] == {}

    (hand,) = HandTracker(CAMERA, objects=True, model=run).detect(grasp.color, grasp.depth)
    held = hand.held_object
    posed = part.apply_scale(0.001).apply_transform(held.pose).vertices
    assert (held.name, held.size.tolist()) == ("my part", [0.03, 0.05, 0.12])
    assert np.sort(posed, axis=0) == pytest.approx(np.sort(held.corners, axis=0))
