"""The labels and camera file of a folder of pictures with known hands."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.io.files import replacing
from topohand.shapes import Float


def hand_label(
    joints: Float[np.ndarray, "21 3"],
    is_left: bool,
    camera: Camera,
    held_corners: np.ndarray | None,
) -> dict[str, Any]:
    pixels = camera.project(joints.astype(float))
    return {
        "side": "left" if is_left else "right",
        "size": round(float(np.ptp(pixels, axis=0).max()), 2),
        "pixels": pixels.round(2).tolist(),
        "joints": joints.astype(float).round(5).tolist(),
        "held_corners": None
        if held_corners is None
        else held_corners.astype(float).round(5).tolist(),
    }


def write_labels(folder: Path, labels: dict[str, list[dict[str, Any]]], camera: Camera) -> None:
    """`labels` holds the hands of each picture, under the picture's name without its suffix."""
    matrix = [camera.fx, 0, 0, 0, camera.fy, 0, camera.cx, camera.cy, 1]
    open3d = {"width": camera.width, "height": camera.height, "intrinsic_matrix": matrix}
    for name, content in (("camera.json", open3d), ("labels.json", labels)):
        with replacing(folder / name) as file:
            file.write(json.dumps(content).encode() + b"\n")
