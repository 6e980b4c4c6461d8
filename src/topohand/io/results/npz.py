"""Results as NumPy arrays: some with an entry for each frame, the rest for each hand."""

import math
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from topohand.io.atomic import atomic_write
from topohand.io.results.schema import FORMAT_VERSION, RowDict, check_version

_FRAME_ARRAYS = {"frame": "i8", "source": "U1", "time": "f8", "camera": "U1"}
_HAND_ARRAYS = {
    "hand_frame": ("i8", ()),
    "id": ("i8", ()),
    "side": ("U1", ()),
    "score": ("f4", ()),
    "joints": ("f4", (21, 3)),
    "pixels": ("f4", (21, 2)),
    "uncertainty": ("f4", (21,)),
    "wrist_pose": ("f4", (4, 4)),
}
_NOTHING_HELD = {
    "corners": np.full((8, 3), np.nan),
    "pixels": np.full((8, 2), np.nan),
    "pose": np.full((4, 4), np.nan),
    "size": np.full(3, np.nan),
    "score": math.nan,
    "name": "",
}


class _Column:
    """An array that grows on disk. Text stays in memory, since its width is not yet known."""

    def __init__(self, spool: IO[bytes], dtype: str, shape: tuple[int, ...]) -> None:
        self._spool, self._dtype, self._shape, self._count = spool, np.dtype(dtype), shape, 0
        self._texts: list[str] = []

    def add(self, value: Any) -> None:
        self._count += 1
        if self._dtype.kind == "U":
            self._texts.append(value)
        else:
            self._spool.write(np.asarray(value, self._dtype).tobytes())

    def save(self, file: IO[bytes]) -> None:
        if self._dtype.kind == "U":
            np.save(file, np.array(self._texts, str))
            return
        header = {"descr": self._dtype.str, "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, header | {"shape": (self._count, *self._shape)})
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)


def write_npz(path: Path, rows: Iterable[RowDict]) -> None:
    with ExitStack() as spools:

        def column(dtype: str, shape: tuple[int, ...] = ()) -> _Column:
            return _Column(spools.enter_context(TemporaryFile(dir=path.parent)), dtype, shape)

        columns = {name: column(dtype) for name, dtype in _FRAME_ARRAYS.items()}
        columns |= {name: column(*layout) for name, layout in _HAND_ARRAYS.items()}
        for row in rows:
            for name in _FRAME_ARRAYS:
                columns[name].add(row[name])
            for hand in row["hands"]:
                for name, value in _flat(hand | {"hand_frame": row["frame"]}):
                    if name not in columns:
                        dtype = {"mesh.faces": "u2", "held_object.name": "U1"}.get(name, "f4")
                        columns[name] = column(dtype, np.shape(value))
                    columns[name].add(value)

        with (
            atomic_write(path) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            with archive.open("format_version.npy", "w") as member:
                np.save(member, FORMAT_VERSION)
            for name, values in columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    values.save(member)


def _flat(hand: RowDict) -> Iterator[tuple[str, Any]]:
    for name, value in hand.items():
        if name == "held_object":
            value = _NOTHING_HELD | (value or {})
        if isinstance(value, dict):
            yield from ((f"{name}.{part}", member) for part, member in value.items())
        else:
            yield name, value


def read_npz(path: Path) -> Iterator[RowDict]:
    with np.load(path) as archive:
        check_version(int(archive["format_version"]))
        arrays = {name: archive[name] for name in archive if name != "format_version"}
    frames, owners = {name: arrays.pop(name) for name in _FRAME_ARRAYS}, arrays.pop("hand_frame")
    starts, ends = (np.searchsorted(owners, frames["frame"], side) for side in ("left", "right"))
    for index, hands in enumerate(map(range, starts, ends)):
        row = {name: values[index].item() for name, values in frames.items()}
        row["time"] = None if math.isnan(row["time"]) else row["time"]
        yield row | {"hands": [_nested(arrays, hand) for hand in hands]}


def _nested(arrays: dict[str, np.ndarray], index: int) -> RowDict:
    hand: RowDict = {}
    for name, values in arrays.items():
        record, _, field = name.rpartition(".")
        value = values[index] if values.ndim > 1 else values[index].item()
        (hand.setdefault(record, {}) if record else hand)[field] = value
    if held := hand.get("held_object"):
        is_held = not math.isnan(held["score"])
        hand["held_object"] = held | {"name": held["name"] or None} if is_held else None
    return hand
