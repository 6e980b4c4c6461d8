"""Images of hands that may hold something, with every right answer for that object's corners."""

from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int
from topohand.images.crop import WHOLE_FRAME_ORIGIN, CropRule
from topohand.synth.color_samples import normalise_scale, render_color_crops
from topohand.synth.content.objects import FIRST_MESH, ObjectLibrary
from topohand.synth.dice import Dice, TensorBatch
from topohand.synth.render.raster import Views
from topohand.synth.render.shading import Layers, Shader
from topohand.synth.scenes import Scenes

_FRAME_FOCAL = 1.2
"""Of the one camera of whole frames, in image widths."""


@dataclass(frozen=True)
class HandsAndObjects(TensorBatch):
    """A point is three coordinates in half cubes, then its place in the image from -1 to 1."""

    layers: Layers
    joints: Float[Tensor, "n 21 5"]
    corners: Float[Tensor, "n symmetries 8 5"]
    valid: Bool[Tensor, "n symmetries"]
    """Which of the ways to turn and number the corners are right."""
    has_hand: Bool[Tensor, "n"]
    is_right_in_crop: Bool[Tensor, "n"]
    holds: Bool[Tensor, "n"]
    mesh_object: Int[Tensor, "n"]
    """Which of the library's meshes the object is; negative for a plain shape."""


def render_hands_and_objects(
    rng: Dice,
    scenes: Scenes,
    object_library: ObjectLibrary,
    shader: Shader,
    rule: CropRule,
    whole_frame: bool,
) -> HandsAndObjects:
    """Half are mirrored into left hands. Their objects, mirrored beforehand, look unchanged."""
    count, objects = len(scenes.stage), scenes.holdings.objects
    corners, valid = object_library.symmetric_corners(objects)
    points = torch.cat([scenes.joints[:, 0], corners.flatten(1, 2)], dim=1)
    mirrored = torch.linalg.det(objects.rotation) < 0
    if whole_frame:
        signs = torch.where(mirrored[:, None], rng.tensor([-1, 1, 1]), 1.0)
        focal = torch.full((count,), _FRAME_FOCAL * rule.size, device=rng.device)
        layers, _ = shader.paint(rng, scenes, Views.square(signs.diag_embed(), focal, rule.size))
        points, has_hand = points * signs[:, None], scenes.present[:, 0]
        places = 2 * _FRAME_FOCAL * points[..., :2] / points[..., 2:]
        points = (points - rng.tensor(WHOLE_FRAME_ORIGIN)) / (rule.cube / 2)
    else:
        crops, crop = render_color_crops(
            rng, scenes, shader, rule, 0.0, mirrored.float(), rough_share=0.0
        )
        points = normalise_scale(crop, scenes.joints[:, 0], points)
        layers = crops.layers
        has_hand = crops.has_hand
        places = points[..., :2]
    points = torch.cat([points, places], dim=2)
    return HandsAndObjects(
        layers,
        points[:, :21],
        points[:, 21:].unflatten(1, (-1, 8)),
        valid,
        has_hand,
        ~mirrored,
        scenes.holdings.holds & scenes.present[:, 0],
        objects.kind - FIRST_MESH,
    )
