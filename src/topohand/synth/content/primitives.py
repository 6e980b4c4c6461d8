"""The shapes that everything but the hands is built from: boxes, superquadrics and turned work."""

import math
from functools import cache

import torch
from torch import Tensor

from topohand.arrays import Float
from topohand.geometry import length, orthonormal_basis
from topohand.geometry.box import BOX_FACES, box_corners
from topohand.synth.dice import Dice
from topohand.synth.render.raster import Meshes

_RINGS, _SEGMENTS = 10, 14


def boxes(scenes: Tensor, centre: Float[Tensor, "n 3"], axes: Float[Tensor, "n 3 3"]) -> Meshes:
    """The columns of `axes` run from the centre to the middle of three sides."""
    return Meshes(box_corners(centre, axes), _box_faces(axes.device), scenes)


def blobs(
    rng: Dice,
    scenes: Tensor,
    centre: Float[Tensor, "n 3"],
    axes: Float[Tensor, "n 3 3"],
    roundness: tuple[float | Tensor, float | Tensor] = (1.0, 1.0),
    taper: float | Tensor = 0.0,
    lumps: float | Tensor = 0.0,
) -> Meshes:
    """Superquadrics inside the boxes that `boxes` would give.

    `roundness` is that of the two ends of the first axis and that of the cross-section: 1 is
    round and 0 square. `taper` widens the + end and `lumps` roughens the surface, both as a share
    of the radius. Tensors among these have one value for each solid.
    """
    count, device = len(centre), centre.device
    ends, section, taper, lumps = (
        torch.as_tensor(value, device=device).reshape(-1, 1, 1)
        for value in (*roundness, taper, lumps)
    )
    latitude = torch.linspace(-math.pi / 2, math.pi / 2, _RINGS, device=device)[:, None]
    longitude = (torch.arange(_SEGMENTS, device=device) + 0.25) * (2 * math.pi / _SEGMENTS)
    along = _signed_power(latitude.sin(), ends)
    radius = latitude.cos().clamp(min=0) ** ends * (1 + taper * along)
    radius = radius * (1 + rng.normal(lumps, count, _RINGS, _SEGMENTS))
    across = [radius * _signed_power(wave, section) for wave in (longitude.cos(), longitude.sin())]
    points = torch.stack([along.expand_as(radius), *across], dim=1).flatten(2)
    return Meshes((centre[..., None] + axes @ points).mT, _ring_faces(_RINGS, device), scenes)


def lathed(
    scenes: Tensor, centre: Tensor, axes: Tensor, profile: tuple[tuple[float, float], ...]
) -> Meshes:
    """Turned about the first axis, inside those same boxes. `profile` has (along, radius) pairs."""
    along, radius = axes.new_tensor(profile).T[..., None]
    longitude = torch.arange(_SEGMENTS, device=axes.device) * (2 * math.pi / _SEGMENTS)
    points = [along.expand(-1, _SEGMENTS), radius * longitude.cos(), radius * longitude.sin()]
    vertices = (centre[..., None] + axes @ torch.stack(points).flatten(1)).mT
    return Meshes(vertices, _ring_faces(len(profile), axes.device), scenes)


def limbs(
    rng: Dice,
    scenes: Tensor,
    start: Float[Tensor, "n 3"],
    end: Float[Tensor, "n 3"],
    radius: Float[Tensor, "n"],
    taper: float = 0.0,
    lumps: float | Tensor = 0.02,
) -> Meshes:
    """Blunt-ended tubes from `start` to `end`."""
    extents = torch.stack([length(end - start) / 2, radius, radius], dim=1)
    axes = orthonormal_basis(end - start, rng.direction(len(start))) * extents[:, None]
    return blobs(rng, scenes, (start + end) / 2, axes, (0.45, 1.0), taper, lumps)


def merged(groups: list[Meshes]) -> list[Meshes]:
    """Join the groups that share their faces, since drawing costs a fixed amount a group."""
    by_faces: dict[int, list[Meshes]] = {}
    for group in groups:
        by_faces.setdefault(id(group.faces), []).append(group)
    return [
        Meshes(
            torch.cat([group.vertices for group in alike]),
            alike[0].faces,
            torch.cat([group.scenes for group in alike]),
            alike[0].labels,
            torch.cat([_bare_skin(group) for group in alike]),
            alike[0].colours,
        )
        for alike in by_faces.values()
    ]


def _bare_skin(group: Meshes) -> Tensor:
    covered = torch.zeros_like(group.scenes, dtype=torch.bool)
    return covered if group.bare_skin is None else group.bare_skin


def _signed_power(values: Tensor, power: Tensor) -> Tensor:
    return values.sign() * values.abs() ** power


@cache
def _box_faces(device: torch.device) -> Tensor:
    return torch.tensor(BOX_FACES, device=device)


@cache
def _ring_faces(rings: int, device: torch.device) -> Tensor:
    corners = [
        (ring * _SEGMENTS + segment, ring * _SEGMENTS + (segment + 1) % _SEGMENTS)
        for ring in range(rings - 1)
        for segment in range(_SEGMENTS)
    ]
    quads = torch.tensor([(a, b, b + _SEGMENTS, a + _SEGMENTS) for a, b in corners], device=device)
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
