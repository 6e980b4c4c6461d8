"""Follows the hands in each view of a recording, and calibrates the rig from them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from os import PathLike
from statistics import fmean
from typing import Literal

import numpy as np

from topohand.calibrate.alignment import AGAINST_MIRRORS
from topohand.calibrate.observations import Track, ViewTracks
from topohand.calibrate.solve import Calibration, solve
from topohand.errors import InputError, error_context
from topohand.geometry import skeleton
from topohand.hand import Hand
from topohand.io.clock import Clock
from topohand.io.sources.rig import open_views
from topohand.io.sources.source import Source
from topohand.tracker import Device, HandTracker

_MOST_SECONDS = 60
"""Of each view. More adds little, so a long take may begin with its calibration."""
_MAIN_SHARE = 0.25
"""Of the frames of a view's longest track. A shorter one may be of anything."""


def calibrate(
    folder: str | PathLike[str],
    *,
    fps: float | None = None,
    hand_length: float | None = None,
    baseline: float | None = None,
    depth_scale: float | None = None,
    model: str | PathLike[str] | None = None,
    device: Device = "auto",
    progress: Callable[[Iterable[str]], Iterable[str]] = iter,
) -> Calibration:
    """The rig that recorded the views in `folder`. Any pose that they have is ignored.

    Args:
        fps: The rate of images that have no times of their own.
        hand_length: Metres from the wrist to the middle fingertip. It sets the scale where there
            is no depth; without it, the hand is an average adult's.
        baseline: Metres between the first two cameras, to set the scale in place of either.
        progress: Wraps the views' names as they are read, as `tqdm` does.
    """
    if hand_length is not None and baseline is not None:
        raise InputError("hand_length and baseline both set the scale; give one of them")
    if baseline is not None and not 0 < baseline < math.inf:
        raise InputError(f"baseline must be metres, above zero, not {baseline}")
    tracker_with = partial(
        HandTracker, hand_length=hand_length, depth_scale=depth_scale, model=model, device=device
    )
    tracker, sources = tracker_with(), open_views(folder, fps)
    views = {name: follow_hands(tracker, sources[name]) for name in progress([*sources])}
    with error_context(folder):
        for name, side in outvoted_views(views).items():
            again = follow_hands(tracker_with(side=side), sources[name])
            if 2 * _observations(again) < _observations(views[name]):
                raise InputError(
                    f"{name} does not show the {side} hand that the other views do, but its "
                    f"opposite; {AGAINST_MIRRORS}"
                )
            views[name] = again
        return solve(views, hand_length, baseline, _fullness(views, hand_length))


def _fullness(views: dict[str, ViewTracks], assumed_length: float | None) -> float:
    """Uncertain bones come out short of the length that a hand in colour was given."""
    tracks = [track for view in views.values() for track in view.tracks]
    if not tracks or any(track.has_depth.any() for track in tracks):
        return 1.0
    lengths = skeleton.hand_length(np.concatenate([track.joints for track in tracks]))
    return float(np.median(lengths)) / (assumed_length or skeleton.AVERAGE_HAND_LENGTH)


def follow_hands(tracker: HandTracker, source: Source) -> ViewTracks:
    hands, clock, view = defaultdict[int, dict[float, Hand]](dict), Clock(), None
    with closing(tracker.frames_and_rows(replace(source, world_from_camera=np.eye(4)))) as rows:
        for frame, row in rows:
            if row.time is None:
                raise InputError(f"{source.place}: its images have no times; give --fps")
            view = view or ViewTracks(frame.camera, row.camera == "guessed", row.time, [])
            if clock.advance(row.time).elapsed > _MOST_SECONDS:
                break
            for hand in row.hands:
                hands[hand.id][clock.elapsed] = hand
    assert view, "a source without frames is refused"
    return replace(view, tracks=[_track(x) for x in hands.values() if len(x) > 1])


def outvoted_views(views: dict[str, ViewTracks]) -> dict[str, Literal["left", "right"]]:
    """Those that show only the opposite of the side that the views agree on, with that side.

    A hand that is taken for its opposite has its relief reversed, and so would its camera's place.
    """
    votes = {
        name: sum(len(x.times) * (2 * x.right_score - 1) for x in view.tracks) / _observations(view)
        for name, view in views.items()
        if view.tracks
    }
    is_right = sum(votes.values()) > 0
    sides = {name: {x.right_score > 0.5 for x in _main_tracks(views[name])} for name in votes}
    if any(len(seen) > 1 for seen in sides.values()):
        return {}
    return {name: "right" if is_right else "left" for name in votes if is_right not in sides[name]}


def _main_tracks(view: ViewTracks) -> list[Track]:
    longest = max(len(track.times) for track in view.tracks)
    return [track for track in view.tracks if len(track.times) > _MAIN_SHARE * longest]


def _observations(view: ViewTracks) -> int:
    return sum(len(track.times) for track in view.tracks)


def _track(by_time: dict[float, Hand]) -> Track:
    hands = by_time.values()
    return Track(
        np.array([*by_time]),
        np.array([hand.joints for hand in hands]),
        np.array([hand.pose_uncertainty for hand in hands]),
        np.array([hand.distance_from == "depth" for hand in hands]),
        fmean(map(_right_score, hands)),
    )


def _right_score(hand: Hand) -> float:
    score = hand.side_score or 0.5
    return score if hand.side == "right" else 1 - score
