"""Poses over time, and the TUM files that list a camera's."""

import math
import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topohand.arrays import Float
from topohand.errors import InputError, decoding, error_context
from topohand.geometry import rotation_from_quaternion

_TOLERANCE = 0.01
"""Seconds by which a frame may miss an end, and take its pose: stamps are rounded, and jitter."""
_COLUMNS = "time tx ty tz qx qy qz qw"


@dataclass(frozen=True)
class Trajectory:
    times: Sequence[float]
    """In order."""
    poses: Any
    """For each time, a position and a unit quaternion: tx, ty, tz, qx, qy, qz, qw."""

    def covers(self, time: float, tolerance: float = _TOLERANCE) -> bool:
        return self.times[0] - tolerance <= time <= self.times[-1] + tolerance

    def check_covers(self, time: float, name: object) -> None:
        if not self.covers(time):
            verb, end = ("begins", 0) if time < self.times[0] else ("ends", -1)
            raise InputError(
                f"the frame at {time:.3f} s is outside {name}, which {verb} at "
                f"{self.times[end]:.3f} s; give poses that span the frames, on their clock"
            )

    def at(self, time: float) -> Float[np.ndarray, "4 4"]:
        """Along the straight line and the shortest turn between two poses; or the nearer end."""
        after = bisect_left(self.times, time)
        if after in (0, len(self.times)):
            return pose_matrix(self.poses[after and -1])
        share = (time - self.times[after - 1]) / (self.times[after] - self.times[after - 1])
        start, end = np.asarray(self.poses[after - 1]), np.asarray(self.poses[after])
        cosine = float(start[3:] @ end[3:])
        angle = max(math.acos(min(abs(cosine), 1)), 1e-6)
        weights = math.sin((1 - share) * angle), math.copysign(math.sin(share * angle), cosine)
        turn = (weights[0] * start[3:] + weights[1] * end[3:]) / math.sin(angle)
        return pose_matrix([*(start[:3] + share * (end[:3] - start[:3])), *turn])


def pose_matrix(pose: Sequence[float]) -> Float[np.ndarray, "4 4"]:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation_from_quaternion(np.array(pose[3:], float)), pose[:3]
    return matrix


def read_trajectory(path: Path) -> Trajectory:
    """A line for each pose of the camera in the world: seconds, metres and a quaternion."""
    values = array("d")
    with (
        error_context(path),
        decoding(f"a TUM trajectory, with lines of {_COLUMNS}"),
        path.open(encoding="utf-8-sig", errors="replace") as file,
    ):
        for number, line in enumerate(file, 1):
            cells = re.findall(r'[^\s,;"]+', line.partition("#")[0])
            if cells and (values or not _is_heading(cells)):
                values.extend(_row(cells, number))
        if not values:
            raise InputError(f"holds no poses; give lines of {_COLUMNS}")
    rows = np.reshape(values, (-1, 8))
    rows = rows[rows[:, 0].argsort(kind="stable")]
    rows[:, 4:] /= np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
    return Trajectory(array("d", rows[:, 0]), rows[:, 1:])


def _is_heading(cells: list[str]) -> bool:
    """Only one that names the columns in TUM's order, since other tools put w first."""
    return [cell[-1].lower() for cell in cells[1:]] == [*"xyzxyzw"]


def _row(cells: list[str], number: int) -> list[float]:
    try:
        row = [float(cell) for cell in cells]
    except ValueError:
        row = []
    if len(row) != 8 or not all(abs(x) < 1e30 for x in row):
        raise InputError(
            f"line {number} is not eight numbers; give {_COLUMNS}, with decimal points"
        )
    if abs(math.hypot(*row[4:]) - 1) > 0.02:
        raise InputError(f"line {number} does not end in a unit quaternion; give {_COLUMNS}")
    return row
