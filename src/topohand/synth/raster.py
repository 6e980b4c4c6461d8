"""A scanline rasteriser in plain torch, for a batch of scenes with any number of meshes each.

Triangles are cut into rows and rows into pixels, so the work follows the area drawn. Edges are
planes through the camera (Olano and Greer, 1997), so a triangle that passes behind the camera
needs no clipping.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

_LABEL_BITS = 32


@dataclass(frozen=True)
class Meshes:
    """Instances that share their faces, each belonging to one scene of the batch."""

    vertices: Float[Tensor, "instances vertices 3"]
    faces: Int[Tensor, "faces 3"]
    """Counter-clockwise from outside; backs are not drawn."""
    scenes: Int[Tensor, "instances"]
    labels: Int[Tensor, "faces"] | None = None
    """What each face leaves in the label picture; 0 if left out."""


@dataclass(frozen=True)
class Views:
    """One pinhole camera for each scene, at the scene's origin."""

    view_from_scene: Float[Tensor, "scenes 3 3"]
    """Orthogonal; may be a reflection."""
    focal: Float[Tensor, "scenes"]
    principal: Float[Tensor, "scenes 2"]
    height: int
    width: int
    far: Float[Tensor, "scenes"] | None = None
    """Meshes wholly beyond this depth may be skipped."""

    def pixels_from_scene(self) -> Float[Tensor, "scenes 3 3"]:
        """Takes a point to (u z, v z, z)."""
        across, forward = self.view_from_scene[:, :2], self.view_from_scene[:, 2:]
        rows = self.focal[:, None, None] * across + self.principal[..., None] * forward
        return torch.cat([rows, forward], dim=1)


def rasterise(
    meshes: Sequence[Meshes], views: Views
) -> tuple[Float[Tensor, "scenes height width"], Int[Tensor, "scenes height width"]]:
    """The depth of the nearest surface, infinite where there is none, and its face's label."""
    parts = zip(*(_front_faces(group, views) for group in meshes), strict=True)
    corners, integers = (torch.cat(part, dim=-1) for part in parts)
    scene, label, top, rows = integers
    a, b, c = corners.view(3, 3, -1)
    normal = _cross(b - a, c - a)
    volume = (normal * a).sum(0)
    edges = torch.cat([_cross(a, b), _cross(b, c), _cross(c, a)]) * volume.sign()
    planes = torch.cat([edges, normal / volume])

    triangle, v = _expand(top, rows)
    slope, per_row, offset = _columns(planes, triangle).view(4, 3, -1).unbind(1)
    offset = offset + per_row * v
    left, pixels = _spans(slope[:3], offset[:3], views.width)

    row_start = (scene[triangle] * views.height + v) * views.width
    span, u = _expand(left, pixels)
    nearness = offset[3].index_select(0, span) + slope[3].index_select(0, span) * u
    # Positive floats sort like their bits, so one maximum settles depth and label together.
    keys = nearness.view(torch.int32).long() << _LABEL_BITS
    keys |= label[triangle].index_select(0, span)
    shape = (len(views.focal), views.height, views.width)
    nearest = keys.new_zeros(shape)
    nearest.view(-1).scatter_reduce_(0, row_start.index_select(0, span) + u, keys, "amax")
    depth = (nearest >> _LABEL_BITS).int().view(torch.float32).reciprocal()
    return depth, nearest & (2**_LABEL_BITS - 1)


def _front_faces(meshes: Meshes, views: Views) -> tuple[Tensor, Tensor]:
    """Faces that may show: their corners (9, n); their scene, label, top row and rows (4, n)."""
    points = views.pixels_from_scene()[meshes.scenes] @ meshes.vertices.mT
    x, y, z = points.unbind(1)
    margins = [x, (views.width - 1) * z - x, y, (views.height - 1) * z - y]
    if views.far is not None:
        margins.append(views.far[meshes.scenes, None] - z)
    in_view = torch.stack([margin.amax(1) for margin in margins]).amin(0) >= 0
    scenes = meshes.scenes[in_view]
    # With instances along the last axis, looking up a corner copies whole rows.
    points = points[in_view].permute(1, 2, 0).contiguous()
    corners = points.index_select(1, meshes.faces.T.flatten()).unflatten(1, (3, -1)).transpose(0, 1)
    a, b, c = corners
    handedness = torch.linalg.det(views.view_from_scene)[scenes]
    facing = (_cross(b - a, c - a) * a).sum(0) * handedness < 0

    depth = corners[:, 2]
    v = corners[:, 1] / depth
    unbounded = depth.amin(0) <= 0
    top = v.amin(0).ceil_().clamp_(0, views.height).masked_fill_(unbounded, 0)
    end = (v.amax(0) + 1).floor_().clamp_(0, views.height).masked_fill_(unbounded, views.height)
    face, instance = (facing & (end > top)).nonzero().unbind(1)
    kept = face * len(scenes) + instance
    label = torch.zeros_like(face) if meshes.labels is None else meshes.labels[face]
    rows = [values.flatten().index_select(0, kept).long() for values in (top, end - top)]
    return _columns(corners.flatten(2).flatten(0, 1), kept), torch.stack(
        [scenes[instance], label, *rows]
    )


def _spans(slope: Tensor, offset: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The first column and the number of columns where `slope u + offset >= 0` on all edges."""
    crossing = -offset / slope
    # The sign bit, unlike `< 0`, matches the sign of the infinity that a level edge gives.
    falling = slope.signbit()
    left = crossing.masked_fill(falling, 0).nan_to_num_(0).amax(0).clamp_(0, width).ceil_()
    right = crossing.masked_fill(~falling, width).nan_to_num_(width).amin(0).clamp_(-1, width - 1)
    return left.long(), (right.floor_() - left + 1).clamp_(min=0).long()


def _expand(first: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Unroll ranges: for every element, the range it comes from and its value."""
    source = torch.repeat_interleave(counts)
    shift = first + counts - counts.cumsum(0)
    return source, torch.arange(len(source), device=source.device) + shift.index_select(0, source)


def _columns(table: Tensor, indices: Tensor) -> Tensor:
    return table.gather(1, indices.expand(len(table), -1))


def _cross(a: Tensor, b: Tensor) -> Tensor:
    """Cross product along the first axis; `torch.linalg.cross` is not vectorised on the CPU."""
    return torch.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))])
