"""Results as a flat CSV table, with a row for each hand in each frame."""

import csv
import re
from collections.abc import Iterable
from io import TextIOWrapper
from typing import BinaryIO

import numpy as np

from topohand.geometry import quaternion_from_rotation
from topohand.geometry.skeleton import HAND
from topohand.hand import Hand
from topohand.io.results.schema import DECIMALS, Row, RowDict
from topohand.retargeting import JOINT_ANGLE_NAMES, gripper, joint_angles

_ROW_FIELDS = ("frame", "source", "time", "camera")
_HAND_FIELDS = ("id", "side", "score", "side_score", "distance_from", "filled")
_OBJECT_FIELDS = ("id", "name", "score")
_POSE = ("x", "y", "z", "qx", "qy", "qz", "qw")
_COLUMNS = (
    *_ROW_FIELDS,
    *_HAND_FIELDS,
    *(f"{joint}_{part}" for joint in HAND.names for part in (*"xyzuv", "uncertainty")),
    *(f"wrist_{part}" for part in _POSE[3:]),
    *(f"gripper_{part}" for part in (*_POSE, "opening")),
    *JOINT_ANGLE_NAMES,
    *(f"object_{part}" for part in (*_OBJECT_FIELDS, *_POSE, "size_x", "size_y", "size_z")),
)
_NOT_TAKEN_AS_TEXT = re.compile(r"[\s=+\-@'].*|[\d\s.,:/%+\-eE]+", re.DOTALL)
"""By a spreadsheet: a formula, a number or a date."""


def write_csv(file: BinaryIO, rows: Iterable[RowDict]) -> None:
    # Without the byte order mark, Excel takes UTF-8 for the system's own encoding.
    text = TextIOWrapper(file, "utf-8-sig", newline="")
    table = csv.writer(text)
    table.writerow(_COLUMNS)
    for row in map(Row.from_dict, rows):
        for hand in row.hands:
            cells = [*_cells(row, _ROW_FIELDS), *_cells(hand, _HAND_FIELDS), *_measures(hand)]
            table.writerow(cells + [None] * (len(_COLUMNS) - len(cells)))
    text.detach()


def _measures(hand: Hand) -> list:
    jaws = gripper(hand)
    cells = _rounded(
        np.c_[hand.joints, hand.pixels, hand.uncertainty].ravel(),
        _pose(hand.wrist_pose)[3:],
        _pose(jaws.pose),
        [jaws.opening, *joint_angles(hand).values()],
    )
    if held := hand.held_object:
        cells += _cells(held, _OBJECT_FIELDS) + _rounded(_pose(held.pose), held.size)
    return cells


def _pose(pose: np.ndarray) -> np.ndarray:
    return np.r_[pose[:3, 3], quaternion_from_rotation(pose[:3, :3])]


def _rounded(*parts: np.ndarray | list[float]) -> list:
    return np.concatenate(parts).round(DECIMALS).tolist()


def _cells(record: object, names: tuple[str, ...]) -> list:
    values = (getattr(record, name) for name in names)
    return [
        f"'{x}" if isinstance(x, str) and _NOT_TAKEN_AS_TEXT.fullmatch(x) else x for x in values
    ]
