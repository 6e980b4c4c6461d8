"""A scanline rasteriser in plain torch, for a batch of scenes with any number of meshes each.

Triangles are cut into rows and rows into pixels, so the work follows the area drawn. Edges are
planes through the camera (Olano and Greer, 1997), so a triangle that passes behind the camera
needs no clipping.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, repeat

import torch
from torch import Tensor

from topohand.arrays import Bool, Float, Int

_MARK_BITS = 32


@dataclass(frozen=True)
class Meshes:
    """Instances that share their faces, each belonging to one scene of the batch."""

    vertices: Float[Tensor, "instances vertices 3"]
    faces: Int[Tensor, "faces 3"]
    """Counter-clockwise from outside; backs are not drawn."""
    scenes: Int[Tensor, "instances"]
    labels: Int[Tensor, "faces"] | None = None
    """What each face leaves in the label image; 0 if left out."""
    bare_skin: Bool[Tensor, "instances"] | None = None
    """The parts of a body that nothing covers; none if left out."""
    colours: Float[Tensor, "vertices 3"] | None = None
    """Left to the shader if left out."""

    def only(self, kept: Tensor) -> "Meshes":
        bare_skin = None if self.bare_skin is None else self.bare_skin[kept]
        return replace(
            self, vertices=self.vertices[kept], scenes=self.scenes[kept], bare_skin=bare_skin
        )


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

    @classmethod
    def square(
        cls, view_from_scene: Tensor, focal: Tensor, size: int, far: Tensor | None = None
    ) -> "Views":
        """With the principal point in the middle."""
        middle = torch.full((len(focal), 2), (size - 1) / 2, device=focal.device)
        return cls(view_from_scene, focal, middle, size, size, far)

    def pixels_from_scene(self) -> Float[Tensor, "scenes 3 3"]:
        """Takes a point to (u z, v z, z)."""
        across, forward = self.view_from_scene[:, :2], self.view_from_scene[:, 2:]
        rows = self.focal[:, None, None] * across + self.principal[..., None] * forward
        return torch.cat([rows, forward], dim=1)


@dataclass(frozen=True)
class Fragments:
    """The pixels that some face covers, and where on that face each lies."""

    depth: Float[Tensor, "scenes height width"]
    labels: Int[Tensor, "scenes height width"]
    pixels: Int[Tensor, "n"]
    """Indices into the flattened images."""
    corners: Int[Tensor, "n 3"]
    """Indices into the vertices of all the meshes, flattened and joined."""
    weights: Float[Tensor, "n 3"]


def rasterise(
    meshes: Sequence[Meshes], views: Views
) -> tuple[Float[Tensor, "scenes height width"], Int[Tensor, "scenes height width"]]:
    """The depth of the nearest surface, infinite where there is none, and its face's label."""
    planes, faces = _set_up([in_view(group, views) for group in meshes], views)
    return _nearest(planes, faces, faces[3], views)


def trace(meshes: Sequence[Meshes], views: Views) -> Fragments:
    """`rasterise`, with what it takes to blend values given at the vertices."""
    planes, faces = _set_up(meshes, views)
    numbers = torch.arange(faces.shape[1], device=faces.device)
    depth, winners = _nearest(planes, faces, numbers, views)
    pixels = depth.flatten().isfinite().nonzero()[:, 0]
    winner = winners.flatten().index_select(0, pixels)
    u, v = pixels % views.width, pixels // views.width % views.height
    slope, per_row, offset = planes[:9].T.index_select(0, winner).view(-1, 3, 3).unbind(2)
    weights = (slope * u[:, None] + per_row * v[:, None] + offset).clamp_(min=1e-20)
    described = faces[3:].T.index_select(0, winner)
    labels = torch.zeros_like(winners)
    labels.view(-1)[pixels] = described[:, 0]
    return Fragments(depth, labels, pixels, described[:, 1:], weights / weights.sum(1, True))


def in_view(meshes: Meshes, views: Views) -> Meshes:
    """The instances that may show."""
    x, y, z = (views.pixels_from_scene()[meshes.scenes] @ meshes.vertices.mT).unbind(1)
    margins = [x, (views.width - 1) * z - x, y, (views.height - 1) * z - y]
    if views.far is not None:
        margins.append(views.far[meshes.scenes, None] - z)
    return meshes.only(torch.stack([margin.amax(1) for margin in margins]).amin(0) >= 0)


def _set_up(meshes: Sequence[Meshes], views: Views) -> tuple[Tensor, Tensor]:
    """For the faces that may show, (12, n) planes and the (7, n) integers of `_front_faces`.

    The planes are those of the edges opposite each corner, then that of 1 / depth.
    """
    firsts = accumulate((group.vertices.shape[:2].numel() for group in meshes), initial=0)
    parts = zip(*map(_front_faces, meshes, firsts, repeat(views)), strict=True)
    corners, integers = (torch.cat(part, dim=-1) for part in parts)
    a, b, c = corners.view(3, 3, -1)
    normal = _cross(b - a, c - a)
    volume = (normal * a).sum(0)
    edges = torch.cat([_cross(b, c), _cross(c, a), _cross(a, b)]) * volume.sign()
    return torch.cat([edges, normal / volume]), integers


def _nearest(planes: Tensor, faces: Tensor, marks: Tensor, views: Views) -> tuple[Tensor, Tensor]:
    """For each pixel, the depth and the mark of the nearest face."""
    scene, top, rows = faces[:3]
    triangle, v = _expand(top, rows)
    slope, per_row, offset = _columns(planes, triangle).view(4, 3, -1).unbind(1)
    offset = offset + per_row * v
    left, pixels = _spans(slope[:3], offset[:3], views.width)

    row_start = (scene[triangle] * views.height + v) * views.width
    span, u = _expand(left, pixels)
    nearness = offset[3].index_select(0, span) + slope[3].index_select(0, span) * u
    # Positive floats sort like their bits, so one maximum settles depth and mark together.
    keys = nearness.view(torch.int32).long() << _MARK_BITS
    keys |= marks[triangle].index_select(0, span)
    shape = (len(views.focal), views.height, views.width)
    nearest = keys.new_zeros(shape)
    nearest.view(-1).scatter_reduce_(0, row_start.index_select(0, span) + u, keys, "amax")
    depth = (nearest >> _MARK_BITS).int().view(torch.float32).reciprocal()
    return depth, nearest & (2**_MARK_BITS - 1)


def _front_faces(meshes: Meshes, first_vertex: int, views: Views) -> tuple[Tensor, Tensor]:
    """Their corners (9, n); and their scene, top row, rows, label and three vertices (7, n)."""
    scenes = meshes.scenes
    # With instances along the last axis, looking up a corner copies whole rows.
    points = (views.pixels_from_scene()[scenes] @ meshes.vertices.mT).permute(1, 2, 0).contiguous()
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
    vertices = _columns(meshes.faces.T, face) + (first_vertex + instance * points.shape[1])
    integers = torch.stack([scenes[instance], *rows, label, *vertices])
    return _columns(corners.flatten(2).flatten(0, 1), kept), integers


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


def vertex_normals(meshes: Meshes) -> Float[Tensor, "instances vertices 3"]:
    points = meshes.vertices.permute(2, 1, 0).contiguous()
    a, b, c = (points.index_select(1, corner) for corner in meshes.faces.T)
    areas, sums = _cross(b - a, c - a), torch.zeros_like(points)
    for corner in meshes.faces.T:
        sums.index_add_(1, corner, areas)
    return (sums * (sums.square().sum(0) + 1e-30).rsqrt()).permute(2, 1, 0)
