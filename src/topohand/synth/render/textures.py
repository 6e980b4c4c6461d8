"""Square textures of detail that multiply a surface's colour: skin, cloth and print.

A texture of skin is the flat hand seen along its y axis, so that it fits any hand model.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Array, Float, constant
from topohand.geometry import length, unit
from topohand.geometry.skeleton import BONE_ENDS, BONE_STARTS, hand_length
from topohand.hand_model.layer import PARTS, HandModel, HandParameters
from topohand.synth.dice import Dice
from topohand.synth.photos.library import LabelledPhoto, PhotoLibrary, palm_area

TEXTURE_SIZE = 128
_TEXTURE_CORNER, _TEXTURE_METRES = (-0.205, -0.11), 0.24
_DRAWN_SKINS, _PHOTOGRAPHED_SKINS, _PATTERNS, _PRINTS = 32, 128, 48, 96
_CREASE_DYE = np.array([0.75, 1.0, 1.0])
"""A crease is darker than the skin round it, and redder."""
# The palm's three lines, as weights on the wrist, the thumb's base and three knuckles.
_LINE_ANCHORS = [0, 1, 5, 9, 17]
_PALM_LINES = (
    ((0.2, 0.15, 0.75, -0.1, 0), (0.2, 0.1, 0.1, 0.6, 0), (0.5, 0, 0, 0.5, 0), (0.9, 0, 0, 0.1, 0)),
    ((0.2, 0.05, 0.95, -0.2, 0), (0.22, 0, 0, 0.78, 0), (0.35, 0, 0, 0.2, 0.45)),
    ((-0.03, 0, 0.5, 0.53, 0), (0.05, 0, 0, 0.65, 0.3), (0.08, 0, 0, -0.4, 1.32)),
)


def texture_coordinates(rest_points: Float[Array, "n 3"]) -> Float[Array, "n 2"]:
    """Where points of a hand at rest lie on a texture of skin, in its pixels."""
    return (rest_points[:, ::2] - constant(_TEXTURE_CORNER, rest_points)) * (
        TEXTURE_SIZE / _TEXTURE_METRES
    )


def skin_textures(
    model: HandModel, photos: PhotoLibrary | None
) -> Float[Tensor, "n 2 texture texture 3"]:
    """Pairs of a palm and a back, drawn; and lifted from `photos` of flat hands."""
    rest = model(HandParameters(model.template.new_zeros(3 * PARTS))).joints
    joints, random = texture_coordinates(rest).double().cpu().numpy(), np.random.default_rng(0)
    textures = [
        [_drawn(joints, back, random) for back in (False, True)] for _ in range(_DRAWN_SKINS)
    ]
    if photos:
        palms, backs = (_photographed(photos.with_hands, joints, back) for back in (False, True))
        backs += [back for _, back in textures[: len(backs) // 2 + 1]]
        textures += [[palm, backs[index % len(backs)]] for index, palm in enumerate(palms)]
    return torch.from_numpy(np.array(textures, np.float32)).to(rest.device)


def object_textures(
    device: torch.device, photos: PhotoLibrary | None
) -> Float[Tensor, "n texture texture 3"]:
    """Stripes, checks and blotches; and pieces of `photos`."""
    rng = Dice(0, device)
    line = torch.linspace(0, 1, TEXTURE_SIZE, device=device)
    waves = rng.normal(rng.log_uniform(8, 90, _PATTERNS, 1, 1, 1, 1), _PATTERNS, 2, 2, 1, 1)
    bands = (waves[:, :, 0] * line + waves[:, :, 1] * line[:, None]).sin()
    bands = (bands * rng.chance(0.45, _PATTERNS, 2, 1, 1) * 4).tanh()
    blotches = [
        functional.interpolate(rng.normal(1.0, _PATTERNS, 1, n, n), TEXTURE_SIZE, mode="bicubic")
        for n in (5, 14, 50)
    ]
    dyes = rng.normal(0.12, _PATTERNS, 5, 1) + rng.normal(0.05, _PATTERNS, 5, 3)
    dyes = dyes * rng.log_uniform(0.2, 2.2, _PATTERNS, 1, 1)
    textures = torch.einsum("nkyx,nkc->nyxc", torch.cat([bands, *blotches], dim=1), dyes).exp()
    if photos:
        prints = photos.backdrops_cut(rng, _PRINTS, TEXTURE_SIZE).permute(0, 2, 3, 1) + 0.15
        textures = torch.cat([textures, prints / prints.mean((1, 2), keepdim=True)])
    return textures


def _drawn(joints: np.ndarray, back: bool, random: np.random.Generator) -> np.ndarray:
    ink, fine = np.zeros((2 * TEXTURE_SIZE, 2 * TEXTURE_SIZE), np.uint8), 2 * joints + 0.5

    def stroke(points: np.ndarray, strength: float, width: int = 1) -> None:
        shaky = (points + random.normal(0, 0.7, points.shape)) * 16
        shade = 255 * strength * random.uniform(0.5, 1)
        cv2.polylines(ink, [shaky.astype(np.int32)], False, shade, width, cv2.LINE_AA, 4)

    for start, end in zip(BONE_STARTS, BONE_ENDS, strict=True):
        along = unit(fine[end] - fine[start])
        across = np.array([[-1], [1]]) * along[::-1] * [1, -1]
        if start == 0 and back:
            stroke(np.array([fine[0] * 0.7 + fine[end] * 0.3, fine[end]]) + 9 * across[0], 0.25, 4)
        elif start and back:
            for step in range(-2, 3):
                stroke(fine[start] + 2.2 * step * along + (7 - abs(step)) * across, 0.45)
        elif start > 1:
            # A finger's first crease lies at its web, well beyond the knuckle.
            beyond = 0.45 * (fine[end] - fine[start]) * (start % 4 == 1)
            for step in range(1 + (start % 4 != 3)):
                stroke(fine[start] + beyond + 3 * step * along + 10 * across, 1.0)
    if not back:
        for weights in _PALM_LINES:
            stroke(np.array(weights) @ fine[_LINE_ANCHORS] + random.normal(0, 2.5, 2), 0.55, 2)
        for step in (0, 7):
            stroke(fine[0] + np.array([[step - 4, -30], [step - 7, 0], [step - 4, 30]]), 0.6)
    creases = cv2.pyrDown(ink)[..., None] / 255 * random.uniform(0.15, 0.65)
    mottle = sum(
        cv2.resize(random.normal(0, spread, (knots, knots)), (TEXTURE_SIZE, TEXTURE_SIZE))
        for knots, spread in ((12, 0.04), (35, 0.025), (TEXTURE_SIZE, 0.015))
    )
    return 1 + (np.asarray(mottle)[..., None] - creases) * _CREASE_DYE


def _photographed(photos: list[LabelledPhoto], joints: np.ndarray, back: bool) -> list[np.ndarray]:
    """The detail of flat hands that show this face, each bone laid on the model's."""
    flat = [
        (photo, hand)
        for photo in photos
        for hand, is_left in zip(photo.hands, photo.is_left, strict=True)
        if _lies_flat(hand, shows_right_back=back != is_left)
    ]
    # As complex numbers, a bone's frame is a division away.
    line = np.arange(TEXTURE_SIZE)
    texture, model = (line + 1j * line[:, None])[..., None], joints @ [1, 1j]
    in_bone = (texture - model[BONE_STARTS]) / (bones := model[BONE_ENDS] - model[BONE_STARTS])
    weights = (abs((in_bone - in_bone.real.clip(0, 1)) * bones) + 1) ** -6
    weights /= weights.sum(-1, keepdims=True)
    textures, model_area = [], palm_area(np.c_[joints, np.zeros(21)])
    for photo, hand in flat[:: len(flat) // _PHOTOGRAPHED_SKINS + 1]:
        points, mirrored = hand[:, :2] @ [1, 1j], palm_area(hand) * model_area < 0
        bones = points[BONE_ENDS] - points[BONE_STARTS]
        places = points[BONE_STARTS] + (in_bone.conj() if mirrored else in_bone) * bones
        source = (places * weights).sum(-1).astype(np.complex64)
        lifted = cv2.remap(photo.pixels, source.real.copy(), source.imag.copy(), cv2.INTER_LINEAR)
        skin = cv2.erode((lifted[..., 3] > 250).astype(np.float32), np.ones((2, 2)))[..., None]
        colour = lifted[..., :3] + np.float32(20)
        mean = cv2.GaussianBlur(colour * skin, (0, 0), 6) + 1e-3
        detail = colour * cv2.GaussianBlur(skin, (0, 0), 6)[..., None] / mean
        textures.append(1 + (detail.clip(0.6, 1.3) - 1) * skin)
    return textures


def _lies_flat(hand: np.ndarray, shows_right_back: bool) -> bool:
    reach = length(hand[4::4, :2] - hand[0, :2]) / hand_length(hand)
    area = palm_area(hand) * (1 if shows_right_back else -1)
    return bool((reach > [0.6, 0.88, 0.92, 0.86, 0.72]).all() and area > 0.055)
