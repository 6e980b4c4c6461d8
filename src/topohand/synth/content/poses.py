"""Natural finger poses in which no finger passes through another.

A style sets how far each finger curls. Several spreads of the fingers, and then several thumbs,
are tried for every hand, and the one that collides least is kept. Angles here are degrees of
(flexion, abduction, twist) about each pivot's own axes.
"""

from dataclasses import replace

import torch
from torch import Tensor

from topohand.arrays import Float, Int
from topohand.geometry.skeleton import THUMB_TIP
from topohand.hand_model.layer import FINGER_PARTS, PARTS, HandModel, HandParameters
from topohand.synth.content.pose_priors import CLENCHED, CURLS, STRAIGHT, Habits, Style
from topohand.synth.dice import Dice

_PINCHING_CURL = (46, 48, 11, 14)
_TOWARDS_THUMB = (0.45, -0.55, 0.7)
_DAMPING = 2e-4
"""Metres for each degree."""
_SIGNS = (
    (1, 0, 0, 0),
    (1, 1, 0, 0),
    (0, 0, 0, 1),
    (1, 0, 0, 1),
    (1, 1, 1, 0),
    (0, 0, 0, 0),
    (1, 1, 1, 1),
)
"""The fingers that people raise most often, from the index to the little one."""
# Index to little finger: abduction with the fingers together, and what spreading them adds.
_TOGETHER, _SPREADING = (-13.0, 3.0, 12.0, 19.0), (25.0, 3.0, -14.0, -36.0)
_THUMB_LOW = ((-48, -48, -39), (-15, -12, 0), (-35, 0, 0))
_THUMB_HIGH = ((45, 30, 20), (60, 14, 0), (60, 0, 0))

_FINGER_TRIES, _THUMB_TRIES, _THUMB_TABLE = 4, 10, 4096
_FINGER_RADIUS, _THUMB_RADIUS, _PALM_RADIUS = 0.0075, 0.009, 0.010
_SOFTNESS = 0.002
"""Metres by which touching skin gives way."""
_BEADS = 6
"""Spheres along one finger, standing in for its skin."""


