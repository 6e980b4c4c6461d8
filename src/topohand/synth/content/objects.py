"""Things to hold: boxes, cylinders, bottles and the user's meshes, each with a distance field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int
from topohand.geometry import length, rotation_from_vector
from topohand.geometry.box import BOX_TURNS, box_corners
from topohand.io.object_meshes import ObjectMesh
from topohand.synth.content.mesh_sdf import Prop
from topohand.synth.content.primitives import boxes, lathed
from topohand.synth.dice import Dice, Rows
from topohand.synth.render.raster import Meshes

BOX, CYLINDER, BOTTLE, FIRST_PROP = range(4)
WIDEST_GRIP = 0.085
"""Metres."""
_PLAIN_ODDS, _PROP_SHARE = (0.55, 0.27, 0.18), 0.25
_SHOULDER, _NECK = 0.45, 0.4
"""Of a bottle, in its half length and its radius."""
# Along the axis, then radius; a ring is doubled where the surface has an edge.
_PROFILES = {
    CYLINDER: ((-1, 0), (-1, 1), (-1, 1), (0, 1), (1, 1), (1, 1), (1, 0)),
    BOTTLE: (
        *((-1, 0), (-1, 1), (-1, 1), (_SHOULDER - 0.1, 1), (_SHOULDER, 0.9)),
        *((_SHOULDER + 0.12, _NECK), (1, _NECK), (1, _NECK), (1, 0)),
    ),
}
_SPINS = 6
"""Steps in a quarter turn, which stand for all the turns of a round thing."""
WAYS = _SPINS * len(BOX_TURNS)


@dataclass(frozen=True)
class Items(Rows):
    kind: Int[Tensor, "n"]
    half_size: Float[Tensor, "n 3"]
    """A round item's axis is x."""
    centre: Float[Tensor, "n 3"]
    rotation: Float[Tensor, "n 3 3"]
    """A reflection for an item in a mirrored scene."""

    def moved(self, rotation: Tensor, shift: Tensor) -> "Items":
        centre = (rotation @ self.centre[..., None])[..., 0] + shift
        return Items(self.kind, self.half_size, centre, rotation @ self.rotation)


