"""Sees that an input's depth is read in the right unit, and that the user knows if it is not used.

Frames are checked until a hand confirms the unit. After that, those of a clip cost nothing.
"""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from topohand.errors import InputError
from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
from topohand.runtime.depth_units import MILLIMETRES, UNIT_NAMES, Scales, scales_that_fit
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.networks import ModelSet

_NEAREST_SCENE, _FARTHEST_SCENE = 0.02, 100.0
"""Metres. A scene whose median reading lies outside these is hardly in the right unit."""
_SAME_SCENE = math.log(3)
"""A still is checked afresh if the log of its median reading has changed by more than this."""
_PATIENCE, _LONGEST_PAUSE = 8, 30
"""After every so many checks that find no hand, one more frame is skipped, up to this many."""
_OPTION = "--depth-scale (in Python, depth_scale)"


@dataclass
class _Progress:
    given_scale: float
    scale: float
    """The one to use."""
    has_passed: bool = False
    median: float = math.nan
    """Of the last frame that was checked, in the sensor's unit."""
    checks: int = 0
    frames_to_skip: int = 0


class DepthCheck:
    """For the frames of one input, in order."""

    def __init__(self, weights: ModelSet, hand_length: float) -> None:
        self._weights, self._hand_length = weights, hand_length
        self.source: object = None
        """Names the input in the log."""
        self._progress: dict[bool, _Progress] = {}
        """For stills and for the clip, which a tracker keeps apart."""
        self._logged = set[str]()

    def checked(self, frame: Frame, is_still: bool) -> Frame:
        """`frame`, with its depth in the only unit that can be right; or else an `InputError`."""
        if not (given := frame.sensor_depth):
            return frame
        progress = self._progress.get(is_still)
        if (
            not progress
            or given.scale != progress.given_scale
            or (is_still and abs(math.log(_median(given) / progress.median)) > _SAME_SCENE)
        ):
            progress = self._progress[is_still] = _Progress(given.scale, given.scale)
        if not progress.has_passed:
            if progress.frames_to_skip:
                progress.frames_to_skip -= 1
            else:
                self._check(frame, given, progress)
        return frame.with_depth_scale(progress.scale)

    def report_unused(self, frame: Frame, estimates: Iterable[HandEstimate]) -> None:
        if frame.depth and not all(x.is_measured or x.is_filled for x in estimates):
            self._log_once(
                "the depth does not show a hand that is seen in colour. Such a hand is placed by "
                'its size, and has "size" as its distance_from. If all are, check that the depth '
                f"is aligned to the colour, and its {_OPTION}"
            )

    def _check(self, frame: Frame, given: DepthImage, progress: _Progress) -> None:
        median = _median(given)
        # Doubtful hands settle nothing, and must not be lost while a clear one is awaited.
        is_far_too_far = given.is_scale_assumed and median * given.scale > _FARTHEST_SCENE
        scale = MILLIMETRES if is_far_too_far else given.scale
        fitting = scales_that_fit(frame.with_depth_scale(scale), self._weights, self._hand_length)
        if fitting and fitting != (scale,):
            if not given.is_scale_assumed or len(fitting) > 1 or fitting[0] not in UNIT_NAMES:
                raise InputError(_refusal(given.scale, fitting))
            (scale,) = fitting

        progress.scale, progress.median, progress.has_passed = scale, median, bool(fitting)
        progress.checks += 1
        progress.frames_to_skip = min(progress.checks // _PATIENCE, _LONGEST_PAUSE)
        if scale != given.scale:
            self._log_once(
                f"the depth cannot be in {_described(given.scale)}, so it is read in "
                f"{_described(scale)}; to state its unit, set {_OPTION}"
            )
        elif not fitting and (median * scale < _NEAREST_SCENE or median * scale > _FARTHEST_SCENE):
            self._log_once(
                f"in {_described(scale)}, most of the depth is out of the range in which hands "
                f"are found; if that unit is wrong, set {_OPTION}"
            )

    def _log_once(self, message: str) -> None:
        if message not in self._logged:
            self._logged.add(message)
            prefix = "" if self.source is None else f"{self.source}: "
            logging.getLogger("topohand").warning("%s%s", prefix, message)


def _median(image: DepthImage) -> float:
    """Or NaN. The largest value is left out, since it may stand for the sky or for no reading."""
    readings = image.some_readings()
    readings = readings[readings < readings.max(initial=0)]
    return float(np.median(readings)) if len(readings) else math.nan


def _described(scale: float) -> str:
    return (
        UNIT_NAMES[scale]
        if scale in UNIT_NAMES and scale >= MILLIMETRES
        else f"units of {scale:g} m"
    )


def _refusal(given: float, fitting: Scales) -> str:
    likely = (
        f"{x:g} for {UNIT_NAMES[x]}" if x in UNIT_NAMES else f"about {x:.2g}" for x in fitting
    )
    return (
        f"in {_described(given)}, the depth shows a hand of no human size; state its metres per "
        f"unit, which is likely --depth-scale {', or '.join(likely)} (in Python, depth_scale)"
    )
