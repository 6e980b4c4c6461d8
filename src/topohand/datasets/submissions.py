"""The files in which each benchmark's predictions are exchanged and submitted."""

import json
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from topohand.camera import Camera
from topohand.datasets.records import Poses, reading
from topohand.datasets.tables import read_table
from topohand.errors import InputError

_MANO_VERTICES, _MOST_FRAMES = 778, 10**6


@dataclass(frozen=True)
class TextRows:
    """A line for each frame, in millimetres: x, y, z; or with a camera u, v and depth."""

    order: Sequence[int]
    """For each of our joints, the file's."""
    camera: Camera | None = None
    name: str | None = None
    """What leads each line, given the frame's `index` from 0 and `number` from 1."""
    separator: str = " "
    may_skip_frames: bool = False
    """Lines are then placed by their index."""
    suffix = ".txt"

    def read(self, paths: Sequence[Path], frames: int | None = None) -> Poses:
        """The files follow one another. `frames` is the number expected, if known."""
        columns = 3 * len(self.order) + self.may_skip_frames
        rows = np.concatenate([read_table(path, columns) for path in paths])
        if self.may_skip_frames:
            rows = _placed(rows, frames, paths[0])
        points = rows.reshape(-1, len(self.order), 3)[:, self.order]
        return Poses(self.camera.unproject(points / [1, 1, 1000]) if self.camera else points / 1000)

    def write(self, file: BinaryIO, poses: Poses) -> None:
        points = 1000 * poses.joints[:, np.argsort(self.order)]
        if self.camera:
            points[..., :2] = self.camera.project(points)
        for index, row in enumerate(points.reshape(len(points), -1)):
            lead = [self.name.format(index=index, number=index + 1)] if self.name else []
            file.write(self.separator.join([*lead, *(f"{x:.5f}" for x in row)]).encode() + b"\n")


@dataclass(frozen=True)
class JsonLists:
    """`pred.json` in a zip: the joints of every frame, then their vertices, in metres."""

    order: Sequence[int] = tuple(range(21))
    axes: np.ndarray = field(default_factory=lambda: np.ones(3))
    with_corners: bool = True
    """A third list, which no benchmark's server takes."""
    suffix = ".zip"

    def read(self, paths: Sequence[Path], frames: int | None = None) -> Poses:
        """One file of all the lists, or a file for each."""
        lists: list[tuple[Path, Any]] = []
        for path in paths:
            text = _text(path)
            holds_several = re.match(rb"(\s*\[){4}", text)
            lists += [(path, x) for x in (_members(text, path) if holds_several else [text])]
        shapes = zip(lists, [(21, 3), (-1, 3), (8, 3)], strict=False)
        joints, *rest = (
            _array(rows, path, shape) * self.axes if (rows := _members(x, path)) else None
            for (path, x), shape in shapes
        )
        if joints is None:
            raise InputError(f"{paths[0]}: holds no joints; give a row for every frame")
        if any(x is not None and len(x) != len(joints) for x in rest):
            raise InputError(
                f"{paths[-1]}: its lists differ in length; give each a row for every frame"
            )
        return Poses(joints[:, self.order], *rest)

    def write(self, file: BinaryIO, poses: Poses) -> None:
        # A server wants vertices even from a method that has none.
        blank = np.zeros((len(poses.joints), _MANO_VERTICES, 3))
        lists = [
            poses.joints[:, np.argsort(self.order)],
            blank if poses.vertices is None else poses.vertices,
        ]
        lists += [poses.corners] if self.with_corners and poses.corners is not None else []
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open("pred.json", "w", force_zip64=True) as member,
        ):
            for number, rows in enumerate(lists):
                member.write(b"],[" if number else b"[[")
                for index, row in enumerate(rows):
                    plain = np.nan_to_num(row * self.axes).round(8).tolist()
                    member.write(b"," * bool(index) + json.dumps(plain).encode())
            member.write(b"]]")


def _placed(rows: np.ndarray, frames: int | None, path: Path) -> np.ndarray:
    indices = rows[:, 0]
    if not ((indices >= 0) & (indices < (frames or _MOST_FRAMES))).all():
        raise InputError(f"{path}: has an index outside the split; check that it is for this setup")
    placed = np.full((frames or int(indices.max(initial=-1)) + 1, rows.shape[1] - 1), np.nan)
    placed[indices.astype(int)] = rows[:, 1:]
    return placed


def read_json_array(path: Path, *shape: int) -> np.ndarray:
    """A list of arrays of this shape."""
    return _array(_members(_text(path), path), path, shape)


def _text(path: Path) -> bytes:
    with reading(path):
        is_zip = path.suffix.lower() == ".zip"
        return (zipfile.Path(path, "pred.json") if is_zip else path).read_bytes()


def _members(text: Any, path: Path) -> list:
    """Of a JSON list, still as text. Decoded at once, a test set's meshes take gigabytes."""
    with reading(path):
        return msgspec.json.decode(text, type=list[msgspec.Raw] | None) or []


def _array(rows: list, path: Path, shape: Sequence[int]) -> np.ndarray:
    with reading(path):
        arrays = [np.array(msgspec.json.decode(row), float) for row in rows]
        return np.array(arrays).reshape(len(rows), *shape)
