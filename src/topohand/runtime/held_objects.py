"""The object in a hand: HOT-Net's corners as a rigid box, placed by depth and smoothed in time."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.geometry import length, nearest_rotation
from topohand.geometry.box import BOX_TURNS, CORNER_SIGNS, KnownObject, box_axes, box_corners
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.images.color import ColorImage
from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
from topohand.runtime.estimate import HandEstimate, HandROI
from topohand.runtime.estimator import run_on_crop
from topohand.runtime.networks import Network

_THINNEST = 0.002
_PROBES = np.concatenate([0.6 * CORNER_SIGNS, 0.25 * CORNER_SIGNS])
_DEPTH_REACH, _FEWEST_READINGS = 0.04, 6
"""Metres by which depth may move a box, and the probes that must agree to that."""
_GAIN, _SIZE_GAIN = 0.5, 0.2
"""The share of a tracked box's change in the hand, and in size, that each frame takes over."""
_LARGEST_LOGIT = 4.0
"""The cap lets a track see at once that an object was put down."""


@dataclass(frozen=True)
class Box:
    centre: Float[np.ndarray, "3"]
    rotation: Float[np.ndarray, "3 3"]
    size: Float[np.ndarray, "3"]
    presence_logit: float
    """That the hand holds anything."""
    hand_centre: Float[np.ndarray, "3"]
    known: KnownObject | None = None
    id: int | None = None

    @property
    def corners(self) -> Float[np.ndarray, "8 3"]:
        return box_corners(self.centre, self.rotation * self.size / 2)

    def to_world(self, camera: Camera) -> "Box":
        centre = camera.to_world(self.centre)
        axes = (camera.to_world(self.centre + self.rotation.T) - centre).T
        rotation = axes * [1, 1, -1 if camera.mirrored else 1]
        held_by = camera.to_world(self.hand_centre)
        return replace(self, centre=centre, rotation=rotation, hand_centre=held_by)


class HeldObjects:
    """What each hand of one clip holds, in the world frame."""

    def __init__(self, network: Network | None) -> None:
        self._network, self._boxes, self._new_ids = network, dict[int, Box](), count()

    def update(self, frame: Frame, hands: dict[int, HandEstimate]) -> dict[int, Box]:
        before, self._boxes = self._boxes, {}
        if self._network and (views := [x for x in frame.views.values() if x.color]):
            for id, hand in hands.items():
                view = _surest_view(views, hand)
                assert view.color
                roi = hand.roi.to_camera(view.camera)
                box = estimate_object(self._network, view.color, view.depth, roi)
                box = box.to_world(view.camera)
                box = smooth_box(before[id], box) if id in before else box
                if box.presence_logit > 0:
                    held = before[id].id if id in before else None
                    box = replace(box, id=next(self._new_ids) if held is None else held)
                self._boxes[id] = box
        return self._boxes


def _surest_view(views: list[Frame], hand: HandEstimate) -> Frame:
    return min(views, key=lambda view: length(view.camera.pose[:3, 3] - hand.viewpoint))


def estimate_object(
    network: Network, color: ColorImage, depth: DepthImage | None, hand: HandROI
) -> Box:
    # Never mirrored, since a mirrored object is another object.
    crop, outputs = run_on_crop(network, color, replace(hand, is_left=False))
    corners = crop.decode(outputs["pose"][-8:]) * (hand.length / AVERAGE_HAND_LENGTH)
    axes, known = box_axes(corners), network.card.traits.known_objects
    if not known and np.linalg.det(axes) < 0:
        axes = axes * [1, 1, -1]
    rotation = nearest_rotation(axes)
    size = (2 * (rotation * axes).sum(0)).clip(_THINNEST)
    box = Box(corners.mean(0), rotation, size, float(outputs["holds_logit"]), hand.centre)
    if known:
        it = known[outputs["identity_logits"].argmax()]
        box = replace(box, size=np.array(it.size), known=it)
    return _on_surface(box, depth) if depth else box


def _on_surface(box: Box, image: DepthImage) -> Box:
    """Slide the box along the line of sight until its front meets the depth."""
    probes = box.centre + _PROBES * (box.size / 2) @ box.rotation.T
    rays, eye = probes / probes[:, 2:] @ box.rotation, -box.centre @ box.rotation
    front = ((-np.copysign(box.size / 2, rays) - eye) / (rays + 1e-12)).max(1)
    surface = image.sample(*image.camera.project(probes).T)
    gaps = (surface - front)[abs(surface - front) < _DEPTH_REACH]
    if len(gaps) < _FEWEST_READINGS:
        return box
    scale = 1 + np.median(gaps) / box.centre[2]
    return replace(box, centre=box.centre * scale, size=box.size if box.known else box.size * scale)


def smooth_box(before: Box, now: Box) -> Box:
    """`now`, numbered like the box `before` it so that it does not flip, and blended with it."""
    evidence = np.clip([before.presence_logit, now.presence_logit], -_LARGEST_LOGIT, _LARGEST_LOGIT)
    presence_logit = float(evidence @ [0.4, 0.6])
    if before.presence_logit < 0 or before.known != now.known:
        return replace(now, presence_logit=presence_logit)
    # A known object may be renumbered only in ways that leave it the same.
    turns = BOX_TURNS[list(now.known.symmetries)] if now.known else BOX_TURNS
    turn = turns[np.einsum("ij,kij->k", now.rotation.T @ before.rotation, turns).argmax()]
    expected = before.centre + now.hand_centre - before.hand_centre
    return replace(
        now,
        centre=expected + _GAIN * (now.centre - expected),
        rotation=nearest_rotation((1 - _GAIN) * before.rotation + _GAIN * now.rotation @ turn),
        size=before.size + _SIZE_GAIN * (now.size @ abs(turn) - before.size),
        presence_logit=presence_logit,
    )
