"""Colours and lights the meshes of a scene.

Light is worked out at the vertices, then multiplied by a page of detail and by shadows found in
the depth picture. Values are gamma-encoded, as a photo's are, and may pass 1 until exposed.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Float, Int
from topohand.geometry import unit
from topohand.hand_model.layer import PARTS, HandModel
from topohand.synth.dice import Dice, Rows
from topohand.synth.photos.library import PhotoLibrary
from topohand.synth.render.lights import Lights
from topohand.synth.render.raster import Meshes, Views, in_view, trace, vertex_normals
from topohand.synth.render.textures import PAGE, page_places, skin_pages, thing_pages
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
class Layers(Rows):
    """The picture is `front + behind * backdrop`."""

    front: Float[Tensor, "n 3 height width"]
    behind: Float[Tensor, "n 1 height width"]


@dataclass(frozen=True)
class _Surface:
    """Each field broadcasts over (instances, vertices)."""

    colour: Tensor
    place: Tensor
    """Column and row on the page."""
    page: Tensor
    """Rounded at each pixel, so that a palm's page can meet a back's inside a face."""
    softness: Tensor
    """1 for skin, which carries light round into its own shade."""


class Painter:
    def __init__(self, model: HandModel, photos: PhotoLibrary | None = None) -> None:
        device, self._model, self._photos = model.template.device, model, photos
        skins, self._things = skin_pages(model, photos), thing_pages(device, photos)
        blank = torch.ones_like(skins[:1])
        self._skins = len(skins)
        self._pages = torch.cat([torch.cat([skins, blank]).flatten(0, 1), self._things])

        only_scene = torch.zeros(1, dtype=torch.long, device=device)
        normals = vertex_normals(Meshes(model.template[None], model.faces, only_scene))[0]
        backwards = model.skin_weights @ model.pivot_axes[[*range(PARTS), 0], :, 1]
        self._backness = (normals * unit(backwards)).sum(1, keepdim=True)
        self._palm = (0.3 - 2 * self._backness).clamp(0, 1) * (1 - model.skin_weights[:, -1:])
        spots = torch.cat([model.pivots[1:], model.template[model.tip_vertices]])
        self._flush = (torch.cdist(model.template, spots).amin(1, True) / -0.014).exp()
        self._places = page_places(model.template)

    def backdrops(self, dice: Dice, count: int, size: int) -> Float[Tensor, "n 3 size size"]:
        """Pieces of photos, and plain or patterned walls."""
        walls = count if self._photos is None else -(-count // 5)
        pages = self._things[dice.index(len(self._things), walls)].permute(0, 3, 1, 2)
        pages = functional.interpolate(pages, size) ** dice.uniform(0.0, 1.0, walls, 1, 1, 1)
        # Many walls are the colour of skin, and so are necks and chests.
        like_skin = _skin_colours(dice, walls, (0.0, 1.0)) ** dice.uniform(0.3, 1.0, walls, 1)
        paint = torch.where(dice.chance(0.5, walls, 1), like_skin, _thing_colours(dice, walls))
        plain = pages * paint[..., None, None]
        if self._photos is None or walls == count:
            return plain
        pieces = self._photos.backdrops_cut(dice, count - walls, size)
        tints = dice.normal(0.2, len(pieces), 1) + dice.normal(0.08, len(pieces), 3)
        both = torch.cat([plain, pieces * tints.exp()[..., None, None]])
        return both[dice.uniform(0.0, 1.0, count).argsort()]

    def paint(
        self, dice: Dice, scenes: Scenes, views: Views
    ) -> tuple[Layers, Int[Tensor, "n height width"]]:
        """The pictures and their labels."""
        count = len(scenes.stage)
        lights, skin = (
            Lights.sample(dice, scenes.stage),
            _skin_colours(dice, count, scenes.skin_tones),
        )
        groups = [_faceted(in_view(group, views)) for group in scenes.meshes]
        values = []
        for group in groups:
            dress = self._thing if group.labels is None else self._hand
            surface = dress(dice, group, skin[group.scenes, None])
            lit = lights.shine_on(group, surface.colour, surface.softness)
            parts = [x.expand(*lit.shape[:2], -1) for x in (lit, surface.place, surface.page)]
            values.append(torch.cat(parts, dim=2).flatten(0, 1))

        fragments = trace(groups, views)
        blended = functional.embedding_bag(
            fragments.corners, torch.cat(values), per_sample_weights=fragments.weights, mode="sum"
        )
        column, row, page = blended[:, 3:].round().long().T
        texels = (page * PAGE + _reflected(row)) * PAGE + _reflected(column)
        colours = blended[:, :3] * self._pages.flatten(0, 2).index_select(0, texels)
        front = colours.new_zeros(*fragments.depth.shape, 3)
        front.view(-1, 3)[fragments.pixels] = colours

        shade = lights.shade(dice, fragments.depth, views, scenes.stage)
        behind = shade * fragments.depth.isinf()[:, None]
        return Layers(front.permute(0, 3, 1, 2) * shade, behind), fragments.labels

    def _hand(self, dice: Dice, hands: Meshes, skin: Tensor) -> _Surface:
        count, model = len(hands.scenes), self._model
        # The darker the skin, the more the palm and the nails stand out from it.
        palm = skin.lerp(dice.tensor(_PALM_TONE), dice.uniform(0.1, 0.5, count, 1, 1))
        colour = skin + (palm - skin) * self._palm
        flush = dice.uniform(0.0, 1.6, count, 1, 1) * self._flush
        colour = colour * (1 + flush * dice.tensor(_FLUSH))
        nail = skin.lerp(dice.tensor(_NAIL_TONE), dice.uniform(0.3, 1.0, count, 1, 1))
        varnished = dice.chance(_VARNISHED, count, 1, 1)
        nail = torch.where(varnished, _thing_colours(dice, count)[:, None], nail)
        colour = colour.lerp(nail, model.nails[:, None])

        gloved = dice.chance(_GLOVED, count, 1, 1)
        covered = gloved & (model.template[:, :1] < dice.uniform(0.0, 0.07, count, 1, 1))
        colour = torch.where(covered, _thing_colours(dice, count)[:, None], colour)
        pair = torch.where(gloved, self._skins, dice.index(self._skins, count, 1, 1))
        page = 2 * pair + 0.5 + 0.45 * self._backness
        # A forearm runs off the page, so it takes its detail from the wrist, stretched.
        wrist = page_places(model.pivots[:1])
        place = self._places - (self._places - wrist).clamp(min=0) * dice.tensor([0.9, 0])
        return _Surface(colour, place + dice.normal(0.6, count, 1, 2), page, (~gloved).float())

    def _thing(self, dice: Dice, things: Meshes, skin: Tensor) -> _Surface:
        count = len(things.scenes)
        bare = (
            dice.tensor(0).bool() if things.bare_skin is None else things.bare_skin[:, None, None]
        )
        colour = torch.where(bare, skin, _thing_colours(dice, count)[:, None])
        blank = 2 * self._skins
        page = blank + 2 + dice.index(len(self._things), count, 1, 1)
        page = torch.where(bare | dice.chance(0.25, count, 1, 1), blank, page)
        if things.colours is not None:
            colour, page = things.colours.expand(count, -1, -1), torch.full_like(page, blank)
        offsets = things.vertices - things.vertices.mean(1, keepdim=True)
        density = dice.log_uniform(0.3, 1.5, count, 1, 1) * PAGE / offsets.amax((1, 2), True) / 2
        place = PAGE / 2 + offsets @ dice.direction(count, 2).mT * density.clamp(150, 3000)
        return _Surface(colour, place, page.float(), bare.float().expand(count, 1, 1))


def _skin_colours(dice: Dice, count: int, tones: tuple[float, float]) -> Tensor:
    table = dice.tensor(_SKIN_TONES)
    place = dice.uniform(*tones, count) * (len(table) - 1)
    paler = place.long().clamp(max=len(table) - 2)
    colour = table[paler].lerp(table[paler + 1], (place - paler)[:, None])
    return colour * dice.normal(0.025, count, 3).exp()


def _thing_colours(dice: Dice, count: int) -> Tensor:
    """Many dull, as most things are."""
    tint = dice.normal(dice.log_uniform(0.03, 1.2, count, 1), count, 3)
    return dice.uniform(0.1, 1.0, count, 1) * (tint - tint.amax(1, keepdim=True)).exp()


def _faceted(meshes: Meshes) -> Meshes:
    """Give each face of a box its own corners, so that its normals are not rounded off."""
    if meshes.vertices.shape[1] >= _FEWEST_CURVED_VERTICES or meshes.colours is not None:
        return meshes
    corners = meshes.faces.flatten()
    faces = torch.arange(len(corners), device=corners.device).view(-1, 3)
    return replace(meshes, vertices=meshes.vertices[:, corners], faces=faces)


def _reflected(places: Tensor) -> Tensor:
    places = places & (2 * PAGE - 1)
    return torch.minimum(places, 2 * PAGE - 1 - places)
