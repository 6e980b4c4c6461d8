"""Power grasps and pinches: an object is brought to the open hand, and the fingers close on it.

All is in the frame of the unturned right hand, whose palm faces -y. Contact is judged on the hand's
own skin, so it holds for any build.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from topohand.arrays import Bool, Float
from topohand.geometry import orthonormal_basis, rotation_from_vector
from topohand.geometry.box import BOX_TURNS
from topohand.geometry.skeleton import INDEX_KNUCKLE
from topohand.hand_model.layer import FINGER_PARTS, PARTS, HandModel, HandParameters
from topohand.synth.content.objects import WIDEST_GRIP, ObjectLibrary, Objects
from topohand.synth.content.poses import PoseSampler
from topohand.synth.dice import Dice, TensorBatch

_WEB = (-0.075, -0.015, 0.0)
"""Metres, in an average hand: the bottom of the V between the thumb and the fingers."""
_OUTWARDS, _TOWARDS_FINGERS = (-0.45, -0.89, 0.0), (-0.89, 0.45, 0.0)
"""From the web: out of that V, and across it."""
# Degrees of flexion at a finger's three joints.
_OPEN, _PINCHING, _WRAPPING, _CURLED_TIP = (-5, 8, 4), (68, 42, 22), (82, 70, 35), (0, 105, 70)
_TRIES = 2
"""About half of them hold."""
_STEPS, _SKIN_STRIDE = 10, 4
_STAND_OFF, _TOUCH, _DEEPEST = 0.001, 0.0025, 0.003
"""Metres: by which a finger stops short, since only some of its skin is checked; within which it
touches; and how far it may press in."""


@dataclass(frozen=True)
class Grasps(TensorBatch):
    pose: Float[Tensor, "n 48"]
    objects: Objects
    holds: Bool[Tensor, "n"]
    """The thumb and a finger touch the object, and nothing passes through it."""


class GraspSampler:
    def __init__(self, model: HandModel, poses: PoseSampler, object_library: ObjectLibrary) -> None:
        self._poses, self._object_library = poses, object_library
        self._whole = model.without_forearm()
        self._skin = model.with_vertices(model.thinned(_SKIN_STRIDE))
        part = self._skin.skin_weights[:, :PARTS].argmax(1)
        parts = torch.tensor(FINGER_PARTS, device=part.device)
        self._on_bone = part == parts[..., None]
        """(finger, bone, vertex)"""
        self._on_palm = (part == 0) | self._on_bone[0, 0]

    def sample(self, rng: Dice, build: HandParameters) -> Grasps:
        """`build` has a row for each grasp. Its pose is not used."""
        count = len(build.pose)
        given = {name: x for name, x in vars(build).items() if x is not None}
        repeated = {name: torch.cat([x] * _TRIES) for name, x in given.items()}
        tries = self._try(rng, HandParameters(**repeated))
        first_good = tries.holds.view(_TRIES, count).int().argmax(0)
        return tries[first_good * count + torch.arange(count, device=rng.device)]

    def _try(self, rng: Dice, build: HandParameters) -> Grasps:
        count = len(build.pose)
        objects = self._object_library.sample(rng, count)
        pinches = rng.chance((1.15 - 9 * objects.half_size.amax(1)).clamp(0.2, 0.9), count)
        opened, closed = self._extremes(rng, pinches)
        objects = self._brought_in(rng, replace(build, pose=opened), objects, pinches)

        pose = self._close(build, objects, opened, closed, first_bone=0)
        curled = self._poses.bent(rng.tensor(_CURLED_TIP).expand(count, 4, 3), pose)
        pose = self._close(
            build, objects, pose, torch.where(pinches[:, None], pose, curled), first_bone=1
        )

        gaps, all_gaps = (
            self._object_library.distance(objects, model(replace(build, pose=pose)).vertices)
            for model in (self._skin, self._whole)
        )
        touches = ((gaps < _TOUCH)[:, None] & self._on_bone[:, 1:].any(1)).any(2)
        holds = touches[:, 0] & touches[:, 1:].any(1) & (all_gaps.amin(1) > -_DEEPEST)
        return Grasps(pose, objects, holds)

    def _extremes(self, rng: Dice, pinches: Tensor) -> tuple[Tensor, Tensor]:
        """The poses that the hand closes from and towards."""
        count = len(pinches)
        ends = torch.where(pinches[:, None, None], rng.tensor(_PINCHING), rng.tensor(_WRAPPING))
        ends = ends * (1 + rng.normal(0.15, count, 1, 3) + rng.normal(0.06, count, 4, 3))
        # In a pinch the outer fingers often stay up, or curl out of the way.
        ends[:, 2:] *= torch.where(pinches, rng.uniform(0.25, 1.3, count), 1.0)[:, None, None]
        spread = rng.uniform(0.0, 0.55, count) * torch.where(pinches, 0.6, 1.0)
        web, out, across = (rng.tensor(x) for x in (_WEB, _OUTWARDS, _TOWARDS_FINGERS))
        meeting = web + rng.uniform(0.04, 0.065, count, 1) * out + rng.tensor([0, 0, 0.022])
        wide = web + 0.045 * out - 0.08 * across + rng.tensor([0, 0, 0.035])
        tips = (wide + rng.normal(0.006, count, 3), meeting + 0.015 * across)
        opened, closed = (self._poses.opposed(tip, spread) for tip in tips)
        opened = self._poses.bent(
            rng.tensor(_OPEN).expand(count, 4, 3), opened, keep_knuckles=False
        )
        return opened, self._poses.bent(ends.clamp(max=105), closed, keep_knuckles=False)

    def _brought_in(
        self, rng: Dice, hand: HandParameters, objects: Objects, pinches: Tensor
    ) -> Objects:
        """Turn a narrow side to the grip, and slide the object in until it meets the palm."""
        count, posed = len(pinches), self._skin(hand)
        turns = rng.tensor(BOX_TURNS)
        across, out, along = (turns.abs() @ objects.half_size[:, None, :, None])[..., 0].unbind(2)
        # Long objects are mostly held across the palm.
        odds = (across < objects.half_size.amin(1, True).clamp(min=WIDEST_GRIP / 2) + 1e-4) * (
            along / out
        )
        choice = rng.pick(odds + 1e-9, 1)
        across, out, along = (x.gather(1, choice) for x in (across, out, along))
        grip = orthonormal_basis(rng.tensor(_TOWARDS_FINGERS), rng.tensor(_OUTWARDS))
        wobble = rng.normal(rng.tensor([0.3, 0.15, 0.12]), count, 3)
        rotation = grip @ rotation_from_vector(wobble) @ turns[choice[:, 0]]

        size = posed.joints[:, INDEX_KNUCKLE, :1] / -0.087
        side = (
            torch.where(pinches[:, None], 0.02, 0.005) + rng.uniform(-0.55, 0.55, count, 1) * along
        )
        start = rng.tensor(_WEB) * size + side * rng.tensor([0, 0, 1]) + out * grip[:, 1]
        objects = objects.moved(rotation, start)
        slides = torch.linspace(0.07, -0.01, _STEPS, device=rng.device)
        palm = posed.vertices[:, None, self._on_palm] - slides[:, None, None] * grip[:, 1]
        gaps = (
            self._object_library.distance(objects, palm.flatten(1, 2))
            .view(count, _STEPS, -1)
            .amin(2)
        )
        slide = slides[0] + (slides[-1] - slides[0]) * _until_contact(gaps)
        fingertips = size[:, 0] * rng.uniform(0.058, 0.07, count) - out[:, 0].clamp(max=0.025)
        slide = torch.where(pinches, slide.maximum(fingertips), slide)
        return replace(objects, centre=objects.centre + slide[:, None] * grip[:, 1])

    def _close(
        self, build: HandParameters, objects: Objects, start: Tensor, end: Tensor, first_bone: int
    ) -> Tensor:
        """Move each finger from `start` towards `end` until a bone from `first_bone` on touches."""
        shares = torch.linspace(0, 1, _STEPS, device=start.device)[:, None, None]
        vertices = self._skin(replace(build, pose=start.lerp(end, shares))).vertices
        gaps = self._object_library.distance(objects, vertices.transpose(0, 1).flatten(1, 2))
        gaps = gaps.view(len(start), _STEPS, -1)
        moving = self._on_bone[:, first_bone:].any(1) & ~self._on_palm
        reached = _until_contact(torch.stack([gaps[..., x].amin(2) for x in moving], dim=1))
        by_part = start.new_zeros(len(start), PARTS)
        by_part[:, FINGER_PARTS] = reached[..., None]
        return start.lerp(end, by_part.repeat_interleave(3, dim=1))


def _until_contact(gaps: Tensor) -> Tensor:
    """The share of a path at which `gaps`, sampled evenly along the last axis, first close."""
    room = gaps - _STAND_OFF
    before, after = room[..., :-1], room[..., 1:]
    still_free = (before > 0).cumprod(-1)
    progress = torch.where(after > 0, 1.0, before / (before - after).clamp(min=1e-9))
    return (still_free * progress).mean(-1)
