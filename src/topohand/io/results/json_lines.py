"""Results as JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import orjson

from topohand.errors import InputError
from topohand.io.atomic import PARTIAL
from topohand.io.results.schema import Row, RowDict


def as_json(values: RowDict) -> bytes:
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def write_line(file: BinaryIO, row: Row, objects: bool) -> None:
    file.write(as_json(row.to_dict(objects)))
    file.flush()


def read_lines(path: Path) -> Iterator[RowDict]:
    """Only an unfinished file may end in half a row."""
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
