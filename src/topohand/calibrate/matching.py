"""Which hand in one view is which in another, once the views are roughly placed."""

import math
from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from topohand.calibrate.observations import RATE, Observations, Placement, ViewTracks
from topohand.geometry import length

_SHORTEST_STEP, _MOST_MOMENTS = 0.1, 120
"""Frames that are closer in time repeat each other's errors."""
_SAME_HAND = 0.15
"""Metres between two views' joints, on average. Each may misjudge the distance."""


def match(
    views: Sequence[ViewTracks], placements: Sequence[Placement]
) -> tuple[Observations, float]:
    """By hand and view, the hands that several views saw at once; and the seconds between them."""
    owned = [(index, track) for index, view in enumerate(views) for track in view.tracks]
    owners = np.array([index for index, _ in owned])
    ends = np.array([track.times[[0, -1]] + placements[index].delay for index, track in owned])
    times = np.arange(round(ends.min() * RATE), round(ends.max() * RATE) + 1) / RATE
    seen = np.array([track.at(times - placements[index].delay).seen for index, track in owned])
    times = times[sum(seen[owners == index].any(0) for index in range(len(views))) > 1]
    stride = max(round(RATE * _SHORTEST_STEP), math.ceil(len(times) / _MOST_MOMENTS))
    times = times[::stride]

    each = [track.at(times - placements[index].delay) for index, track in owned]
    places = np.array(
        [
            placements[index].position + placements[index].offsets(x.joints, x.has_depth)
            for index, x in zip(owners, each, strict=True)
        ]
    )
    stacked = {x.name: np.array([getattr(y, x.name) for y in each]) for x in fields(Observations)}
    moments, groups = [], []
    for moment in range(len(times)):
        present = np.flatnonzero(stacked["seen"][:, moment])
        for group in _groups(places[present, moment], owners[present]):
            moments.append([moment])
            groups.append(np.full(len(views), -1))
            groups[-1][owners[present[group]]] = present[group]
    tracks = np.array(groups, int).reshape(-1, len(views))
    index = tracks, np.array(moments, int).reshape(-1, 1)
    chosen = {name: values[index] for name, values in stacked.items()}
    return Observations(**chosen | {"seen": tracks >= 0}), stride / RATE


def _groups(hands: np.ndarray, owners: np.ndarray) -> list[list[int]]:
    """Joins the closest first, but never two hands of one view."""
    gaps = length(hands[:, None] - hands).mean(-1)
    groups = [[index] for index in range(len(hands))]
    for a, b in sorted(np.argwhere(gaps < _SAME_HAND).tolist(), key=lambda x: gaps[*x]):
        if {*owners[groups[a]]}.isdisjoint(owners[groups[b]]):
            joined = groups[a] + groups[b]
            for index in joined:
                groups[index] = joined
    return [group for index, group in enumerate(groups) if len(group) > 1 and group[0] == index]
