"""HandGCNFormer-Mesh, the colour detector, and the samples that they learn from."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import staging
from topohand.images.crop import CropRule
from topohand.nn.color_detector import ColorDetectorConfig
from topohand.nn.handgcnformer_mesh import HandGCNFormerMesh, HandGCNFormerMeshConfig, MeshEstimate
from topohand.synth import color_samples
from topohand.synth.dice import Dice
from topohand.synth.labelled_frames import render_labelled_frames
from topohand.synth.photos import samples as photo_samples
from topohand.synth.photos.library import PhotoLibrary
from topohand.synth.render.color_sensor import simulate_color_sensor
from topohand.synth.render.raster import Meshes, Views, trace
from topohand.synth.stage import SceneMix
from topohand.train import loop
from topohand.train.data.sources import DataSources, TrainingAssets
from topohand.train.distributed import ProcessGroup
from topohand.train.optimisation import Optimisation
from topohand.train.presets import COMPACT_MESH, PRESETS
from topohand.train.recipes.color import mesh_loss

CPU, RULE = torch.device("cpu"), CropRule(112, 0.22)
ALONE = SceneMix(rooms=False, bodies=0, empty=0, second_hands=0, held_things=0, things_near=0)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Two renders on black stand in for photos of hands, and a blank for a room."""
    folder, labels = tmp_path_factory.mktemp("photos"), []
    for name, left in (("right", False), ("left", True), ("room", None)):
        truth = staging.hand((0.1, 0.05, 0.6), bool(left), curl=0.05, turn=(0, 0, 0.6))
        pixels = staging.photo(truth, backdrop=(0, 0, 0)) * (left is not None)
        Image.fromarray(pixels.astype("u1")).save(folder / f"{name}.jpg")
        Image.fromarray(staging.millimetres(truth) < 1000).save(folder / f"{name}.png")
        depths = (truth.joints[:, 2] / truth.joints[:, 2].mean() - 1) * 500
        points = np.c_[staging.CAMERA.project(truth.joints), depths].tolist()
        hands = [] if left is None else [{"points": points, "is_left": left}]
        label = {"name": name, "source": name, "is_background": not hands, "hands": hands}
        labels.append(label | {"doubtful": [], "faces": []})
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def at(images, places):
    """The values of (n, 1, h, w) images at (n, k, 2) places from -1 to 1."""
    return torch.nn.functional.grid_sample(images, places[:, None], align_corners=False)[:, 0, 0]


def test_the_published_network_has_16_pose_queries_and_an_isolated_shape_query():
    network = HandGCNFormerMesh(HandGCNFormerMeshConfig()).eval()
    mixing = network.decoder[0].layers[0][0].offset.mixing
    assert network.queries.weight.shape == (17, 512)
    assert mixing[16].tolist() == [0] * 16 + [1]
    assert mixing[0].nonzero()[:, 0].tolist() == [0, 1, 4, 7, 10, 13]
    with torch.no_grad():
        estimate = network(torch.zeros(1, 256, 256, 3, dtype=torch.uint8))
    assert (estimate.fingers.shape, estimate.shape.shape) == ((1, 45), (1, 10))
    torch.testing.assert_close(torch.linalg.det(estimate.palm), torch.ones(1))


def test_the_four_losses_are_l2_distances():
    batch = PRESETS["mesh-paper"][1].render(Dice(0), DataSources(ALONE, CPU, TrainingAssets()), 2)
    layer, truth = batch.hand_layer, batch.truth
    unturned = layer.articulated(torch.eye(3).expand(2, 3, 3), truth.fingers, truth.shape)
    truth = replace(truth, vertices=unturned.vertices + 0.001, joints=unturned.joints)
    exact = MeshEstimate(truth.palm, truth.fingers, truth.shape, None)
    counted = torch.tensor([True, False])
    expected = {"pose": 0, "shape": 0, "vertices": 0.001 * (3 * 1621) ** 0.5, "joints": 0}
    assert mesh_loss(exact, truth, layer, counted) == pytest.approx(expected, abs=1e-5)
    wrong = mesh_loss(
        replace(exact, fingers=truth.fingers + 0.1, shape=truth.shape + 1), truth, layer, counted
    )
    assert (wrong["pose"], wrong["shape"]) == pytest.approx((0.1 * 45**0.5, 10**0.5), abs=1e-4)
    assert wrong["joints"] > 0.02


def test_traced_weights_give_back_the_point_on_each_ray():
    corners = torch.tensor(np.random.default_rng(0).normal([0, 0, 2], 0.7, (2, 30, 3))).float()
    groups = [Meshes(x[None], torch.arange(30).view(10, 3), torch.tensor([0])) for x in corners]
    fragments = trace(
        groups, Views(torch.eye(3)[None], torch.tensor([20.0]), torch.tensor([[19.0, 14]]), 30, 40)
    )
    points = (corners.view(-1, 3)[fragments.corners] * fragments.weights[..., None]).sum(1)
    u, v = fragments.pixels % 40, fragments.pixels // 40
    rays = torch.stack([(u - 19) / 20, (v - 14) / 20, torch.ones(len(u))], dim=1)
    assert len(points) > 100
    torch.testing.assert_close(points, rays * fragments.depth[0, v, u, None], atol=2e-3, rtol=0)


