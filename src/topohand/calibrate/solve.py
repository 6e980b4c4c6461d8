"""From each view's tracks to a rig in metres, or to the reason that they cannot give one."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from topohand.calibrate import adjustment
from topohand.calibrate.adjustment import DELAY, FOCAL, SHIFT, TURN, adjust, triangulate, trust
from topohand.calibrate.alignment import AGAINST_MIRRORS, WHAT_TO_RECORD, align
from topohand.calibrate.matching import match
from topohand.calibrate.observations import Observations, Placement, ViewTracks
from topohand.camera.rig_files import Rig, RigCamera
from topohand.errors import InputError
from topohand.geometry import length, skeleton

ScaleSource = Literal["baseline", "depth", "hand length", "average hand"]

_ROUNDS = 3
"""Of matching hands, weighing them and adjusting the cameras."""
_CHANCE = 3.0
"""Standard deviations within which a view's clock is taken to be the first view's."""
_FEWEST_OBSERVATIONS = 8
_WORST_RESIDUAL, _WORST_DEGREES, _WORST_FOCAL = 0.01, 10.0, 0.25
_SHORTEST_HAND, _LONGEST_HAND = 0.1, 0.27


@dataclass(frozen=True)
class CameraFit:
    residual: float
    """Metres: the median distance from a joint to this camera's ray."""
    degrees: float
    """The expected error in its direction, relative to the first camera."""
    found_focal: bool


@dataclass(frozen=True)
class Calibration:
    rig: Rig
    """The first view's frame is the world, and its clock the rig's."""
    fits: dict[str, CameraFit]
    hand_length: float
    """As the rig measures it."""
    scale_from: ScaleSource


def solve(
    views: dict[str, ViewTracks],
    hand_length: float | None = None,
    baseline: float | None = None,
    fullness: float = 1.0,
) -> Calibration:
    """`fullness` is the share of a hand's length that its estimated bones reach."""
    placements, observations, deviations = _adjusted(views)
    _check_sides([*views], observations)
    # With more passes the joints would side with one view, and hide its residual.
    fit = triangulate(observations, placements, trust(observations, placements, passes=1))
    size = float(np.median(skeleton.hand_length(fit.joints))) / fullness
    source, scale = _scale(placements, observations, size, hand_length, baseline)
    if baseline and not _SHORTEST_HAND < size * scale < _LONGEST_HAND:
        raise InputError(
            f"a baseline of {baseline:g} m makes the hand {size * scale:.3g} m long; give the "
            f"metres between the lenses of {' and '.join([*views][:2])}"
        )
    rig, fits, first = {}, {}, next(iter(views.values()))
    for index, (name, view) in enumerate(views.items()):
        residual = scale * float(np.median(fit.misses[observations.seen[:, index], index]))
        degrees = math.degrees(length(deviations[index, TURN]))
        _check(name, residual, degrees, deviations[index, FOCAL])
        fits[name] = CameraFit(residual, degrees, view.is_guess)
        rig[name] = _rig_camera(view, placements[index].scaled(scale), first.start)
    return Calibration(rig, fits, size * scale, source)


def _adjusted(views: dict[str, ViewTracks]) -> tuple[list[Placement], Observations, np.ndarray]:
    free = np.ones((len(views), adjustment.UNKNOWNS), bool)
    free[0, TURN] = free[0, SHIFT] = free[0, DELAY] = False
    free[:, FOCAL] = [view.is_guess for view in views.values()]
    placements = align(views)
    for _ in range(_ROUNDS):
        placements, deviations = adjust(*_matched(views, placements), placements, free)

    # Many rigs share a clock. An offset that is only noise would bend their poses.
    starts = [view.start for view in views.values()]
    for index, placement in enumerate(placements):
        shared = starts[index] - starts[0]
        if abs(placement.delay - shared) < _CHANCE * deviations[index, DELAY]:
            placements[index], free[index, DELAY] = replace(placement, delay=shared), False
    placements, deviations = adjust(*_matched(views, placements), placements, free)
    return placements, _matched(views, placements)[0], deviations


def _matched(
    views: dict[str, ViewTracks], placements: list[Placement]
) -> tuple[Observations, float]:
    observations, seconds_apart = match([*views.values()], placements)
    for name, count in zip(views, observations.seen.sum(0), strict=True):
        if count < _FEWEST_OBSERVATIONS:
            raise InputError(f"{name} seldom sees a hand that another view sees; {WHAT_TO_RECORD}")
    return observations, seconds_apart


def _scale(
    placements: list[Placement],
    observations: Observations,
    size: float,
    hand_length: float | None,
    baseline: float | None,
) -> tuple[ScaleSource, float]:
    if baseline:
        return "baseline", baseline / float(length(placements[1].position))
    if (observations.has_depth & observations.seen).sum() >= _FEWEST_OBSERVATIONS:
        return "depth", 1.0
    if hand_length:
        return "hand length", hand_length / size
    return "average hand", skeleton.AVERAGE_HAND_LENGTH / size


def _check_sides(names: list[str], observations: Observations) -> None:
    signs = np.where(observations.is_right, 1, -1) * observations.seen
    agreement = (signs * np.sign(signs.sum(1, keepdims=True) - signs)).sum(0)
    if odd := [name for name, total in zip(names, agreement, strict=True) if total < 0]:
        raise InputError(
            f"a hand is left in one view and right in another ({', '.join(odd)}); {AGAINST_MIRRORS}"
        )


def _check(name: str, residual: float, degrees: float, focal_doubt: float) -> None:
    if residual > _WORST_RESIDUAL:
        raise InputError(
            f"the rays of {name} miss the hand by {1000 * residual:.0f} mm wherever it is put; "
            "check that no camera moved, and that each view's camera file and rate are its own"
        )
    if degrees > _WORST_DEGREES:
        raise InputError(
            f"the hand moves too little to place {name}, which could be {degrees:.0f} degrees "
            f"off; {WHAT_TO_RECORD}"
        )
    if focal_doubt > _WORST_FOCAL:
        raise InputError(
            f"the hand moves too little to give the focal length of {name}; give that view a "
            f"camera file, or {WHAT_TO_RECORD}"
        )


def _rig_camera(view: ViewTracks, placement: Placement, first_start: float) -> RigCamera:
    pose, camera = np.eye(4), view.camera
    pose[:3] = np.c_[placement.rotation, placement.position]
    fx, fy = camera.fx * placement.focal, camera.fy * placement.focal
    offset = float(placement.delay - (view.start - first_start))
    return RigCamera(replace(camera, fx=fx, fy=fy, world_from_camera=pose), offset)
