"""Images of hands that a test places itself, so that the answers are known."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from topohand import Camera, HandTracker
from topohand.hand_model import HandModel, HandParameters
from topohand.synth.content.primitives import boxes
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes, Views, rasterise
from topohand.synth.render.shading import Shader
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix

CAMERA = Camera(500, 500, 319.5, 239.5, 640, 480)
MODEL = HandModel.open_hand()
# Fingers up, palm to the camera.
_SHOWING_PALM = Rotation.from_matrix([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_FIRST_SCENE = torch.zeros(1, dtype=torch.long)
_SAMPLER = SceneSampler(SceneMix())
_SCENES = _SAMPLER.sample(Dice(0), 1)


@dataclass
class StagedHand:
    joints: np.ndarray
    meshes: Meshes


def hand(
    wrist=(0.0, 0.08, 0.6), left=False, curl=0.25, turn=(0, 0, 0), scale=0.92, pose=None, bend=0.0
):
    """`curl` is radians at each finger joint, unless a right hand's `pose` is given. `turn` is a
    rotation vector in the camera frame, and `bend` the radians between the palm and the forearm."""
    curled = float(curl) * MODEL.pivot_axes[:, :, 0]
    curled[13:] *= 0.3
    pose = curled if pose is None else np.array(pose).reshape(16, 3)
    pose[0] = _SHOWING_PALM.as_rotvec()
    if left:
        pose *= [1, -1, -1]
    pose[0] = (Rotation.from_rotvec(turn) * Rotation.from_rotvec(pose[0])).as_rotvec()
    posed = MODEL(
        HandParameters(
            pose.reshape(48),
            translation=np.float32(wrist),
            scale=np.array(scale, np.float32),
            forearm=np.float32([0, 0, -bend if left else bend]),
            is_left=np.array(left),
        )
    )
    faces = torch.tensor(MODEL.faces[:, ::-1].copy() if left else MODEL.faces)
    meshes = Meshes(
        torch.tensor(posed.vertices)[None], faces, _FIRST_SCENE, torch.ones(len(faces)).long()
    )
    return StagedHand(posed.joints, meshes)


def box(centre, half_sizes):
    centre, half_sizes = (torch.tensor([x], dtype=torch.float32) for x in (centre, half_sizes))
    return boxes(_FIRST_SCENE, centre, torch.diag_embed(half_sizes))


def metres(*things, camera=CAMERA, wall=True):
    """A perfect float image of hands and boxes before a wall."""
    meshes = [thing.meshes if isinstance(thing, StagedHand) else thing for thing in things]
    views = _views(camera)
    depth, _ = rasterise([*meshes, box((0, 0, 2), (4, 4, 0.1))] if wall else meshes, views)
    return depth[0].nan_to_num(posinf=0).numpy()


def millimetres(*things, noise=0.0, seed=0, **options):
    depth = 1000 * metres(*things, **options)
    noisy = depth + np.random.default_rng(seed).normal(0, noise, depth.shape) * (depth > 0)
    return noisy.round().astype(np.uint16)


def gap_mm(these, those):
    """The mean distance between two sets of joints."""
    return 1000 * np.linalg.norm(np.subtract(these, those), axis=-1).mean()


def clean_hand(color=None, depth=None, camera=CAMERA):
    """The one hand in clean arrays.

    A test of reading, pairing or writing compares with this, so that it holds for any weights.
    """
    (found,) = HandTracker(camera).detect(color, depth)
    return found


def gap_at_one_distance_mm(these, those):
    """`gap_mm`, leaving out the distance, which colour can only judge from size."""
    return gap_mm(these * np.linalg.norm(those.mean(0)) / np.linalg.norm(these.mean(0)), those)


def photo(*things, camera=CAMERA, tone=0.3, seed=0, backdrop=(70, 90, 110)):
    """A sharp colour image of hands and boxes before a plain backdrop."""
    meshes = [thing.meshes if isinstance(thing, StagedHand) else thing for thing in things]
    spot = meshes[0].vertices.mean(1)
    stage = replace(_SCENES.stage, spot=spot, up=torch.tensor([[0.0, -1, 0]]))
    scenes = replace(_SCENES, stage=stage, meshes=meshes, skin_tones=(tone, tone))
    layers, _ = _shader().paint(Dice(seed), scenes, _views(camera))
    light = 255 * layers.front[0].permute(1, 2, 0) + layers.behind[0, 0, ..., None] * torch.tensor(
        backdrop
    )
    return cv2.GaussianBlur(light.clamp(0, 255).byte().numpy(), (0, 0), 0.6)


@cache
def _shader():
    return Shader(_SAMPLER.model)


def _views(camera):
    focal, principal = torch.tensor([camera.fx]), torch.tensor([[camera.cx, camera.cy]])
    return Views(torch.eye(3)[None], focal, principal, camera.height, camera.width)


def pixel_error_pct(found, truth, camera=CAMERA):
    """The mean miss in the image, as a share of the hand's size there."""
    pixels = camera.project(truth.joints)
    return 100 * np.linalg.norm(found - pixels, axis=1).mean() / np.ptp(pixels, axis=0).max()


_COLOR_FROM_DEPTH = np.eye(4)
_COLOR_FROM_DEPTH[:3] = np.c_[Rotation.from_rotvec([0.1, -0.03, 0]).as_matrix(), [0.05, 0, 0.004]]
# A depth sensor with another lens, five centimetres to the side and tilted.
RIG = replace(
    CAMERA, depth_camera=Camera(400, 400, 255, 210, 512, 424), color_from_depth=_COLOR_FROM_DEPTH
)


def millimetres_beside(staged):
    """What the depth sensor of `RIG` sees of a hand that is placed in the colour's frame."""
    pose = torch.tensor(_COLOR_FROM_DEPTH, dtype=torch.float32)
    vertices = (staged.meshes.vertices - pose[:3, 3]) @ pose[:3, :3]
    return millimetres(replace(staged.meshes, vertices=vertices), camera=RIG.depth_camera)
