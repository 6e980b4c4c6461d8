"""The objects that rendered hands hold, and the meshes that users add to them."""

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.spatial import ConvexHull, cKDTree

from tests.support.staging import MODEL
from topohand import InputError
from topohand.hand_model.layer import FINGER_PARTS
from topohand.io.object_meshes import read_objects
from topohand.synth.content.mesh_sdf import describe
from topohand.synth.content.objects import BOTTLE, BOX, CYLINDER, FIRST_MESH, ObjectLibrary
from topohand.synth.dice import Dice
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix

CPU = torch.device("cpu")
GRASPING = SceneMix(empty=0, second_hands=0, grasps=1, held_things=1, things_near=1, rooms=False)
BRICK = trimesh.creation.box((0.03, 0.05, 0.12)).apply_translation((0.2, 0.0, 0.06))


def saved(mesh, path):
    mesh.export(path)
    return path


def heights(vertices, points):
    """How far each point lies outside a convex solid, in millimetres."""
    planes = ConvexHull(vertices).equations
    return 1000 * (points @ planes[:, :3].T + planes[:, 3]).max(1)


@pytest.mark.parametrize("own_mesh", [False, True])
def test_fingers_touch_what_they_hold_and_do_not_pass_through_it(tmp_path, own_mesh):
    meshes = read_objects([saved(BRICK, tmp_path / "brick.stl")]) if own_mesh else []
    object_library = ObjectLibrary(CPU, meshes, known=own_mesh)
    scenes = SceneSampler(GRASPING, object_library=object_library).sample(Dice(0), 64)
    objects, part = scenes.holdings.objects, MODEL.skin_weights.argmax(1)
    digits = np.isin(part, FINGER_PARTS[0]), np.isin(part, FINGER_PARTS[1:])
    gaps, depths = [], []
    for row in (scenes.holdings.holds & (objects.kind != BOTTLE)).nonzero()[:, 0]:
        (solid,) = object_library.meshes(objects[row[None]], row[None])
        outside = heights(solid.vertices[0], scenes.meshes[0].vertices[row].numpy())
        gaps.append(max(outside[digit].min() for digit in digits))
        depths.append(-outside[MODEL.on_hand].min())
    assert len(gaps) > 20
    assert max(gaps) < 3.5
    assert np.median(depths) < 2
    assert max(depths) < 5.5


def test_an_object_beside_an_empty_hand_is_clear_of_it():
    sampler = SceneSampler(
        SceneMix(empty=0, second_hands=0, held_things=0, things_near=1, rooms=False, bodies=0)
    )
    scenes = sampler.sample(Dice(0), 32)
    (cylinders,) = (group for group in scenes.meshes if group.vertices.shape[1] == 7 * 14)
    assert not scenes.holdings.holds.any()
    for vertices, scene in zip(cylinders.vertices, cylinders.scenes, strict=True):
        assert 20 < heights(vertices, scenes.joints[scene, 0].numpy()).min() < 200


def test_objects_span_their_sizes_and_fill_their_boxes(tmp_path):
    object_library = ObjectLibrary(CPU, read_objects([saved(BRICK, tmp_path / "brick.ply")]))
    objects = object_library.sample(Dice(0), 400)
    longest = 2 * objects.half_size.amax(1)
    assert set(objects.kind.tolist()) == {BOX, CYLINDER, BOTTLE, FIRST_MESH}
    assert (longest.min(), longest.max()) == pytest.approx((0.02, 0.3), rel=0.06)
    corners, valid = object_library.symmetric_corners(objects)
    assert (
        valid.sum(1)
        == torch.where(torch.isin(objects.kind, torch.tensor([CYLINDER, BOTTLE])), 144, 24)
    ).all()
    for group in object_library.meshes(objects, torch.arange(400)):
        vertices, row = group.vertices[0].numpy(), group.scenes[0]
        assert np.linalg.det(vertices[group.faces]).sum() > 0
        assert object_library.distance(objects[row[None]], group.vertices[:1]).abs().max() < 0.008
        for answer in corners[row, valid[row]][::7]:
            assert -0.03 < heights(answer, vertices).max() / 1000 / longest[row] < 1e-4


def test_a_large_textured_mesh_keeps_its_shape_and_colours(tmp_path):
    ball, texture = trimesh.creation.icosphere(5, 0.04), np.zeros((8, 8, 3), "u1")
    texture[:, :4, 0] = texture[:, 4:, 2] = 255
    ball.visual = trimesh.visual.TextureVisuals(
        ball.vertices[:, :2] * 12 + 0.5, image=Image.fromarray(texture)
    )
    object_library = ObjectLibrary(
        CPU, read_objects([saved(ball, tmp_path / "ball.obj")]), known=True
    )
    item = object_library.sample(Dice(0), 1)
    (group,) = object_library.meshes(item, torch.arange(1))
    vertices = group.vertices[0]
    assert len(group.faces) <= 3000
    assert cKDTree(vertices).query(ball.vertices)[0].max() < 0.005
    assert group.colours[vertices[:, 0] < -0.02].mean(0).tolist() == pytest.approx([1, 0, 0])
    points = torch.tensor([[[0.0, 0.03, 0], [0.05, 0, 0], [0, 0, -0.2]]])
    assert object_library.distance(item, points)[0].tolist() == pytest.approx(
        [-0.01, 0.01, 0.16], abs=0.001
    )
    assert object_library.symmetric_corners(item)[1].sum() == 1


def test_a_known_object_is_described_in_its_own_frame(tmp_path):
    wedge = trimesh.convex.convex_hull(BRICK.vertices[1:])
    paths = [saved(BRICK, tmp_path / "my part.obj"), saved(wedge, tmp_path / "wedge.glb")]
    brick, lopsided = map(describe, read_objects(paths))
    assert (brick.name, brick.centre, brick.size) == ("my part", (0.2, 0, 0.06), (0.03, 0.05, 0.12))
    assert (len(brick.symmetries), lopsided.symmetries) == (4, (0,))


def test_millimetres_are_named_and_can_be_given(tmp_path):
    path = saved(BRICK.copy().apply_scale(1000), tmp_path / "part.stl")
    with pytest.raises(InputError, match=r"part\.stl.*120 m long.*--object-unit 0\.001"):
        read_objects([path])
    assert describe(*read_objects([path], 0.001)).size == (0.03, 0.05, 0.12)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.obj", b"v 0 0 0\n", "no surface"),
        ("a.glb", b"glTF\2\0", "damaged"),
        ("a.stl", b"", "no surface|damaged"),
        ("a.step", b"ISO-10303-21;", "not a mesh"),
    ],
)
def test_what_is_no_mesh_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_objects([tmp_path / name])
