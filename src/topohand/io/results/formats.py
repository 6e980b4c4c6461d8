"""The table of results files, and the functions that write and read any of them."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import BinaryIO

from topohand.errors import InputError, decoding, error_context
from topohand.hand_model import HandModel
from topohand.io.atomic import PARTIAL, atomic_write, one_writer, replace_whole
from topohand.io.mano import read_mano
from topohand.io.results.json_lines import read_lines, write_line
from topohand.io.results.schema import Row

Write = Callable[[Row], None]
_MARKED_BYTES = 1 << 16


@dataclass(frozen=True)
class Format:
    """Its functions are named, not imported: a library may take longer to load than a photo."""

    mark: bytes
    """A pattern that the start or the end of such a file has, and other data does not."""
    writer: str | None
    """Takes a file and all the rows as dicts. JSON Lines, which is written first, needs none."""
    reader: str | None = None
    needs_mesh: bool = False
    """The writer then also takes the hand model."""
    needs_hand: bool = False
    holds_stills: bool = True
    """Several unrelated frames."""
    holds_clip: bool = True


_JSON_LINES = Format(rb'^{"frame": ?\d+, ?"source":.*"hands":', None, "json_lines:read_lines")
_meshes = partial(Format, rb"topohand|t_hand_\d", needs_mesh=True, needs_hand=True)
FORMATS = {
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".json": _JSON_LINES,
    ".npz": Format(rb"hand_frame\.npy", "npz:write_npz", "npz:read_npz"),
    ".parquet": Format(b"wrist_pose", "parquet:write_parquet", "parquet:read_parquet"),
    ".csv": Format(b"frame,source,time,camera,id,side,", "table:write_csv"),
    ".bvh": Format(b"ROOT topohand", "bvh:write_bvh", needs_hand=True, holds_stills=False),
    ".glb": _meshes("meshes:write_glb", holds_stills=False),
    ".obj": _meshes("meshes:write_obj", holds_stills=False, holds_clip=False),
}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise InputError(f"{path}: results need a file that ends in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def check_replaceable(path: Path) -> None:
    """Refuse a file that holds anything but results of its format."""
    if not path.is_file() or not (size := path.stat().st_size):
        return
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
        file.seek(max(size - _MARKED_BYTES, 0))
        if not re.search(format_of(path).mark, start + file.read()):
            raise InputError(f"{path}: holds other data than results; write them somewhere else")


def read_results(path: str | PathLike[str]) -> Iterator[Row]:
    """The rows of JSON Lines, NPZ or Parquet; or the finished ones of a `.partial` file."""
    path = Path(path)
    with error_context(path):
        if not (reader := FORMATS.get(path.suffix.lower(), _JSON_LINES).reader):
            raise InputError("holds too little to be read back; give a .jsonl, .npz or .parquet")
        with decoding("the results of `topohand predict`"):
            yield from map(Row.from_dict, _function(reader)(path))


def write_results(
    rows: Iterable[Row],
    path: str | PathLike[str],
    *,
    objects: bool = False,
    hand_model: str | PathLike[str] | None = None,
) -> None:
    """Write rows as they come, in the format that the suffix names.

    Args:
        objects: Objects were looked for, so a hand without one has a `held_object` of null.
        hand_model: The MANO file that the rows' meshes are of.
    """
    model = None if hand_model is None else read_mano(Path(hand_model))
    with writing_rows(Path(path), objects, model) as write:
        for row in rows:
            write(row)


class _Unfit(InputError):
    """The rows make no file of the format that was asked for, so they are not worth keeping."""


@contextmanager
def writing_rows(
    path: Path, objects: bool, model: HandModel | None, source: object = "the input"
) -> Iterator[Write]:
    """Whatever the format, rows first go to disk one by one, as JSON Lines."""
    format = format_of(path)
    # A missing library is found now, and not after an hour's work.
    convert = _function(format.writer) if format.writer else None
    if convert and format.needs_mesh:
        convert = partial(convert, model=model or HandModel.open_hand())
    journal = path.with_name(path.name + (".jsonl" if convert else "") + PARTIAL)
    with one_writer(path):
        try:
            with _journal(journal, objects) as write, _fitting(path, source, write) as checked:
                yield checked
        except _Unfit:
            journal.unlink(missing_ok=True)
            raise
        if convert:
            with atomic_write(path) as file, error_context(path):
                convert(file, read_lines(journal))
            journal.unlink()
        else:
            replace_whole(path, journal)


@contextmanager
def _journal(path: Path, objects: bool) -> Iterator[Write]:
    with ExitStack() as opened:

        @cache
        def file() -> BinaryIO:
            """A run that fails before its first row leaves nothing, and replaces nothing."""
            # The rows may be coming from an earlier run's journal, of the same name.
            path.unlink(missing_ok=True)
            return opened.enter_context(path.open("wb"))

        yield lambda row: write_line(file(), row, objects)
        file()


@contextmanager
def _fitting(path: Path, source: object, write: Write) -> Iterator[Write]:
    """`write`, for rows that the format of `path` can hold."""
    format, is_first, has_hands = format_of(path), True, False

    def checked(row: Row) -> None:
        nonlocal is_first, has_hands
        if not is_first and not format.holds_clip:
            raise _Unfit(f"{path}: holds one frame; for a clip, use .glb")
        if not is_first and not format.holds_stills and row.time is None:
            raise _Unfit(f"{path}: holds one frame or a clip, but not stills; add --fps")
        is_first, has_hands = False, has_hands or bool(row.hands)
        write(row)

    yield checked
    if format.needs_hand and not has_hands:
        raise _Unfit(f"{path}: not written, since {source} shows no hand")


def _function(name: str) -> Callable:
    return resolve_name(f"{__package__}.{name}")
