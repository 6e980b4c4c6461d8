"""What each camera saw of the hands by itself, and where it is thought to stand."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.geometry import length, unit
from topohand.geometry.skeleton import hand_centre

RATE = 30
"""Times a second that the views are compared, whatever their own rates."""
_LONGEST_GAP = 2.5
"""In a track's usual intervals. It is not interpolated across a longer one."""
_HALF_STEP = 0.02
"""Seconds either way over which a velocity is taken."""


@dataclass(frozen=True)
class Observations:
    """Hands in their cameras' frames. Where `seen` is false, the rest means nothing."""

    seen: np.ndarray
    joints: Float[np.ndarray, "*batch 21 3"]
    velocities: Float[np.ndarray, "*batch 21 3"]
    uncertainty: Float[np.ndarray, "*batch 21"]
    has_depth: np.ndarray
    is_right: np.ndarray


@dataclass(frozen=True)
class Track:
    """One hand in one view, in two or more frames."""

    times: Float[np.ndarray, "frames"]
    """Seconds from the view's first frame."""
    joints: Float[np.ndarray, "frames 21 3"]
    uncertainty: Float[np.ndarray, "frames 21"]
    has_depth: np.ndarray
    right_score: float = 0.5
    """From 0 to 1: that it is a right hand."""

    @cached_property
    def interval(self) -> float:
        return float(np.median(np.diff(self.times)))

    def at(self, times: Float[np.ndarray, "moments"]) -> Observations:
        before, share = self._between(times)
        is_inside = np.diff(self.times)[before] < _LONGEST_GAP * self.interval
        outside = np.maximum(self.times[0] - times, times - self.times[-1])
        seen = is_inside & (outside < self.interval / 2)
        change = self._joints_at(times + _HALF_STEP) - self._joints_at(times - _HALF_STEP)
        nearest = before + (share > 0.5)
        return Observations(
            seen,
            self._joints_at(times),
            change / (2 * _HALF_STEP),
            self.uncertainty[nearest],
            self.has_depth[nearest],
            np.full(len(times), self.right_score > 0.5),
        )

    def _between(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before = (np.searchsorted(self.times, times) - 1).clip(0, len(self.times) - 2)
        share = (times - self.times[before]) / np.diff(self.times)[before]
        return before, share.clip(-1, 2)

    def _joints_at(self, times: np.ndarray) -> np.ndarray:
        before, share = self._between(times)
        start, end = self.joints[before], self.joints[before + 1]
        return start + share[:, None, None] * (end - start)


@dataclass(frozen=True)
class ViewTracks:
    camera: Camera
    is_guess: bool
    """Of `camera`, whose focal length is then to be found."""
    start: float
    """The time of the first frame, on the view's own clock."""
    tracks: list[Track]


@dataclass(frozen=True)
class Placement:
    """All that is solved for in one view."""

    rotation: Float[np.ndarray, "3 3"]
    position: Float[np.ndarray, "3"]
    """With `rotation`, from the camera to the world."""
    delay: float = 0.0
    """Seconds from the first view's first frame to this one's."""
    zoom: float = 1.0
    """The factor on the distances that it judges from a hand's size."""
    focal: float = 1.0
    """The factor on the focal length that its hands were estimated with."""

    def offsets(
        self, joints: Float[np.ndarray, "*batch 21 3"], has_depth: np.ndarray
    ) -> Float[np.ndarray, "*batch 21 3"]:
        """From the camera to the joints, along the world's axes."""
        zoom = np.where(has_depth, 1.0, self.zoom)[..., None, None]
        return zoom * _refocused(joints, self.focal) @ self.rotation.T

    def scaled(self, factor: float) -> "Placement":
        return replace(self, position=self.position * factor, zoom=self.zoom * factor)


def _refocused(joints: np.ndarray, factor: float) -> np.ndarray:
    """The same pixels through a longer lens: a hand of the same size and relief, farther away."""
    if factor == 1:
        return joints
    before, after = unit(joints), unit(joints * [1, 1, factor])
    spreads = [length(x - hand_centre(x)[..., None, :]).mean(-1) for x in (before, after)]
    retreat = length(hand_centre(joints)) * (spreads[0] / spreads[1] - 1)
    return after * (length(joints) + retreat[..., None])[..., None]
