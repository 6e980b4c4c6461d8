"""Objects to hold: boxes, cylinders, bottles and the user's meshes, each with a distance field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int
from topohand.geometry import length, rotation_from_vector
from topohand.geometry.box import BOX_TURNS, box_corners
from topohand.io.object_meshes import ObjectMesh
from topohand.synth.content.mesh_sdf import MeshObject
from topohand.synth.content.primitives import boxes, lathed
from topohand.synth.dice import Dice, TensorBatch
from topohand.synth.render.raster import Meshes

BOX, CYLINDER, BOTTLE, CUP, FIRST_MESH = range(5)
WIDEST_GRIP = 0.085
"""Metres."""
_PLAIN_ODDS, _MESH_SHARE = (0.55, 0.27, 0.18, 0.0), 0.25
_SHOULDER, _NECK = 0.45, 0.4
"""Of a bottle, in its half length and its radius."""
# Along the axis, then radius; a ring is doubled where the surface has an edge.
_PROFILES = {
    CYLINDER: ((-1, 0), (-1, 1), (-1, 1), (0, 1), (1, 1), (1, 1), (1, 0)),
    BOTTLE: (
        *((-1, 0), (-1, 1), (-1, 1), (_SHOULDER - 0.1, 1), (_SHOULDER, 0.9)),
        *((_SHOULDER + 0.12, _NECK), (1, _NECK), (1, _NECK), (1, 0)),
    ),
    CUP: ((-1, 0), (-1, 0.85), (-1, 0.85), (1, 1), (1, 1), (1, 0.9), (-0.9, 0.8), (-0.9, 0)),
}
_HOUSEHOLD = (
    (CUP, (0.07, 0.06), (0.14, WIDEST_GRIP), 3.0),
    (BOTTLE, (0.14, 0.05), (0.28, 0.08), 1.5),
    (CYLINDER, (0.008, 0.03), (0.025, 0.1), 2.0),  # lids
    (CYLINDER, (0.008, 0.14), (0.025, 0.25), 1.0),  # plates
    (BOTTLE, (0.12, 0.012), (0.3, 0.035), 1.5),  # tools with a handle
    (CYLINDER, (0.1, 0.007), (0.25, 0.025), 1.0),  # pens and handles
)
"""The kind; the least length and width, in metres; the greatest; and how common it is."""
_SPINS = 6
"""Steps in a quarter turn, which stand for all the turns of a round object."""
SYMMETRIES = _SPINS * len(BOX_TURNS)


@dataclass(frozen=True)
class Objects(TensorBatch):
    kind: Int[Tensor, "n"]
    half_size: Float[Tensor, "n 3"]
    """A round object's axis is x."""
    centre: Float[Tensor, "n 3"]
    rotation: Float[Tensor, "n 3 3"]
    """A reflection for an object in a mirrored scene."""

    def moved(self, rotation: Tensor, shift: Tensor) -> "Objects":
        centre = (rotation @ self.centre[..., None])[..., 0] + shift
        return Objects(self.kind, self.half_size, centre, rotation @ self.rotation)


