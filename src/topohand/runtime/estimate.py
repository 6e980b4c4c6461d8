"""What passes between search, tracking and results: regions of interest and estimates."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from topohand.arrays import Float
from topohand.camera import Camera
from topohand.geometry import length, sideways_gap
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH, hand_centre, hand_heading
from topohand.hand_model.fitting import MeshHints

SAME_HAND_IN_DEPTH = 0.06
"""Metres between two centres."""
_SAME_HAND_IN_COLOR, _SAME_HAND_MIRRORED = 0.045, 0.025
"""Metres across the view: between the joints of two estimates of one side; and between the centres
of two of opposite sides, whose fingers may be named the other way round."""
_PAIR_PRIOR = 2.5
"""The logit that two hands in one view are a left and a right."""


@dataclass(frozen=True)
class HandROI:
    """Where a hand is thought to be."""

    centre: Float[np.ndarray, "3"]
    heading: Float[np.ndarray, "3"]
    is_left: bool
    length: float = AVERAGE_HAND_LENGTH
    """Colour cannot measure it, so an estimate from colour is a hand of this length."""
    velocity: Float[np.ndarray, "3"] = field(default_factory=lambda: np.zeros(3))
    """In the world frame."""

    @classmethod
    def at(cls, joints: Float[np.ndarray, "21 3"], is_left: bool, length: float) -> "HandROI":
        return cls(hand_centre(joints), hand_heading(joints), is_left, length)

    @property
    def apparent_centre(self) -> Float[np.ndarray, "3"]:
        """In the camera frame: where an average hand would have to be, to look the same."""
        return self.centre * (AVERAGE_HAND_LENGTH / self.length)

    def to_camera(self, camera: Camera) -> "HandROI":
        if camera.is_own_world:
            return self
        centre, ahead = camera.from_world(np.array([self.centre, self.centre + self.heading]))
        return HandROI(centre, ahead - centre, self.is_left != camera.mirrored, self.length)


@dataclass(frozen=True)
class HandEstimate:
    """One hand in one frame. It is made in the camera frame, and tracked in the world's."""

    joints: Float[np.ndarray, "21 3"]
    uncertainty: Float[np.ndarray, "21"]
    """The expected error of each joint, given the hand's distance."""
    length: float
    """Of the real hand, which doubtful `joints` fall short of."""
    presence_logit: float
    """That this is a hand."""
    is_left: bool
    handedness_logit: float
    """That `is_left` is correct."""
    is_from_color: bool
    is_measured: bool
    """Its distance comes from depth or from several cameras, and not from its size."""
    hints: MeshHints | None
    size_error: float = 0.0
    """Expected, as a share, in the size that it appears to have."""
    viewpoint: Float[np.ndarray, "3"] = field(default_factory=lambda: np.zeros(3))
    """Where the camera was."""
    is_filled: bool = False
    """It was not seen, but interpolated."""
    is_triangulated: bool = False
    """Several cameras measured it. `viewpoint` is that of the surest."""

    @cached_property
    def roi(self) -> HandROI:
        return HandROI.at(self.joints, self.is_left, self.length)

    @cached_property
    def distance(self) -> float:
        return float(length(self.roi.centre - self.viewpoint))

    @property
    def ray(self) -> Float[np.ndarray, "3"]:
        """The unit vector from the viewpoint to the hand's centre."""
        return (self.roi.centre - self.viewpoint) / self.distance

    @property
    def left_logit(self) -> float:
        return self.handedness_logit if self.is_left else -self.handedness_logit

    def with_side(self, left_logit: float) -> "HandEstimate":
        return replace(self, is_left=left_logit > 0, handedness_logit=abs(left_logit))

    def beside(self, other: "HandEstimate") -> "HandEstimate":
        """With its side weighed against that of the only other hand, most likely its partner."""
        theirs = other.left_logit
        lean = np.logaddexp(theirs, _PAIR_PRIOR) - np.logaddexp(0, theirs + _PAIR_PRIOR)
        return self.with_side(self.left_logit + float(lean))

    def to_world(self, camera: Camera) -> "HandEstimate":
        return self if camera.is_own_world else self._moved(camera.to_world, camera.mirrored)

    def to_camera(self, camera: Camera) -> "HandEstimate":
        return self if camera.is_own_world else self._moved(camera.from_world, camera.mirrored)

    def is_same_hand(self, other: "HandEstimate") -> bool:
        """Two hands may touch, so in colour their joints are compared as well as their places."""
        if not (self.is_from_color or other.is_from_color):
            return bool(length(self.roi.centre - other.roi.centre) < SAME_HAND_IN_DEPTH)
        if self.is_triangulated and other.is_triangulated:
            these, those, gap = self.joints, other.joints, lambda a, b: length(a - b)
        else:
            eye, gap = (other if self.is_triangulated else self).viewpoint, sideways_gap
            these, those = (
                (x.joints - eye) * (AVERAGE_HAND_LENGTH / x.length) for x in (self, other)
            )
        if self.is_left == other.is_left:
            return bool(gap(these, those).mean() < _SAME_HAND_IN_COLOR)
        return bool(gap(hand_centre(these), hand_centre(those)) < _SAME_HAND_MIRRORED)

    def shifted(self, shift: Float[np.ndarray, "3"]) -> "HandEstimate":
        return self._moved(lambda points: points + shift, mirrors=False)

    def _moved(self, move: Callable[[np.ndarray], np.ndarray], mirrors: bool) -> "HandEstimate":
        joints, viewpoint = move(self.joints), move(self.viewpoint)
        return replace(self, joints=joints, viewpoint=viewpoint, is_left=self.is_left != mirrors)
