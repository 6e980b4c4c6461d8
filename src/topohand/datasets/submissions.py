"""The files in which each benchmark's predictions are exchanged and submitted."""

import codecs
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
from topohand.datasets.files import reading
from topohand.datasets.frame_names import frame_order
from topohand.datasets.records import Poses
from topohand.datasets.tables import read_table
from topohand.errors import InputError, decoding, error_context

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

    def read(self, paths: Sequence[Path], like: Poses | None = None) -> Poses:
        """The files follow one another. Their rows are put in the order of the frames of `like`."""
        names, tables = list[str](), list[np.ndarray]()
        for path in paths:
            leads, table = read_table(path, 3 * len(self.order))
            names, tables = names + leads, [*tables, table]
        rows = np.concatenate(tables)
        with error_context(paths[0]):
            if len(names) != len(rows) and (names or self.may_skip_frames):
                raise InputError("some rows lack their name or index; give every row one")
            if self.may_skip_frames:
                names, rows = [], _placed(names, rows, len(like.joints) if like else None)
            elif names:
                _check_count(len(rows), like)
                order = frame_order(names, like.names if like else None)
                names, rows = [names[row] for row in order], rows[order]
            _check_count(len(rows), like)
        points = rows.reshape(-1, len(self.order), 3)[:, self.order]
        joints = self.camera.unproject(points / [1, 1, 1000]) if self.camera else points / 1000
        return Poses(joints, names=names)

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

    def read(self, paths: Sequence[Path], like: Poses | None = None) -> Poses:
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
        with error_context(paths[0]):
            _check_count(len(joints), like)
        vertices, corners = [*rest, None, None][:2]
        return Poses(joints[:, self.order], vertices, corners)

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


def _check_count(count: int, like: Poses | None) -> None:
    if not count or (like and count != len(like.joints)):
        wanted = f", but the labels have {len(like.joints)}" if like else ""
        raise InputError(f"has {count} frames{wanted}; give a row for every test frame")


def _placed(names: list[str], rows: np.ndarray, frames: int | None) -> np.ndarray:
    with decoding("an index before each row"):
        indices = np.array(names, float)
    if not np.isin(indices, np.arange(frames or _MOST_FRAMES)).all():
        raise InputError("has an index outside the split; check that it is for this setup")
    if len(np.unique(indices)) < len(indices):
        raise InputError("has several rows of one index; give each sample one")
    placed = np.full((frames or int(indices.max(initial=-1)) + 1, rows.shape[1]), np.nan)
    placed[indices.astype(int)] = rows
    return placed


def read_json_array(path: Path, shape: Sequence[int], count: int | None = None) -> np.ndarray:
    """A list of `count` arrays of this shape."""
    rows = _array(_members(_text(path), path), path, shape)
    if count not in (None, len(rows)):
        raise InputError(
            f"{path}: has {len(rows)} frames, but the split has {count}; check its version"
        )
    return rows


def read_test_labels(folder: Path, count: int) -> dict[str, np.ndarray]:
    """Those that are there of the two files that HO-3D and FreiHAND released later."""
    shapes = {"xyz": (21, 3), "verts": (_MANO_VERTICES, 3)}
    paths = {name: folder / f"evaluation_{name}.json" for name in shapes}
    return {x: read_json_array(paths[x], shapes[x], count) for x in shapes if paths[x].is_file()}


def _text(path: Path) -> bytes:
    with reading(path):
        is_zip = path.suffix.lower() == ".zip"
        text = (zipfile.Path(path, "pred.json") if is_zip else path).read_bytes()
        return text.removeprefix(codecs.BOM_UTF8)


def _members(text: Any, path: Path) -> list:
    """Of a JSON list, still as text. Decoded at once, a test set's meshes take gigabytes."""
    with reading(path):
        return msgspec.json.decode(text, type=list[msgspec.Raw] | None) or []


def _array(rows: list, path: Path, shape: Sequence[int]) -> np.ndarray:
    with reading(path):
        arrays = np.array([np.array(msgspec.json.decode(row), float) for row in rows])
        if arrays.ndim > 2 and arrays.size and arrays.shape[-1] != shape[-1]:
            raise InputError(f"its rows have the shape {arrays.shape[1:]}; give x, y, z last")
        return arrays.reshape(len(rows), *shape)