class Shelf:
    """Plain shapes mixed with `meshes` of varied size; or, if they are `known`, those alone."""

    def __init__(
        self, device: torch.device, meshes: Sequence[ObjectMesh] = (), known: bool = False
    ) -> None:
        self._props, self._known = [Prop.make(mesh, device) for mesh in meshes], known
        self._turns = torch.tensor(BOX_TURNS, dtype=torch.float32, device=device)
        angles = torch.arange(_SPINS, device=device) * (math.pi / 2 / _SPINS)
        self._spins = rotation_from_vector(angles[:, None] * torch.eye(3, device=device)[0])
        # For each kind, which spins about x, each followed by which of the turns, fit it.
        fits = torch.zeros(
            FIRST_PROP + len(meshes), _SPINS, len(BOX_TURNS), dtype=torch.bool, device=device
        )
        fits[:, 0], fits[[CYLINDER, BOTTLE]] = True, True
        for kind, prop in enumerate(self._props if known else (), FIRST_PROP):
            fits[kind, 0] = prop.symmetries()
        self._symmetries = fits.flatten(1)

    def sample(self, dice: Dice, count: int) -> Items:
        """Unturned, at the origin. From 2 to 30 cm long, and a hand can span one side of each."""
        share = (1.0 if self._known else _PROP_SHARE) / max(len(self._props), 1)
        plain = [0.0 if self._known else odds for odds in _PLAIN_ODDS]
        kind = dice.pick([*plain, *[share] * len(self._props)], max(count, 1))[:count]
        longest = dice.log_uniform(0.02, 0.3, count, 1)
        size = longest * dice.log_uniform(0.3, 1.0, count, 3) ** dice.tensor([0, 1, 1])
        size[:, 2] = size[:, 2].minimum(dice.uniform(0.03, WIDEST_GRIP, count))
        size[:, 1] = torch.where(kind == BOX, size[:, 1], size[:, 2])
        half_size = size / 2
        for number, prop in enumerate(self._props):
            zoom = dice.uniform(1.0 if self._known else 0.45, 1.0, count, 1)
            half_size = torch.where(
                kind[:, None] == FIRST_PROP + number, zoom * prop.half_size, half_size
            )
        # A mirrored view of a mirrored item shows a left hand with the item as it really is.
        signs = torch.where(dice.chance(0.5, count, 1), dice.tensor([1, 1, -1]), 1.0)
        return Items(kind, half_size, torch.zeros_like(size), signs.diag_embed())

    def distance(self, items: Items, points: Float[Tensor, "n k 3"]) -> Float[Tensor, "n k"]:
        """From each item's surface; negative inside."""
        own = (points - items.centre[:, None]) @ items.rotation
        distance = torch.empty_like(own[..., 0])
        for kind in items.kind.unique().tolist():
            rows = items.kind == kind
            distance[rows] = self._distance(kind, own[rows], items.half_size[rows, None])
        return distance

    def meshes(self, items: Items, scenes: Tensor) -> list[Meshes]:
        groups, is_mirrored = [], torch.linalg.det(items.rotation) < 0
        for group in (2 * items.kind + is_mirrored).unique().tolist():
            kind, mirrored = divmod(group, 2)
            rows = (items.kind == kind) & (is_mirrored == mirrored)
            centre, axes = items.centre[rows], items.rotation[rows] * items.half_size[rows, None]
            if kind >= FIRST_PROP:
                prop = self._props[kind - FIRST_PROP]
                vertices = (
                    centre[:, None] + prop.vertices / prop.half_size.clamp(min=1e-6) @ axes.mT
                )
                faces = prop.faces.flip(1) if mirrored else prop.faces
                groups.append(Meshes(vertices, faces, scenes[rows], colours=prop.colours))
                continue
            # A plain shape is its own mirror image.
            axes = axes * axes.new_tensor([1, 1, -1 if mirrored else 1])
            shape = (scenes[rows], centre, axes)
            groups.append(boxes(*shape) if kind == BOX else lathed(*shape, _PROFILES[kind]))
        return groups

    def right_answers(
        self, items: Items
    ) -> tuple[Float[Tensor, "n ways 8 3"], Bool[Tensor, "n ways"]]:
        """Every turn and numbering of each item's corners, and which of them fit it."""
        axes = items.rotation[:, None] @ self._spins * items.half_size[:, None, None]
        axes = (axes[:, :, None] @ self._turns).flatten(1, 2)
        corners = box_corners(items.centre[:, None].expand(*axes.shape[:3]), axes)
        return corners, self._symmetries[items.kind]

    def _distance(self, kind: int, points: Tensor, half_size: Tensor) -> Tensor:
        if kind >= FIRST_PROP:
            prop = self._props[kind - FIRST_PROP]
            zoom = half_size.amax(2) / prop.half_size.max()
            return prop.distance(points / zoom[..., None]) * zoom
        if kind == BOX:
            return _outside(points.abs() - half_size)
        along, radius = points[..., 0], length(points[..., 1:])
        half_length, half_width = half_size[..., 0], half_size[..., 1]
        end, neck = (_SHOULDER + 0.05, _NECK) if kind == BOTTLE else (1.0, 1.0)
        past_body = (along - end * half_length).maximum(-half_length - along)
        body = _outside(torch.stack([past_body, radius - half_width], dim=-1))
        core = _outside(
            torch.stack([along.abs() - half_length, radius - neck * half_width], dim=-1)
        )
        return body.minimum(core)


def _outside(beyond: Tensor) -> Tensor:
    """The distance from a box, given how far beyond each pair of its sides a point lies."""
    return length(beyond.clamp(min=0)) + beyond.amax(-1).clamp(max=0)
