"""Results files. Whatever the format, rows first go to disk one by one, as JSON Lines."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import orjson

from topohand.errors import InputError, decoding, error_context
from topohand.io.atomic import PARTIAL, atomic_write
from topohand.io.results.schema import Row, RowDict

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

Write = Callable[[Row], None]
Convert = Callable[[Path, Iterable[RowDict]], None]
"""Writes a whole file from its rows."""


def read_results(path: str | PathLike[str]) -> Iterator[Row]:
    """The rows of JSON Lines, NPZ or Parquet; or the finished ones of a `.partial` file."""
    path = Path(path)
    with error_context(path):
        if path.suffix.lower() == ".npz":
            from topohand.io.results.npz import read_npz as read
        elif path.suffix.lower() == ".parquet":
            from topohand.io.results.parquet import read_parquet as read
        else:
            read = _read_lines
        with decoding("the results of `topohand predict`"):
            yield from map(Row.from_plain, read(path))


@contextmanager
def writing_rows(path: Path | None, with_objects: bool, convert: Convert | None) -> Iterator[Write]:
    """To standard output if there is no `path`, and as JSON Lines if there is no `convert`."""
    journal = path.with_name(f"{path.name}.jsonl{PARTIAL}") if path and convert else None
    with ExitStack() as opened:

        @cache
        def file() -> BinaryIO:
            """A run that fails before its first row leaves nothing, and replaces nothing."""
            if journal:
                journal.parent.mkdir(parents=True, exist_ok=True)
                return opened.enter_context(journal.open("wb"))
            return opened.enter_context(atomic_write(path)) if path else sys.stdout.buffer

        def write(row: Row) -> None:
            options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
            file().write(orjson.dumps(row.plain(with_objects), option=options))
            file().flush()

        yield write
    if path and convert and journal:
        try:
            convert(path, _read_lines(journal))
        except InputError:
            # The rows make no such file, as when none has a hand to give a mesh.
            journal.unlink()
            raise
        journal.unlink()


def _read_lines(path: Path) -> Iterator[RowDict]:
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    with path.open(encoding=encoding, errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield orjson.loads(line)
            except orjson.JSONDecodeError as error:
                if line.endswith("\n") or path.suffix != PARTIAL:
                    raise InputError(f"line {number} is truncated, or is not JSON") from error