class PoseSampler:
    def __init__(self, model: HandModel) -> None:
        self._model = model.joints_only()
        rng = Dice(0, model.template.device)
        thumbs = torch.zeros(_THUMB_TABLE, PARTS, 3, device=rng.device)
        low, high = rng.tensor(_THUMB_LOW), rng.tensor(_THUMB_HIGH)
        thumbs[:, FINGER_PARTS[0]] = rng.uniform(low, high, _THUMB_TABLE, 3, 3)
        # A thumb is nearly straight about half of the time.
        thumbs[::2, FINGER_PARTS[0][1:], 0] = rng.normal(11.0, _THUMB_TABLE // 2, 2)
        joints, self.habits = self._joints(thumbs), Habits.table(rng)
        self._thumbs, self._thumb_tips = thumbs, joints[:, THUMB_TIP]
        self._thumb_beads = _beads(joints)[:, 0]
        # A thumb that lies flat stays close to the plane of the palm.
        self._thumb_lift = joints[:, 2 : THUMB_TIP + 1, 1].amin(1).abs()

    def sample(
        self, rng: Dice, styles: Int[Tensor, "n"], partner: Int[Tensor, "n"] | None = None
    ) -> Float[Tensor, "n 48"]:
        """Poses of a right hand, with the palm unrotated. A thumb reaches for its `partner`."""
        rows = torch.arange(len(styles), device=rng.device)
        partner = rng.pick([6, 2, 1, 0.7], len(styles)) if partner is None else partner
        tries = _finger_angles(rng, styles, self.habits[styles], partner)
        joints = self._joints(tries)
        best = _finger_overlap(joints).argmin(1)
        fingers, joints = tries[rows, best], joints[rows, best]

        options = self._thumb_options(rng, styles, partner, joints)
        overlap = _thumb_overlap(self._thumb_beads[options], joints).clamp(min=_SOFTNESS)
        return self._pose(fingers + self._thumbs[options[rows, overlap.argmin(1)]])

    def pinch(self, rng: Dice, build: HandParameters) -> Float[Tensor, "n 48"]:
        """Poses in which these hands' thumbs touch a fingertip, or have yet to close on it."""
        count, device = len(build.pose), rng.device
        rows, partner = torch.arange(count, device=device), rng.pick([3, 1.5, 1, 1], count)
        pose = self.sample(rng, torch.full_like(rows, Style.PINCH), partner)
        # Tendons draw the neighbouring fingers after the one that pinches.
        fingers = pose.view(count, PARTS, 3)[:, FINGER_PARTS[1:]]
        apart = (torch.arange(4, device=device) - partner[:, None]).abs()
        drawn = rng.chance(0.6, count, 1) * rng.uniform(0.2, 1.4, count, 4) * 0.55**apart
        fingers = fingers.lerp(fingers[rows, partner, None], drawn[..., None, None])
        pose.view(count, PARTS, 3)[:, FINGER_PARTS[1:]] = fingers
        gap = rng.uniform(0.004, 0.011, count, 1)
        gap += rng.chance(0.35, count, 1) * rng.uniform(0.0, 0.05, count, 1)
        wanted = gap * rng.around(rng.tensor(_TOWARDS_THUMB).expand(count, 3), 0.3)

        # Damped least squares, over the thumb's three freedoms and the finger's two.
        moves = torch.zeros(6, count, PARTS, 3, device=device)
        finger = torch.tensor(FINGER_PARTS[1:], device=device)[partner]
        base, knuckle, _ = FINGER_PARTS[0]
        moves[1, :, base, 0] = moves[2, :, base, 1] = moves[3, :, knuckle, 0] = 1
        moves[4, rows, finger[:, 0], 0] = moves[5, rows, finger[:, 1], 0] = 1
        moves[5, rows, finger[:, 2], 0] = 0.5
        moves = self._pose(moves)
        for _ in range(3):
            joints = self._model(replace(build, pose=pose + moves)).joints
            gaps = joints[:, :, THUMB_TIP] - joints[:, rows, 8 + 4 * partner]
            slopes = (gaps[1:] - gaps[0]).transpose(0, 1)
            normal = slopes @ slopes.mT + _DAMPING**2 * torch.eye(5, device=device)
            degrees = torch.linalg.solve(normal, slopes @ (wanted - gaps[0])[..., None])
            pose = pose + (degrees.clamp(-15, 15).transpose(0, 1) * moves[1:]).sum(0)
        return pose

    def opposed(self, thumb_tip: Float[Tensor, "n 3"], spread: Float[Tensor, "n"]) -> Tensor:
        """Poses with straight fingers, `spread` from 0 to 1, and the thumb's tip near a point."""
        angles = self._thumbs[torch.cdist(thumb_tip, self._thumb_tips).argmin(1)]
        together, spreading = spread.new_tensor([_TOGETHER, _SPREADING])
        knuckles = [parts[0] for parts in FINGER_PARTS[1:]]
        angles[:, knuckles, 1] = 0.7 * (together + spread[:, None] * spreading)
        return self._pose(angles)

    def bent(
        self, flexion: Float[Tensor, "n 4 3"], pose: Tensor, keep_knuckles: bool = True
    ) -> Tensor:
        """`pose` with these degrees of flexion at the joints of its four fingers."""
        angles = torch.einsum("pij,npi->npj", self._model.pivot_axes, pose.view(-1, PARTS, 3))
        first = int(keep_knuckles)
        parts = [parts[first:] for parts in FINGER_PARTS[1:]]
        angles[:, parts, 0] = flexion[..., first:].deg2rad()
        return self._pose(angles.rad2deg())

    def _thumb_options(self, rng: Dice, styles: Tensor, partner: Tensor, joints: Tensor) -> Tensor:
        """Rows of the thumb table that suit each hand, best first."""
        count = len(styles)
        rows = torch.arange(count, device=rng.device)
        fingers = joints[:, 5:].unflatten(1, (4, 4))
        grasps, opens, pinches = (
            styles[:, None] == x for x in (Style.GRASP, Style.REACH, Style.PINCH)
        )
        # A thumb meets a fingertip, leaves room for a held object, or lies over a curled finger.
        room = rng.uniform(0.0, 0.08, count, 1) * (grasps | opens) + 0.06 * opens
        towards_thumb = rng.around(rng.tensor(_TOWARDS_THUMB).expand(count, 3), 0.3)
        at_tip = fingers[rows, partner, 3] + (room + 0.002) * towards_thumb
        curled = (fingers[:, :, 3, 0] + rng.normal(0.015, count, 4)).argmax(1)
        over_finger = fingers[rows, curled, 1:3].mean(1) + rng.tensor([0, -0.022, 0.008])
        miss = torch.cdist(
            torch.where(grasps | opens | pinches, at_tip, over_finger), self._thumb_tips
        )

        reaches = rng.chance(self.habits.reaching[styles], count)
        reaching = miss.topk(4 * _THUMB_TRIES, largest=False).indices[:, ::4]
        free = rng.index(_THUMB_TABLE, count, 4 * _THUMB_TRIES)
        # In a sign, a free thumb often sticks right out.
        sticks_out = (styles == Style.COUNTING) & rng.chance(0.5, count)
        lift = self._thumb_lift[free] - 0.12 * self._thumb_tips[free, 2]
        rank = self.habits.flat_thumb[styles, None] * lift
        rank = torch.where(sticks_out[:, None], -4 * self._thumb_tips[free, 2], rank)
        rank = rank + rng.uniform(0.0, 0.1, *free.shape)
        free = free.gather(1, rank.topk(_THUMB_TRIES, largest=False).indices)
        return torch.cat([torch.where(reaches[:, None], reaching, free), free], dim=1)

    def _pose(self, angles: Tensor) -> Tensor:
        return torch.einsum("pij,...pj->...pi", self._model.pivot_axes, angles.deg2rad()).flatten(
            -2
        )

    def _joints(self, angles: Tensor) -> Tensor:
        return self._model(HandParameters(self._pose(angles))).joints


def _finger_angles(rng: Dice, styles: Tensor, habits: Habits, partner: Tensor) -> Tensor:
    """(n, tries, 16, 3) angles: one set of curls for each hand, with several spreads."""
    count = len(styles)
    knuckle, middle = _curls(rng, styles, habits, partner).unbind(-1)
    # Tendons tie neighbouring knuckles together.
    neighbours = (knuckle[:, [1, 0, 1, 2]] + knuckle[:, [1, 2, 3, 2]]) / 2
    knuckle = knuckle.lerp(neighbours, rng.uniform(0.0, 0.3, count, 1)).clamp(-30, 95)
    middle = middle.clamp(-5, 110)
    end = (middle * rng.uniform(0.35, 0.8, count, 1) + rng.normal(6.0, count, 4)).clamp(-14, 78)

    spread = rng.uniform(-0.15, habits.widest[:, None, None], count, 1, 1).clamp(min=0)
    spread = spread + rng.tensor([0, 0.03, 0.1, 0.25])[:, None]
    wander = rng.normal(4.0, count, 1, 1) + rng.normal(4.5, count, _FINGER_TRIES, 4)
    # Bent knuckles lock, and the fingers fall in line.
    bend = ((knuckle + 0.25 * middle)[:, None] / 85).clamp(0, 1)
    abduction = rng.tensor(_TOGETHER) * (1 - 0.7 * bend**2)
    abduction = abduction + (spread * rng.tensor(_SPREADING) + wander) * (1 - 0.8 * bend)

    angles = torch.zeros(count, _FINGER_TRIES, PARTS, 3, device=rng.device)
    parts = torch.tensor(FINGER_PARTS[1:], device=rng.device)
    angles[:, :, parts, 0] = torch.stack([knuckle, middle, end], dim=-1)[:, None]
    angles[:, :, parts[:, 0], 1] = abduction
    return angles


def _curls(rng: Dice, styles: Tensor, habits: Habits, partner: Tensor) -> Tensor:
    """(n, 4 fingers, 2) flexion of the knuckle and the middle joint."""
    count = len(styles)
    choice = rng.pick(habits.curls, 4)
    raised = rng.tensor(_SIGNS)[rng.pick([3, 3, 2, 1, 1, 1.5, 1], count)] > 0
    sign = torch.where(raised, STRAIGHT, CLENCHED + rng.index(2, count, 1))
    choice = torch.where(
        ((styles == Style.COUNTING) & rng.chance(0.6, count))[:, None], sign, choice
    )
    curls = rng.tensor(CURLS)[
        torch.where(rng.chance(habits.alike, count)[:, None], choice[:, :1], choice)
    ]
    pinches = (styles == Style.PINCH)[:, None] & (partner[:, None] == rng.tensor([0, 1, 2, 3]))
    curls = torch.where(pinches[..., None], rng.tensor(_PINCHING_CURL), curls)
    noise = rng.normal(0.75, count, 1, 2) + rng.normal(0.65, count, 4, 2)
    # Some hands are caught on their way into the pose.
    midway = rng.chance(0.25, count) & (styles != Style.PINCH)
    progress = torch.where(midway, rng.uniform(0.4, 1.0, count), 1.0)
    return (curls[..., :2] + curls[..., 2:] * noise) * progress[:, None, None]


def _beads(joints: Tensor) -> Tensor:
    """(..., 5 fingers, beads, 3) points along the fingers."""
    base, first, second, tip = joints[..., 1:, :].unflatten(-2, (5, 4)).unbind(-2)
    beads = [base.lerp(first, 0.7), first, first.lerp(second, 0.5), second]
    return torch.stack([*beads, second.lerp(tip, 0.4), second.lerp(tip, 0.75)], dim=-2)


def _palm_beads(joints: Tensor) -> Tensor:
    wrist, knuckles = joints[..., :1, :], joints[..., 5::4, :]
    return torch.cat([wrist.lerp(knuckles, share) for share in (0.4, 0.6, 0.8, 1.0)], dim=-2)


def _overlap(these: Tensor, those: Tensor, reach: float) -> Tensor:
    """How far, in metres, the closest two spheres of two sets press into each other."""
    return (reach - torch.cdist(these, those).amin((-2, -1))).clamp(min=0)


def _finger_overlap(joints: Tensor) -> Tensor:
    fingers = _beads(joints)[..., 1:, :, :]
    return _overlap(fingers[..., :-1, :, :], fingers[..., 1:, :, :], 2 * _FINGER_RADIUS).amax(-1)


def _thumb_overlap(thumbs: Tensor, joints: Tensor) -> Tensor:
    fingers = _beads(joints)[:, None, 1:].flatten(2, 3)
    outer_thumb, palm = thumbs[:, :, _BEADS // 2 :], _palm_beads(joints)[:, None]
    with_fingers = _overlap(thumbs, fingers, _THUMB_RADIUS + _FINGER_RADIUS)
    return with_fingers + _overlap(outer_thumb, palm, _THUMB_RADIUS + _PALM_RADIUS)