class ObjectLibrary:
    """Plain shapes mixed with `meshes` of varied size; or, if they are `known`, those alone."""

    def __init__(
        self,
        device: torch.device,
        meshes: Sequence[ObjectMesh] = (),
        known: bool = False,
        household: float = 0.0,
    ) -> None:
        self._household = 0.0 if known else household
        self._mesh_objects, self._known = [MeshObject.make(mesh, device) for mesh in meshes], known
        self._turns = torch.tensor(BOX_TURNS, dtype=torch.float32, device=device)
        angles = torch.arange(_SPINS, device=device) * (math.pi / 2 / _SPINS)
        self._spins = rotation_from_vector(angles[:, None] * torch.eye(3, device=device)[0])
        # For each kind, which spins about x, each followed by which of the turns, fit it.
        valid = torch.zeros(
            FIRST_MESH + len(meshes), _SPINS, len(BOX_TURNS), dtype=torch.bool, device=device
        )
        valid[:, 0], valid[list(_PROFILES)] = True, True
        for kind, mesh_object in enumerate(self._mesh_objects if known else (), FIRST_MESH):
            valid[kind, 0] = mesh_object.symmetries()
        self._symmetries = valid.flatten(1)

    def sample(self, rng: Dice, count: int) -> Objects:
        """Unturned, at the origin. From 2 to 30 cm long, and a hand can span one side of each."""
        share = (1.0 if self._known else _MESH_SHARE) / max(len(self._mesh_objects), 1)
        plain = [0.0 if self._known else odds for odds in _PLAIN_ODDS]
        kind = rng.pick([*plain, *[share] * len(self._mesh_objects)], max(count, 1))[:count]
        longest = rng.log_uniform(0.02, 0.3, count, 1)
        size = longest * rng.log_uniform(0.3, 1.0, count, 3) ** rng.tensor([0, 1, 1])
        size[:, 2] = size[:, 2].minimum(rng.uniform(0.03, WIDEST_GRIP, count))
        size[:, 1] = torch.where(kind == BOX, size[:, 1], size[:, 2])
        if (rows := rng.optional(self._household, count)).any():
            kinds, least, most, odds = (rng.tensor(x) for x in zip(*_HOUSEHOLD, strict=True))
            picked = rng.pick(odds, int(rows.sum()))
            kind[rows] = kinds[picked].long()
            size[rows] = rng.uniform(least[picked], most[picked], len(picked), 2)[:, [0, 1, 1]]
        half_size = size / 2
        for number, mesh_object in enumerate(self._mesh_objects):
            zoom = rng.uniform(1.0 if self._known else 0.45, 1.0, count, 1)
            half_size = torch.where(
                kind[:, None] == FIRST_MESH + number, zoom * mesh_object.half_size, half_size
            )
        # A mirrored view of a mirrored object shows a left hand with the object as it really is.
        signs = torch.where(rng.chance(0.5, count, 1), rng.tensor([1, 1, -1]), 1.0)
        return Objects(kind, half_size, torch.zeros_like(size), signs.diag_embed())

    def distance(self, objects: Objects, points: Float[Tensor, "n k 3"]) -> Float[Tensor, "n k"]:
        """From each object's surface; negative inside."""
        own = (points - objects.centre[:, None]) @ objects.rotation
        distance = torch.empty_like(own[..., 0])
        for kind in objects.kind.unique().tolist():
            rows = objects.kind == kind
            distance[rows] = self._distance(kind, own[rows], objects.half_size[rows, None])
        return distance

    def meshes(self, objects: Objects, scenes: Tensor) -> list[Meshes]:
        groups, is_mirrored = [], torch.linalg.det(objects.rotation) < 0
        for group in (2 * objects.kind + is_mirrored).unique().tolist():
            kind, mirrored = divmod(group, 2)
            rows = (objects.kind == kind) & (is_mirrored == mirrored)
            centre = objects.centre[rows]
            axes = objects.rotation[rows] * objects.half_size[rows, None]
            if kind >= FIRST_MESH:
                mesh_object = self._mesh_objects[kind - FIRST_MESH]
                vertices = (
                    centre[:, None]
                    + mesh_object.vertices / mesh_object.half_size.clamp(min=1e-6) @ axes.mT
                )
                faces = mesh_object.faces.flip(1) if mirrored else mesh_object.faces
                groups.append(Meshes(vertices, faces, scenes[rows], colours=mesh_object.colours))
                continue
            # A plain shape is its own mirror image.
            axes = axes * axes.new_tensor([1, 1, -1 if mirrored else 1])
            shape = (scenes[rows], centre, axes)
            groups.append(boxes(*shape) if kind == BOX else lathed(*shape, _PROFILES[kind]))
        return groups

    def symmetric_corners(
        self, objects: Objects
    ) -> tuple[Float[Tensor, "n symmetries 8 3"], Bool[Tensor, "n symmetries"]]:
        """Every turn and numbering of each object's corners, and which of them fit it."""
        axes = objects.rotation[:, None] @ self._spins * objects.half_size[:, None, None]
        axes = (axes[:, :, None] @ self._turns).flatten(1, 2)
        corners = box_corners(objects.centre[:, None].expand(*axes.shape[:3]), axes)
        return corners, self._symmetries[objects.kind]

    def _distance(self, kind: int, points: Tensor, half_size: Tensor) -> Tensor:
        if kind >= FIRST_MESH:
            mesh_object = self._mesh_objects[kind - FIRST_MESH]
            zoom = half_size.amax(2) / mesh_object.half_size.max()
            return mesh_object.distance(points / zoom[..., None]) * zoom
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
