"""A mesh from a file, made light enough to render and to close a hand on."""

from dataclasses import dataclass

import numpy as np
import torch
import trimesh
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Bool, Float, Int
from topohand.geometry import length
from topohand.geometry.box import BOX_TURNS, KnownObject
from topohand.io.object_meshes import ObjectMesh

_MOST_FACES, _CELLS = 3000, 28
_SURFACE_POINTS, _MARGIN = 3000, 0.015
_SYMMETRY_TOLERANCE = 0.002


@dataclass(frozen=True)
class MeshObject:
    """In metres, about the centre of its box."""

    vertices: Float[Tensor, "vertices 3"]
    faces: Int[Tensor, "faces 3"]
    colours: Float[Tensor, "vertices 3"] | None
    half_size: Float[Tensor, "3"]
    field: Float[Tensor, "cells cells cells"]
    """The signed distance from its surface, over its box and a margin; indexed z, y, x."""

    @classmethod
    def make(cls, mesh: ObjectMesh, device: torch.device) -> "MeshObject":
        low, high = mesh.vertices.min(0), mesh.vertices.max(0)
        whole = trimesh.Trimesh(mesh.vertices - (low + high) / 2, mesh.faces, process=False)
        points, faces = trimesh.sample.sample_surface(whole, _SURFACE_POINTS, seed=0)[:2]
        vertices, simple_faces, colours = _simplified(whole, mesh.colours)

        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        half_size = tensor((high - low) / 2)
        field = _signed_distances(tensor(points), tensor(whole.face_normals[faces]), half_size)
        tints = None if colours is None else tensor(colours)
        return cls(tensor(vertices), tensor(simple_faces).long(), tints, half_size, field)

    def distance(self, points: Float[Tensor, "n k 3"]) -> Float[Tensor, "n k"]:
        """From the surface; negative inside."""
        reach = self.half_size + _MARGIN
        inside = points.clamp(-reach, reach)
        places = (inside / reach)[None, None]
        within = functional.grid_sample(self.field[None, None], places, align_corners=True)
        return within[0, 0, 0] + length(points - inside)

    def symmetries(self) -> Bool[Tensor, "24"]:
        """Which of `BOX_TURNS` leave it looking the same. A texture rules out all but the first."""
        turns = self.half_size.new_tensor(BOX_TURNS)
        if self.colours is not None:
            return torch.arange(len(turns), device=turns.device) == 0
        points = torch.cat([self.vertices[self.faces].mean(1), self.vertices])
        moved = (self.distance(points @ turns.mT) - self.distance(points[None])).abs()
        resized = (turns.abs() @ self.half_size - self.half_size).abs().amax(1)
        return moved.quantile(0.98, dim=1).maximum(resized) < _SYMMETRY_TOLERANCE


def describe(mesh: ObjectMesh) -> KnownObject:
    low, high = mesh.vertices.min(0), mesh.vertices.max(0)
    centre, size = (tuple(x.round(6).tolist()) for x in ((low + high) / 2, high - low))
    symmetries = MeshObject.make(mesh, torch.device("cpu")).symmetries().nonzero()[:, 0]
    return KnownObject(mesh.name, centre, size, tuple(symmetries.tolist()))


def _simplified(
    mesh: trimesh.Trimesh, colours: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Merge the vertices in each cell of a grid, which grows until few enough faces are left."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    if len(faces) <= _MOST_FACES:
        # Faces that share no corners keep their edges sharp under the lights.
        corners = faces.ravel()
        faces = np.arange(len(corners)).reshape(-1, 3)
        return vertices[corners], faces, None if colours is None else colours[corners]
    cell = np.sqrt(mesh.area / _MOST_FACES)
    while True:
        groups = np.unique(vertices // cell, axis=0, return_inverse=True)[1]
        merged = groups[faces]
        merged = np.unique(merged[(merged != np.roll(merged, 1, axis=1)).all(1)], axis=0)
        if len(merged) <= _MOST_FACES:
            break
        cell *= 1.2

    def means(values: np.ndarray) -> np.ndarray:
        return np.transpose([np.bincount(groups, x) / np.bincount(groups) for x in values.T])

    return means(vertices), merged, None if colours is None else means(colours)


def _signed_distances(points: Tensor, normals: Tensor, half_size: Tensor) -> Tensor:
    line = torch.linspace(-1, 1, _CELLS, device=points.device)
    grid = torch.cartesian_prod(line, line, line).flip(1) * (half_size + _MARGIN)
    gaps, nearest = torch.cdist(grid, points).topk(3, largest=False)
    heights = ((grid[:, None] - points[nearest]) * normals[nearest]).sum(2)
    # The nearest sample lies a little to one side, which must not count as distance.
    spacing = torch.cdist(points, points).topk(3, largest=False).values[:, 2].mean()
    distance = (gaps[:, 0].square() - spacing**2).maximum(heights[:, 0].square()).sqrt()
    return (distance * heights.sum(1).sign()).view(_CELLS, _CELLS, _CELLS)
