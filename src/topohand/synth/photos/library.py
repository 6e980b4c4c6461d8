"""The model-labelled photos that `scripts/label_photos.py` writes, and pieces cut from them."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch
from torch import Tensor

from topohand.arrays import Float, UInt8
from topohand.errors import InputError
from topohand.geometry import length
from topohand.geometry.skeleton import THUMB_TIP, hand_centre, hand_length
from topohand.io.images import read_color
from topohand.synth.dice import Dice

_Circle = tuple[float, float, float]
_SMALLEST_FACE = 14
"""Pixels of radius."""


class _HandLabel(msgspec.Struct):
    points: list[tuple[float, float, float]]
    is_left: bool


class _PhotoLabel(msgspec.Struct):
    name: str
    source: str
    is_background: bool
    hands: list[_HandLabel]
    doubtful: list[_Circle]
    faces: list[_Circle]
    is_stretched: bool = False


@dataclass(frozen=True)
class LabelledPhoto:
    source: str
    pixels: UInt8[np.ndarray, "height width 4"]
    """RGB, then 255 on the hands and 128 on all else, so that 0 can mean "beyond the edge"."""
    hands: Float[np.ndarray, "hands 21 3"]
    """Pixels; the third is the depth behind the hand's centre, at the same scale."""
    is_left: list[bool]
    doubtful: Float[np.ndarray, "doubtful 3"]
    """Circles, as x, y and radius, where a hand may be."""
    faces: Float[np.ndarray, "faces 3"]
    is_background: bool
    """It shows no hand. Any other photo may show one that the labels miss."""
    is_portrait: bool = False
    is_stretched: bool = False
    """It has lost its aspect ratio, so only the pixels of its labels hold."""
    _halvings: list[np.ndarray] = field(default_factory=list)

    def hand_circles(self) -> Float[np.ndarray, "circles 3"]:
        """Round every hand, sure or doubtful."""
        sure = np.c_[hand_centre(self.hands)[:, :2], 0.6 * hand_length(self.hands)]
        return np.concatenate([sure, self.doubtful])

    def cut(self, matrix: Float[np.ndarray, "2 3"], size: int, border: int) -> np.ndarray:
        """A square view; `matrix` takes the photo's pixels to the view's."""
        pixels, zoom = self.pixels, math.sqrt(abs(np.linalg.det(matrix[:, :2])))
        for level in range(int(-math.log2(zoom) + 0.3)):
            if level == len(self._halvings):
                self._halvings.append(cv2.pyrDown(pixels))
            pixels, matrix = self._halvings[level], matrix * [2, 2, 1]
        return cv2.warpAffine(pixels, matrix, (size, size), borderMode=border)


class PhotoLibrary:
    """The photos to train on; or the few that are `held_out` of training, to calibrate on."""

    def __init__(self, folder: Path, held_out: bool = False) -> None:
        remedy = "give the folder that scripts/label_photos.py wrote"
        try:
            text = (folder / "labels.json").read_bytes()
            labels = msgspec.json.decode(text, type=list[_PhotoLabel])
        except (FileNotFoundError, msgspec.DecodeError) as error:
            raise InputError(f"{folder}: holds no labels of photos; {remedy}") from error
        kept = (x for index, x in enumerate(labels, 1) if _is_held_out(x, index) == held_out)
        self.photos = photos = [_load(folder, label) for label in kept]
        self.with_hands = [photo for photo in photos if len(photo.hands)]
        self.backdrops = [photo for photo in photos if photo.is_background]
        self.backdrops += [portrait for photo in photos for portrait in _portraits(photo)]
        if not (self.with_hands and self.backdrops):
            raise InputError(f"{folder}: needs photos both with and without hands; {remedy}")
        self._hand_odds, self._backdrop_odds = _odds(self.with_hands), _odds(self.backdrops)

    def pick_with_hands(self, rng: Dice, count: int) -> list[LabelledPhoto]:
        picked = rng.pick(self._hand_odds.to(rng.device), count)
        return [self.with_hands[index] for index in picked.tolist()]

    def pick_backdrops(self, rng: Dice, count: int) -> list[LabelledPhoto]:
        picked = rng.pick(self._backdrop_odds.to(rng.device), count)
        return [self.backdrops[index] for index in picked.tolist()]

    def backdrops_cut(self, rng: Dice, count: int, size: int) -> Float[Tensor, "n 3 size size"]:
        """Views of objects that are not hands, from 0 to 1."""
        photos = self.pick_backdrops(rng, count)
        sides = rng.tensor([photo.pixels.shape[1::-1] for photo in photos])
        # Enlarging would blur them, and a sharp outline alone would then give the hand away.
        narrowest = (0.8 * size / sides.amin(1)).clamp(max=0.8)
        span = rng.uniform(narrowest.log(), 0.3, count).exp() * sides.amin(1)
        centre = rng.uniform(0.2, 0.8, count, 2) * sides
        matrices = view_matrices(rng, centre, span, rng.normal(1.0, count), size)
        return cut_all(photos, matrices, size, cv2.BORDER_REFLECT)[:, :3]


