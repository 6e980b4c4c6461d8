"""Results as NumPy arrays: some with an entry for each frame, the rest for each hand.

Both ways go entry by entry, so a file may be larger than the memory.
"""

import math
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO

import numpy as np

from topohand.errors import InputError, check_version
from topohand.io.results.schema import FORMAT_VERSION, HAND, ROW, Field, Record, RowDict

_BLANKS = {"f": math.nan, "i": -1, "u": 0, "U": "", "?": False}
"""What stands for None, by the first letter of the type."""
_MOST_COEFFICIENTS = 14
"""Of OpenCV's distortion. Zeros make up the rest."""
_OWNED_HAND = Record(HAND.kind, {"hand_frame": Field("i8"), **HAND.fields})


class _Column:
    """An array that grows on disk. Text stays in memory, since its width is not yet known."""

    def __init__(self, spool: IO[bytes], dtype: str, shape: tuple[int, ...]) -> None:
        self._spool, self._dtype, self._shape, self._count = spool, dtype, shape, 0
        self._texts: list[str] = []

    def put(self, index: int, value: Any) -> None:
        self._blank_until(index)
        self._add(np.reshape(value, self._shape))

    def save(self, file: IO[bytes], count: int) -> None:
        self._blank_until(count)
        if self._dtype == "U":
            np.save(file, np.array(self._texts, str))
            return
        header = {"descr": np.dtype(self._dtype).str, "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *self._shape)})
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)

    def _blank_until(self, index: int) -> None:
        while self._count < index:
            self._add(np.full(self._shape, _BLANKS[self._dtype[0]]))

    def _add(self, values: np.ndarray) -> None:
        self._count += 1
        if self._dtype == "U":
            self._texts.append(values.item())
        else:
            self._spool.write(values.astype(self._dtype).tobytes())


class _Table:
    """A column for each field of a record, and of each record in it that an entry names."""

    def __init__(self, record: Record, spool: Callable[[], IO[bytes]]) -> None:
        self._record, self._spool = record, spool
        self.columns, self.count = dict[str, _Column](), 0
        self._put("", record, {})

    def add(self, entry: RowDict) -> None:
        self._put("", self._record, entry)
        self.count += 1

    def _put(self, prefix: str, record: Record, entry: RowDict) -> None:
        for name, field in record.fields.items():
            value = entry.get(name)
            if isinstance(field, Record) and name in entry:
                self._put(f"{prefix}{name}.", field, value or {})
            elif isinstance(field, Field):
                if name == "distortion" and value is not None:
                    value = value + [0] * (_MOST_COEFFICIENTS - len(value))
                has_shape = value is not None or -1 not in field.shape
                if has_shape and prefix + name not in self.columns:
                    shape = field.shape if value is None else np.shape(value)
                    self.columns[prefix + name] = _Column(self._spool(), field.dtype, shape)
                if value is not None:
                    self.columns[prefix + name].put(self.count, value)


def write_npz(file: BinaryIO, rows: Iterable[RowDict]) -> None:
    with ExitStack() as spools:

        def spool() -> IO[bytes]:
            return spools.enter_context(TemporaryFile(dir=Path(file.name).parent))

        frames, hands, last = _Table(ROW, spool), _Table(_OWNED_HAND, spool), -math.inf
        for row in rows:
            if row["frame"] <= last:
                raise InputError(f"frame {row['frame']} follows {last}; an NPZ needs rising frames")
            frames.add(row)
            last = row["frame"]
            for hand in row["hands"]:
                hands.add(hand | {"hand_frame": last})

        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("format_version.npy", "w") as member:
                np.save(member, FORMAT_VERSION)
            for table in (frames, hands):
                for name, column in table.columns.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        column.save(member, table.count)


def read_npz(path: Path) -> Iterator[RowDict]:
    with np.load(path) as archive:
        check_version(int(archive["format_version"]), FORMAT_VERSION)
        owners, frames = archive["hand_frame"], archive["frame"]
        counts = np.searchsorted(owners, frames, "right") - np.searchsorted(owners, frames)
        columns = {name: _entries(archive.zip, name) for name in archive}
        for count in counts:
            yield _next(ROW, columns) | {"hands": [_next(HAND, columns) for _ in range(count)]}


def _entries(archive: zipfile.ZipFile, name: str) -> Iterator[np.ndarray]:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, is_transposed, dtype = np.lib.format.read_array_header_1_0(member)
        if is_transposed:
            raise InputError(f"{name} is in Fortran's order; save it again in C's")
        size = math.prod(shape[1:]) * dtype.itemsize
        while True:
            yield np.frombuffer(member.read(size), dtype).reshape(shape[1:])


def _next(record: Record, columns: dict[str, Iterator[np.ndarray]], prefix: str = "") -> RowDict:
    entry: RowDict = {}
    for name, field in record.fields.items():
        if isinstance(field, Record):
            inner = _next(field, columns, f"{prefix}{name}.")
            # Every record's first field is one that it cannot be without.
            entry[name] = None if next(iter(inner.values()), None) is None else inner
        elif isinstance(field, Field) and (column := columns.get(prefix + name)):
            values = next(column)
            is_blank = (
                np.isnan(values).all() if field.dtype[0] == "f" else values.item(0) in ("", -1)
            )
            entry[name] = None if is_blank else values
    return entry
