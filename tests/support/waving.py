"""A hand that waves among cameras whose poses are known."""

import json
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support import rigs, staging


def moved(points, time, reach=0.11, seed=0):
    """Points about the origin, carried along a path that never repeats."""
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, 3))
    turn = 3 * reach * np.sin(np.array([1.3, 1.9, 0.9]) * time + phases[0])
    shift = reach * np.sin(np.array([2.9, 2.1, 1.6]) * time + phases[1]) * [1, 0.6, 1]
    return points @ Rotation.from_rotvec(turn).as_matrix().T + rigs.SPOT + shift


def open_hand(**options):
    return staging.hand(wrist=(0, 0.08, 0), **options)


def film(folder, camera, times, known=True, **path):
    """A folder of colour images, with a camera file that has no pose if the camera is `known`."""
    (folder / "color").mkdir(parents=True)
    meshes = open_hand().meshes
    for index, time in enumerate(times):
        vertices = camera.from_world(moved(meshes.vertices.numpy(), time, **path))
        posed = replace(meshes, vertices=torch.tensor(vertices, dtype=torch.float32))
        image = Image.fromarray(staging.photo(posed, camera=camera))
        image.save(folder / "color" / f"{index:04}.jpg", quality=95)
    if known:
        lens = {name: getattr(camera, name) for name in ("fx", "fy", "cx", "cy")}
        (folder / "camera.json").write_text(json.dumps(lens))


def pose_errors(found, truth):
    """Degrees and millimetres between two cameras."""
    these, those = found.world_from_camera, truth.world_from_camera
    turn = Rotation.from_matrix(these[:3, :3].T @ those[:3, :3])
    return np.degrees(turn.magnitude()), 1000 * np.linalg.norm(these[:3, 3] - those[:3, 3])
