"""Depth pictures of hands that a test places itself, so that the answers are known."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from topohand import Camera
from topohand.hand_model import HandModel, HandParameters
from topohand.synth.raster import Meshes, Views, rasterise
from topohand.synth.solids import boxes

CAMERA = Camera(500, 500, 319.5, 239.5, 640, 480)
MODEL = HandModel.open_hand()
# Fingers up, palm to the camera.
_SHOWING_PALM = Rotation.from_matrix([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_FIRST_SCENE = torch.zeros(1, dtype=torch.long)


@dataclass
class StagedHand:
    joints: np.ndarray
    meshes: Meshes


def hand(wrist=(0.0, 0.08, 0.6), left=False, curl=0.25, turn=(0.0, 0.0, 0.0)):
    """`curl` is radians at each finger joint; `turn` is a rotation vector in the camera frame."""
    pose = curl * MODEL.pivot_axes[:, :, 0]
    pose[13:] *= 0.3
    pose[0] = _SHOWING_PALM.as_rotvec()
    if left:
        pose *= [1, -1, -1]
    pose[0] = (Rotation.from_rotvec(turn) * Rotation.from_rotvec(pose[0])).as_rotvec()
    posed = MODEL(
        HandParameters(
            pose.reshape(48),
            translation=np.float32(wrist),
            scale=np.array(0.92, np.float32),
            is_left=np.array(left),
        )
    )
    faces = torch.tensor(MODEL.faces[:, ::-1].copy() if left else MODEL.faces)
    return StagedHand(posed.joints, Meshes(torch.tensor(posed.vertices)[None], faces, _FIRST_SCENE))


def box(centre, half_sizes):
    centre, half_sizes = (torch.tensor([x], dtype=torch.float32) for x in (centre, half_sizes))
    return boxes(_FIRST_SCENE, centre, torch.diag_embed(half_sizes))


def metres(*things, camera=CAMERA, wall=True):
    """A perfect float picture of hands and boxes before a wall."""
    meshes = [thing.meshes if isinstance(thing, StagedHand) else thing for thing in things]
    views = Views(
        torch.eye(3)[None],
        torch.tensor([camera.fx]),
        torch.tensor([[camera.cx, camera.cy]]),
        camera.height,
        camera.width,
    )
    depth, _ = rasterise([*meshes, box((0, 0, 2), (4, 4, 0.1))] if wall else meshes, views)
    return depth[0].nan_to_num(posinf=0).numpy()


def millimetres(*things, noise=0.0, seed=0, **options):
    depth = 1000 * metres(*things, **options)
    noisy = depth + np.random.default_rng(seed).normal(0, noise, depth.shape) * (depth > 0)
    return noisy.round().astype(np.uint16)


def gap_mm(these, those):
    """The mean distance between two sets of joints."""
    return 1000 * np.linalg.norm(np.subtract(these, those), axis=-1).mean()