def test_rendered_joints_lie_on_the_hand_and_match_its_pose():
    recipe = replace(PRESETS["mesh-compact"][1], photo_share=0.0)
    batch = recipe.render(Dice(0), DataSources(ALONE, CPU, TrainingAssets()), 24)
    crops, inner = batch.crops, [joint for joint in range(21) if joint % 4]
    assert at(crops.layers.behind, crops.joints[:, inner, :2])[crops.has_hand].mean() < 0.02
    posed = batch.truth.joints @ batch.truth.palm.mT
    seen = crops.joints - crops.joints[:, :1]
    alike = torch.cosine_similarity(posed.flatten(1), seen.flatten(1))[crops.has_hand]
    assert len(alike) > 15
    assert alike.min() > 0.98


def test_crops_of_photos_keep_their_labels_on_the_hand_and_mirror_left_hands(photos):
    crops = photo_samples.cut_color_crops(Dice(0), PhotoLibrary(photos), 32, RULE, 0.0, 0.3)
    inner = crops.joints[:, [joint for joint in range(21) if joint % 4], :2]
    assert (at(crops.layers.front[:, :1], inner) > 0.1)[
        inner.abs().amax(2) < 0.95
    ].float().mean() > 0.97
    # A right palm that faces the camera has its index finger to the right of its little finger.
    index, little = (crops.joints[:, knuckle, :2] - crops.joints[:, 0, :2] for knuckle in (5, 17))
    assert ((torch.stack([index, little], dim=1).det() < 0) == crops.is_right_in_crop).all()
    assert 0 < crops.is_right_in_crop.sum() < 32


def test_patches_mark_the_hands_in_renders_and_in_photos(photos):
    sources, lengths = DataSources(ALONE, CPU, TrainingAssets(photos=photos)), (60.0, 100.0)
    rendered = color_samples.render_patches(
        Dice(0), sources.scenes.sample(Dice(0), 16), sources.shader, 128, lengths
    )
    for patches in (rendered, photo_samples.cut_patches(Dice(0), sources.photos, 16, 128, lengths)):
        places = (patches.centres[:, :1] + 0.5) / 64 - 1
        counted = patches.is_sure[:, :1] & (places.abs().amax(2) < 0.95)
        assert (at(patches.layers.front[:, :1], places) > 0.02)[counted].float().mean() > 0.75
        assert 55 < patches.lengths[:, :1][counted].median() < 110


def test_skin_tones_change_the_colour_and_nothing_else():
    pale, dark = (
        next(
            render_labelled_frames(
                replace(ALONE, skin_tones=(tone, tone), field=0.1), 1, 4, color=True
            )
        )
        for tone in (0.0, 1.0)
    )
    u, v = (475 * pale.hands[0].joints[9, :2] / pale.hands[0].joints[9, 2] + [320, 240]).astype(int)
    assert (pale.depth == dark.depth).all()
    assert pale.color[v, u].sum() > 1.3 * dark.color[v, u].sum()


def test_a_camera_spoils_an_image_but_keeps_it_in_place():
    light = torch.full((64, 3, 45, 53), 0.1)
    light[..., 15:30, 19:34] = 0.6
    images = simulate_color_sensor(Dice(0), light)
    assert images.mean((1, 2, 3)).std() > 0.02
    assert torch.cosine_similarity(images.mean(0).flatten(), light[0].flatten(), dim=0) > 0.95


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        (
            "mesh-compact",
            replace(COMPACT_MESH, backbone="resnet10t", crop=CropRule(48, 0.22), width=24),
        ),
        ("color-detector", ColorDetectorConfig("resnet10t")),
    ],
)
def test_a_network_learns_a_repeated_batch_of_renders_and_photos(photos, preset, model):
    recipe = replace(PRESETS[preset][1], model=model, batch_size=4, photo_share=0.5)
    recipe = replace(recipe, optimisation=Optimisation(warm_up_steps=0))
    trainer, losses = (
        loop.Trainer(recipe, ProcessGroup(0, 1, CPU), TrainingAssets(photos=photos), False, False),
        [],
    )
    frozen = trainer.network.backbone.model.layer1[0].conv1.weight.clone()
    for _ in range(12):
        trainer.step = 0
        losses.append(sum(trainer.advance().values()))
    assert losses[-1] < 0.7 * losses[0]
    assert torch.equal(trainer.network.backbone.model.layer1[0].conv1.weight, frozen)


def test_missing_photos_are_asked_for(topohand, tmp_path):
    options = ("color-detector", "--no-imagenet-start", "--batch-size", 4, "--out", tmp_path)
    assert "add --photos" in topohand("train", *options).err
    topohand("train", *options, "--photos", tmp_path).assert_refused(tmp_path, "label_photos")
