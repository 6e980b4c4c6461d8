"""Colours and lights the meshes of a scene.

Light is worked out at the vertices, then multiplied by a texture of detail and by shadows found in
the depth image. Values are gamma-encoded, as a photo's are, and may pass 1 until exposed.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Float, Int
from topohand.geometry import unit
from topohand.hand_model.layer import PARTS, HandModel
from topohand.synth.dice import Dice, TensorBatch
from topohand.synth.photos.library import PhotoLibrary
from topohand.synth.render.lights import Lights
from topohand.synth.render.raster import Meshes, Views, in_view, trace, vertex_normals
from topohand.synth.render.textures import (
    TEXTURE_SIZE,
    object_textures,
    skin_textures,
    texture_coordinates,
)
from topohand.synth.scenes import Scenes

_SKIN_TONES = (
    (0.93, 0.79, 0.73),
    (0.88, 0.68, 0.58),
    (0.78, 0.57, 0.44),
    (0.63, 0.43, 0.31),
    (0.46, 0.30, 0.22),
    (0.29, 0.19, 0.15),
)
"""The back of the hand, from the palest to the darkest."""
_PALM_TONE, _NAIL_TONE, _FLUSH = (0.9, 0.68, 0.62), (0.93, 0.74, 0.71), (0.0, -0.11, -0.09)
_GLOVED, _VARNISHED = 0.06, 0.12
_FEWEST_CURVED_VERTICES = 9
"""Anything with fewer is a box, and has flat sides."""


@dataclass(frozen=True)
class Layers(TensorBatch):
    """The image is `front + behind * backdrop`."""

    front: Float[Tensor, "n 3 height width"]
    behind: Float[Tensor, "n 1 height width"]


@dataclass(frozen=True)
class _Surface:
    """Each field broadcasts over (instances, vertices)."""

    colour: Tensor
    place: Tensor
    """Column and row on the texture."""
    texture: Tensor
    """Rounded at each pixel, so that a palm's texture can meet a back's inside a face."""
    softness: Tensor
    """1 for skin, which carries light round into its own shade."""


class Shader:
    def __init__(self, model: HandModel, photos: PhotoLibrary | None = None) -> None:
        device, self._model, self._photos = model.template.device, model, photos
        skins, self._object_textures = skin_textures(model, photos), object_textures(device, photos)
        blank = torch.ones_like(skins[:1])
        self._skins = len(skins)
        self._textures = torch.cat([torch.cat([skins, blank]).flatten(0, 1), self._object_textures])

        only_scene = torch.zeros(1, dtype=torch.long, device=device)
        normals = vertex_normals(Meshes(model.template[None], model.faces, only_scene))[0]
        backwards = model.skin_weights @ model.pivot_axes[[*range(PARTS), 0], :, 1]
        self._backness = (normals * unit(backwards)).sum(1, keepdim=True)
        self._palm = (0.3 - 2 * self._backness).clamp(0, 1) * (1 - model.skin_weights[:, -1:])
        spots = torch.cat([model.pivots[1:], model.template[model.tip_vertices]])
        self._flush = (torch.cdist(model.template, spots).amin(1, True) / -0.014).exp()
        self._places = texture_coordinates(model.template)

    def backdrops(self, rng: Dice, count: int, size: int) -> Float[Tensor, "n 3 size size"]:
        """Pieces of photos, and plain or patterned walls."""
        walls = count if self._photos is None else -(-count // 5)
        textures = self._object_textures[rng.index(len(self._object_textures), walls)].permute(
            0, 3, 1, 2
        )
        textures = functional.interpolate(textures, size) ** rng.uniform(0.0, 1.0, walls, 1, 1, 1)
        # Many walls are the colour of skin, and so are necks and chests.
        like_skin = _skin_colours(rng, walls, (0.0, 1.0)) ** rng.uniform(0.3, 1.0, walls, 1)
        paint = torch.where(rng.chance(0.5, walls, 1), like_skin, _object_colours(rng, walls))
        plain = textures * paint[..., None, None]
        if self._photos is None or walls == count:
            return plain
        pieces = self._photos.backdrops_cut(rng, count - walls, size)
        tints = rng.normal(0.2, len(pieces), 1) + rng.normal(0.08, len(pieces), 3)
        both = torch.cat([plain, pieces * tints.exp()[..., None, None]])
        return both[rng.uniform(0.0, 1.0, count).argsort()]

    def paint(
        self, rng: Dice, scenes: Scenes, views: Views
    ) -> tuple[Layers, Int[Tensor, "n height width"]]:
        """The images and their labels."""
        count = len(scenes.stage)
        lights = Lights.sample(rng, scenes.stage)
        skin = _skin_colours(rng, count, scenes.skin_tones)
        groups = [_faceted(in_view(group, views)) for group in scenes.meshes]
        values = []
        for group in groups:
            dress = self._object if group.labels is None else self._hand
            surface = dress(rng, group, skin[group.scenes, None])
            lit = lights.shine_on(group, surface.colour, surface.softness)
            parts = [x.expand(*lit.shape[:2], -1) for x in (lit, surface.place, surface.texture)]
            values.append(torch.cat(parts, dim=2).flatten(0, 1))

        fragments = trace(groups, views)
        blended = functional.embedding_bag(
            fragments.corners, torch.cat(values), per_sample_weights=fragments.weights, mode="sum"
        )
        column, row, texture = blended[:, 3:].round().long().T
        texels = (texture * TEXTURE_SIZE + _reflected(row)) * TEXTURE_SIZE + _reflected(column)
        colours = blended[:, :3] * self._textures.flatten(0, 2).index_select(0, texels)
        front = colours.new_zeros(*fragments.depth.shape, 3)
        front.view(-1, 3)[fragments.pixels] = colours

        shade = lights.shade(rng, fragments.depth, views, scenes.stage)
        behind = shade * fragments.depth.isinf()[:, None]
        return Layers(front.permute(0, 3, 1, 2) * shade, behind), fragments.labels

    def _hand(self, rng: Dice, hands: Meshes, skin: Tensor) -> _Surface:
        count, model = len(hands.scenes), self._model
        # The darker the skin, the more the palm and the nails stand out from it.
        palm = skin.lerp(rng.tensor(_PALM_TONE), rng.uniform(0.1, 0.5, count, 1, 1))
        colour = skin + (palm - skin) * self._palm
        flush = rng.uniform(0.0, 1.6, count, 1, 1) * self._flush
        colour = colour * (1 + flush * rng.tensor(_FLUSH))
        nail = skin.lerp(rng.tensor(_NAIL_TONE), rng.uniform(0.3, 1.0, count, 1, 1))
        varnished = rng.chance(_VARNISHED, count, 1, 1)
        nail = torch.where(varnished, _object_colours(rng, count)[:, None], nail)
        colour = colour.lerp(nail, model.nails[:, None])

        gloved = rng.chance(_GLOVED, count, 1, 1)
        covered = gloved & (model.template[:, :1] < rng.uniform(0.0, 0.07, count, 1, 1))
        colour = torch.where(covered, _object_colours(rng, count)[:, None], colour)
        pair = torch.where(gloved, self._skins, rng.index(self._skins, count, 1, 1))
        texture = 2 * pair + 0.5 + 0.45 * self._backness
        # A forearm runs off the texture, so it takes its detail from the wrist, stretched.
        wrist = texture_coordinates(model.pivots[:1])
        place = self._places - (self._places - wrist).clamp(min=0) * rng.tensor([0.9, 0])
        return _Surface(colour, place + rng.normal(0.6, count, 1, 2), texture, (~gloved).float())

    def _object(self, rng: Dice, objects: Meshes, skin: Tensor) -> _Surface:
        count = len(objects.scenes)
        bare = (
            rng.tensor(0).bool() if objects.bare_skin is None else objects.bare_skin[:, None, None]
        )
        colour = torch.where(bare, skin, _object_colours(rng, count)[:, None])
        blank = 2 * self._skins
        texture = blank + 2 + rng.index(len(self._object_textures), count, 1, 1)
        texture = torch.where(bare | rng.chance(0.25, count, 1, 1), blank, texture)
        if objects.colours is not None:
            colour, texture = objects.colours.expand(count, -1, -1), torch.full_like(texture, blank)
        offsets = objects.vertices - objects.vertices.mean(1, keepdim=True)
        density = (
            rng.log_uniform(0.3, 1.5, count, 1, 1) * TEXTURE_SIZE / offsets.amax((1, 2), True) / 2
        )
        place = TEXTURE_SIZE / 2 + offsets @ rng.direction(count, 2).mT * density.clamp(150, 3000)
        return _Surface(colour, place, texture.float(), bare.float().expand(count, 1, 1))


def _skin_colours(rng: Dice, count: int, tones: tuple[float, float]) -> Tensor:
    table = rng.tensor(_SKIN_TONES)
    place = rng.uniform(*tones, count) * (len(table) - 1)
    paler = place.long().clamp(max=len(table) - 2)
    colour = table[paler].lerp(table[paler + 1], (place - paler)[:, None])
    return colour * rng.normal(0.025, count, 3).exp()


def _object_colours(rng: Dice, count: int) -> Tensor:
    """Many dull, as most objects are."""
    tint = rng.normal(rng.log_uniform(0.03, 1.2, count, 1), count, 3)
    return rng.uniform(0.1, 1.0, count, 1) * (tint - tint.amax(1, keepdim=True)).exp()


def _faceted(meshes: Meshes) -> Meshes:
    """Give each face of a box its own corners, so that its normals are not rounded off."""
    if meshes.vertices.shape[1] >= _FEWEST_CURVED_VERTICES or meshes.colours is not None:
        return meshes
    corners = meshes.faces.flatten()
    faces = torch.arange(len(corners), device=corners.device).view(-1, 3)
    return replace(meshes, vertices=meshes.vertices[:, corners], faces=faces)


def _reflected(places: Tensor) -> Tensor:
    places = places & (2 * TEXTURE_SIZE - 1)
    return torch.minimum(places, 2 * TEXTURE_SIZE - 1 - places)
