import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial import cKDTree

from tests.support import staging
from topohand.hand_model.layer import FINGER_PARTS, HandParameters
from topohand.images.crop import CropRule
from topohand.synth.content.pose_priors import Style
from topohand.synth.content.poses import PoseSampler
from topohand.synth.dice import Dice
from topohand.synth.render.depth_sensor import SENSORS, simulate_depth_sensor
from topohand.synth.render.raster import Meshes, Views, rasterise
from topohand.synth.samples import render_crops, render_frames
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix

MODEL = staging.MODEL.convert(torch.as_tensor)
RULE = CropRule(96, 0.27)


def cast_rays(triangles, rays):
    """Moller and Trumbore's test of every ray against every triangle's front."""
    a, ab, ac = triangles[:, 0], *(triangles[:, k] - triangles[:, 0] for k in (1, 2))
    p, q = np.cross(rays[:, None], ac), np.cross(-a, ab)
    determinant = (p * ab).sum(-1)
    u, v, t = (x / determinant for x in ((p * -a).sum(-1), rays @ q.T, (q * ac).sum(-1)))
    hits = np.where((determinant > 0) & (u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0), t, np.inf)
    return hits.min(1), hits.argmin(1)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_the_rasteriser_matches_ray_casting(seed, mirror):
    """Some of these triangles reach behind the camera."""
    triangles = np.random.default_rng(seed).normal([0, 0, 1], 0.7, (40, 3, 3))
    vertices = torch.tensor(triangles, dtype=torch.float32).view(1, -1, 3)
    meshes = Meshes(vertices, torch.arange(120).view(40, 3), torch.tensor([1]), torch.arange(40))
    view = torch.diag(torch.tensor([mirror, 1.0, 1.0])).expand(2, 3, 3)
    views = Views(view, torch.full((2,), 20.0), torch.tensor([[13.0, 17.5]] * 2), 30, 40)
    depth, label = (image.flatten(1).numpy() for image in rasterise([meshes], views))

    v, u = np.mgrid[:30, :40].reshape(2, -1)
    rays = np.stack([mirror * (u - 13) / 20, (v - 17.5) / 20, np.ones(len(u))], axis=1)
    expected, nearest = cast_rays(triangles, rays)
    assert np.isinf(depth[0]).all()
    assert depth[1] == pytest.approx(expected, rel=1e-3)
    assert (label[1] == nearest).all()


def test_a_box_with_level_edges_covers_exactly_its_pixels():
    depth = staging.metres(staging.box((0, 0, 1.1), (0.1, 0.05, 0.1)), wall=False)
    assert (depth > 0).sum() == 100 * 50
    assert depth[215:265, 270:370] == pytest.approx(1.0)


@pytest.fixture(scope="module")
def posed():
    styles = torch.arange(len(Style)).repeat_interleave(25)
    hands = MODEL(HandParameters(PoseSampler(MODEL).sample(Dice(0), styles)))
    return hands.vertices.unflatten(0, (-1, 25)), hands.joints.unflatten(0, (-1, 25))


def test_styles_look_like_their_names(posed):
    joints = posed[1]
    reach = joints[:, :, 8::4].norm(dim=-1).mean(-1).median(1).values
    pinch = (joints[:, :, 8::4] - joints[:, :, 4:5]).norm(dim=-1).amin(-1).median(1).values
    assert reach[Style.OPEN] > 0.17
    assert reach[Style.FIST] < 0.1
    assert pinch[Style.PINCH] < 0.025
    assert pinch[Style.OPEN] > 0.05


def test_fingers_do_not_pass_through_each_other(posed):
    """A finger through another would bring the other's skin up to its own joints."""
    part = staging.MODEL.skin_weights.argmax(1)
    vertices, joints = (values.flatten(0, 1).numpy() for values in posed)
    clearances = [
        min(
            cKDTree(skin[np.isin(part, np.delete(FINGER_PARTS, finger, 0))])
            .query(bones[4 * finger + 2 : 4 * finger + 4])[0]
            .min()
            for finger in range(5)
        )
        for skin, bones in zip(vertices, joints, strict=True)
    ]
    assert np.percentile(clearances, 2) > 0.004


