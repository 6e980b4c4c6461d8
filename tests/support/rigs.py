"""Cameras round a spot, and what they see of staged hands. The first one's frame is the world."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from tests.support.staging import hand
from topohand import Camera

SPOT = np.array([0, 0, 0.6])
LENS = Camera(300, 300, 159.5, 119.5, 320, 240)


def camera_at(yaw, pitch=0, lens=LENS, distance=0.6):
    """Swung round the spot by these degrees."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("yx", [yaw, pitch], degrees=True).as_matrix()
    pose[:3, 3] = SPOT - distance * pose[:3, 2]
    return replace(lens, world_from_camera=pose)


def seen(render, hands, camera, **options):
    """`render` is `photo` or `millimetres`."""
    pose = torch.tensor(camera.world_from_camera, dtype=torch.float32)
    meshes = [x.meshes for x in hands]
    moved = [replace(x, vertices=(x.vertices.float() - pose[:3, 3]) @ pose[:3, :3]) for x in meshes]
    return render(*moved, camera=camera, **options)


def crossing_hands(share):
    """A right and a left hand that change places as `share` runs to 1, one behind the other."""
    x, curl = 0.11 * np.cos(np.pi * share), 0.3 + 0.2 * np.sin(5 * share)
    return [
        hand((x, 0.08, 0.55), curl=curl, turn=(0, 0.4 * share - 0.2, 0), scale=0.85),
        hand((-x, 0.09, 0.67), left=True, curl=0.6 - curl, turn=(0, 0, 0.2 * share), scale=0.85),
    ]
