"""Lamps and sky for each scene, and the shadows that they cast."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Float
from topohand.geometry import length, unit
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes, Views, vertex_normals
from topohand.synth.stage import Stage

_LAMPS = 3
_SCATTER = (0.28, 0.14, 0.1)
"""How far past the edge of its shade skin carries red, green and blue light."""
_SHADOW_STEPS, _CREVICE_STEPS = (0.008, 0.016, 0.028, 0.045), (0.007, 0.012, 0.018)
"""Metres."""
_THICKNESS = 0.06
"""Metres. A depth image shows only the fronts of objects, so this much is taken to be solid."""


@dataclass(frozen=True)
class Lights:
    """In the camera frame. The first lamp is the brightest and casts the shadows."""

    towards: Float[Tensor, "n lamps 3"]
    colours: Float[Tensor, "n lamps 3"]
    sky: Float[Tensor, "n 3"]
    gloss: Float[Tensor, "n"]

    @classmethod
    def sample(cls, rng: Dice, stage: Stage) -> "Lights":
        count = len(stage)
        likeliest = (0.5 * stage.up - unit(stage.spot))[:, None].expand(count, _LAMPS, 3)
        towards = rng.around(likeliest, rng.tensor([[0.7], [1.2], [3.0]]))
        power = rng.uniform(0.0, 1.0, count, _LAMPS, 1) * rng.tensor([[1.0], [0.45], [0.45]])
        warmth = rng.normal(0.13, count, _LAMPS + 1, 1) * rng.tensor([1, 0, -1.3])
        sky = rng.log_uniform(0.08, 0.7, count, 1)
        # Cameras and eyes adapt, so brighter lamps mean harder light more than they mean more.
        total = (sky + 0.6 * power.sum(1))[:, None] ** 0.8
        colours = torch.cat([power, sky[:, None]], dim=1) * warmth.exp() / total
        return cls(towards, colours[:, :-1], colours[:, -1], rng.log_uniform(0.01, 0.16, count))

    def shine_on(self, meshes: Meshes, colour: Tensor, softness: Tensor) -> Tensor:
        """The gamma-encoded colour of each vertex."""
        normals, scenes = vertex_normals(meshes).mT, meshes.scenes
        towards, colours = self.towards[scenes], self.colours[scenes].mT
        to_eye = -unit(meshes.vertices.mean(1, keepdim=True))
        facing, incidence = (to_eye @ normals).clamp(0, 1), towards @ normals
        scatter = softness * incidence.new_tensor(_SCATTER)[:, None]
        light = colours @ incidence.clamp(min=0)
        light += scatter * (colours @ (1 - 2 * incidence.abs()).clamp(min=0)) / 2
        # What is seen edge-on lies beside something else, as fingers do, and sees less sky.
        light += self.sky[scenes, :, None] * (0.5 + 0.4 * facing + 0.15 * incidence[:, :1])
        glint = (unit(towards + to_eye) @ normals).clamp(min=0).square().square().square().square()
        sheen = colours @ glint + 2 * self.sky[scenes, :, None] * (1 - facing) ** 3
        return (colour.mT.square() * light + self.gloss[scenes, None, None] * sheen).sqrt().mT

    def shade(
        self, rng: Dice, depth: Tensor, views: Views, stage: Stage
    ) -> Float[Tensor, "n 1 height width"]:
        """The share of the light that is left in shadows and crevices, a backdrop's included."""
        count, distance = len(depth), length(stage.spot)[:, None, None]
        wall = distance + rng.log_uniform(0.02, 0.4, count, 1, 1)
        coarse = torch.where(depth.isinf(), wall, depth)[:, ::2, ::2]
        per_metre = views.focal[:, None, None] / distance / 2
        lamp = (views.view_from_scene @ self.towards[:, 0, :, None]).mT
        rays = rng.around(lamp.expand(count, len(_SHADOW_STEPS), 3), 0.12)
        shadow = _blocked(coarse, rays * rng.tensor(_SHADOW_STEPS)[:, None], per_metre).amax(1)
        sideways = unit(rng.normal(1.0, count, len(_CREVICE_STEPS), 3) * rng.tensor([1, 1, 0]))
        rays = torch.cat([sideways, -sideways], dim=1) - rng.tensor([0, 0, 0.4])
        crevice = _blocked(coarse, rays * rng.tensor(2 * _CREVICE_STEPS)[:, None], per_metre)
        hardness = self.colours[:, 0, 1] / (self.colours[..., 1].sum(1) + self.sky[:, 1])
        left = 1 - 0.5 * hardness[:, None, None] * shadow
        left = left * (1 - rng.uniform(0.15, 0.6, count, 1, 1) * crevice.mean(1))
        softened = functional.avg_pool2d(left[:, None], 2, 1)
        return functional.interpolate(softened, depth.shape[1:], mode="bilinear")


def _blocked(depth: Tensor, rays: Tensor, per_metre: Tensor) -> Tensor:
    """(n, rays, height, width): from 0 to 1, that the end of each ray lies inside something."""
    _, height, width = depth.shape
    across, down = (rays[..., :2] * per_metre).round().long().unbind(2)
    rows, columns = (
        (torch.arange(size, device=depth.device) + shift[..., None]).clamp(0, size - 1)
        for size, shift in ((height, down), (width, across))
    )
    ends = (rows[..., None] * width + columns[:, :, None]).flatten(1)
    surface = depth.flatten(1).gather(1, ends).view(*rays.shape[:2], height, width)
    buried = depth[:, None] + rays[..., 2, None, None] - surface
    return ((buried - 0.002) / 0.004).clamp(0, 1) * (buried < _THICKNESS)