@pytest.fixture(scope="module")
def scenes():
    return SceneSampler(SceneMix(second_hands=0.5)).sample(Dice(3), 48)


def test_joints_lie_just_under_the_rendered_surface(scenes):
    crops = render_crops(Dice(0), scenes, RULE, wrong_sides=0.5)
    joints = crops.crop.encode(crops.joints)
    surface = torch.nn.functional.grid_sample(
        crops.depth[:, None], joints[:, None, :, :2], "nearest", align_corners=False
    )[:, 0, 0]
    under_mm = (135 * (joints[..., 2] - surface))[crops.has_hand]
    assert crops.has_hand.sum() > 35
    assert 5 < under_mm.median() < 20


def test_labelled_pixels_belong_to_their_hand(scenes):
    frames = render_frames(Dice(0), scenes, 128.0, 96, 128, panned=True)
    assert frames.visible.sum(0).min() > 5
    for scene, hand in frames.visible.nonzero().tolist():
        joints = frames.joints[scene, hand]
        pixels = 128 * joints[:, :2] / joints[:, 2:] + frames.views.principal[scene]
        owned = (frames.owner[scene] == hand + 1).nonzero().flip(1).float()
        assert torch.cdist(owned, pixels).amin(1).median() * joints[0, 2] / 128 < 0.03


def test_hands_rest_on_tables_and_vary_in_size(scenes):
    stage, joints = scenes.stage, scenes.joints[:, 0]
    lowest = stage.height(joints).amin(1)[stage.at_table]
    assert lowest.min() > -0.016
    assert (lowest < 0.015).sum() > len(lowest) / 4
    lengths = joints[:, [0, 9, 10, 11, 12]].diff(dim=1).norm(dim=-1).sum(1)
    assert 0.13 < lengths.min() < 0.165
    assert 0.195 < lengths.max() < 0.24


def test_a_seed_fixes_the_batch_and_another_changes_it():
    sampler = SceneSampler(SceneMix())
    first, again, other = (
        render_crops(rng, sampler.sample(rng, 2), RULE, negatives=0.5).depth
        for rng in (Dice(1), Dice(1), Dice(2))
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_extreme_mixes_render(share):
    mix = SceneMix(tables=share, empty=share, second_hands=share, held_things=share)
    for seed in range(4):
        scenes = SceneSampler(mix).sample(Dice(seed), 1)
        assert scenes.present[0, 0] == (share == 0)
        assert render_crops(Dice(seed), scenes, RULE, negatives=share).depth.isfinite().all()


@pytest.mark.parametrize("kind", range(len(SENSORS)), ids=SENSORS)
def test_sensors_spoil_edges_but_keep_distances(kind):
    clean = torch.full((16, 96, 96), 0.75)
    clean[:, 28:68, 28:68] = 0.6
    skin, odds = torch.ones_like(clean, dtype=torch.bool), np.eye(3)[kind].tolist()
    sensed = simulate_depth_sensor(
        Dice(0), clean, skin, torch.full((16,), 200.0), torch.full((16,), 0.6), odds
    )
    spoilt = ((sensed - clean).abs() > 0.02).float()
    assert sensed[:, 38:58, 38:58].median() == pytest.approx(0.6, abs=0.0015)
    assert spoilt[:, 28:68, 27].mean() > 0.3 > spoilt[:, 38:58, 38:58].mean()


def test_synth_writes_a_set_that_predict_reads(topohand, tmp_path):
    assert topohand("synth", "--out", tmp_path, "--count", 3).status == 0
    labels = json.loads((tmp_path / "labels.json").read_text())
    assert [row["source"] for row in topohand("predict", tmp_path).rows] == [
        f"{x}.png" for x in labels
    ]
    with Image.open(tmp_path / "contact-sheet.png") as sheet:
        assert sheet.size == (1600, 480)
    topohand("synth", "--out", tmp_path).assert_refused(tmp_path, "not empty")