def view_matrices(
    rng: Dice,
    centre: Tensor,
    span: Tensor,
    roll: Tensor,
    size: int,
    mirrored: Tensor | None = None,
) -> Float[Tensor, "n 2 3"]:
    """From a photo's pixels to those of a view `span` wide, turned by `roll` from upright."""
    count = len(centre)
    mirrored = rng.chance(0.5, count) if mirrored is None else mirrored
    down = torch.stack([-roll.sin(), roll.cos()], dim=1)
    right = torch.stack([roll.cos(), roll.sin()], dim=1) * (1 - 2 * mirrored[:, None].float())
    # A little stretch and shear makes other people's hands out of these.
    warp = torch.eye(2, device=rng.device) + rng.normal(0.045, count, 2, 2)
    linear = warp @ torch.stack([right, down], dim=1) * (size / span)[:, None, None]
    return torch.cat([linear, (size - 1) / 2 - linear @ centre[..., None]], dim=2)


def cut_all(
    photos: list[LabelledPhoto], matrices: Tensor, size: int, border: int = cv2.BORDER_CONSTANT
) -> Float[Tensor, "n 4 size size"]:
    views = zip(photos, matrices.double().cpu().numpy(), strict=True)
    pieces = np.stack([photo.cut(matrix, size, border) for photo, matrix in views])
    return torch.from_numpy(pieces).to(matrices.device).permute(0, 3, 1, 2).contiguous() / 255


def _is_held_out(label: _PhotoLabel, number: int) -> bool:
    return number % (7 if label.is_background else 30) == 0


def _load(folder: Path, label: _PhotoLabel) -> LabelledPhoto:
    rgb = read_color(folder / f"{label.name}.jpg").values
    pixels = np.dstack([rgb, np.full(rgb.shape[:2], 128, np.uint8)])
    if label.hands:
        pixels[..., 3] |= read_color(folder / f"{label.name}.png").values[..., 0]
    hands = np.reshape([hand.points for hand in label.hands], (-1, 21, 3))
    hands = np.reshape([_with_contact(hand) for hand in hands], (-1, 21, 3))
    doubtful, faces = (np.reshape(circles, (-1, 3)) for circles in (label.doubtful, label.faces))
    is_left = [hand.is_left for hand in label.hands]
    photo = LabelledPhoto(
        label.source, pixels, hands, is_left, doubtful, faces, label.is_background
    )
    return replace(photo, is_stretched=label.is_stretched)


def _pinching_tip(hand: Float[np.ndarray, "21 3"]) -> int | None:
    """The fingertip that meets the thumb's in the image, if one does and the others keep away."""
    gaps = length(hand[8::4, :2] - hand[THUMB_TIP, :2]) / hand_length(hand)
    nearest, next_nearest = np.sort(gaps)[:2]
    return 8 + 4 * int(gaps.argmin()) if nearest < 0.09 and next_nearest > 0.16 else None


def _with_contact(hand: Float[np.ndarray, "21 3"]) -> np.ndarray:
    """MediaPipe leaves tips that touch apart in depth, so bend both digits until they meet."""
    if (tip := _pinching_tip(hand)) is not None:
        bend = (hand[tip, 2] - hand[THUMB_TIP, 2]) * np.array([0.15, 0.35, 0.5])
        hand[THUMB_TIP - 2 : THUMB_TIP + 1, 2] += bend
        hand[tip - 2 : tip + 1, 2] -= bend
    return hand


def _portraits(photo: LabelledPhoto) -> list[LabelledPhoto]:
    """The faces that no hand comes near. Of all objects, faces look most like hands."""
    portraits, hands, none = [], photo.hand_circles(), np.zeros((0, 3))
    for x, y, radius in photo.faces:
        clear = length(hands[:, :2] - [x, y]) > hands[:, 2] + 1.3 * radius
        if radius > _SMALLEST_FACE and clear.all():
            left, top, right, bottom = [x, y, x, y] + radius * np.array([-1.3, -1.4, 1.3, 1.7])
            pixels = photo.pixels[max(int(top), 0) : int(bottom), max(int(left), 0) : int(right)]
            name, no_hands = f"{photo.source} faces", np.zeros((0, 21, 3))
            portraits.append(
                LabelledPhoto(name, pixels.copy(), no_hands, [], none, none, True, True)
            )
    return portraits


def _odds(photos: list[LabelledPhoto]) -> Tensor:
    """A large source repeats its people and rooms, so it counts by the root of its size."""
    sizes = Counter(photo.source for photo in photos)
    return torch.tensor([sizes[x.source] ** -0.5 * _worth(x) for x in photos])


def _worth(photo: LabelledPhoto) -> float:
    """Most of the photos show a palm, and a network would take that for a sign of real hands."""
    if photo.is_background:
        return 2 / 3 if photo.is_portrait else 1.0
    palm_shows = palm_area(photo.hands[0]) * (1 if photo.is_left[0] else -1) > 0.04
    return (1.0 if palm_shows else 1.7) * (1 if _pinching_tip(photo.hands[0]) is None else 2.5)


def palm_area(hand: Float[np.ndarray, "21 3"]) -> float:
    """As pictured, in squared hand lengths: about 0.07 for a right back, and -0.07 for its palm."""
    return float(np.linalg.det(hand[[5, 17], :2] - hand[0, :2]) / hand_length(hand) ** 2 / 2)
