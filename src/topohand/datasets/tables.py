"""Text files with a row of numbers on each line, which a name may lead."""

import gzip
import lzma
import re
from array import array
from collections.abc import Callable, Iterator
from itertools import dropwhile
from pathlib import Path

import numpy as np

from topohand.datasets.files import reading
from topohand.errors import InputError

_OPENERS: dict[str, Callable] = {".xz": lzma.open, ".gz": gzip.open}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|invalid", re.IGNORECASE)
_EMPTY_CELL = re.compile(r"[,;] *[,;]|\t *\t")


def read_words(path: Path) -> list[list[str]]:
    """The words of each line that has any."""
    with reading(path):
        return [line.split() for line in _lines(path)]


def read_table(path: Path, columns: int) -> tuple[list[str], np.ndarray]:
    """The rows' names, or none, and their numbers. A heading and comments are passed over."""
    names, numbers, widths = [], array("d"), set()
    with reading(path):
        lines = dropwhile(lambda line: _is_heading(_cells(line, columns)), _lines(path))
        for row, line in enumerate(lines, 1):
            if _EMPTY_CELL.search(line):
                raise InputError(f"row {row} has an empty cell; give every value")
            cells = _cells(line, columns)
            widths.add(len(cells))
            _check(cells, columns, row, widths)
            names += cells[:-columns]
            # V2V-PoseNet's word for a frame that has no centre.
            numbers.extend(
                [np.nan] * columns if "invalid" in cells else map(float, cells[-columns:])
            )
    return names, np.array(numbers).reshape(-1, columns)


def _lines(path: Path) -> Iterator[str]:
    """The file may be compressed as .xz or .gz."""
    with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
        for line in file:
            text = line.replace('"', "").replace("'", "").strip().strip(",;\t ")
            if text and not text.startswith("#"):
                yield text


def _cells(line: str, columns: int) -> list[str]:
    """A comma is a decimal point only where the other separators already give a whole row."""
    line = line.replace(";", " ")
    cells = line.split()
    if len(cells) - columns in (0, 1) and "." not in "".join(cells[-columns:]):
        return [cell.strip(",").replace(",", ".") for cell in cells]
    return line.replace(",", " ").split()


def _is_heading(cells: list[str]) -> bool:
    """Mostly words, or the column numbers that pandas writes."""
    is_count = cells == [str(column) for column in range(len(cells))]
    return is_count or 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) <= len(cells)


class NamedRows:
    """A table too long to hold: a row is read when it is asked for."""

    def __init__(self, path: Path, columns: int) -> None:
        self.path, self._columns, self._starts = path, columns, array("Q")
        with reading(path), path.open("rb") as file:
            start = 0
            for line in file:
                if line.strip():
                    self._starts.append(start)
                start += len(line)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, row: int) -> tuple[str, np.ndarray]:
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self._starts[row])
            name, *numbers = file.readline().decode("utf-8-sig").split()
            _check(numbers, self._columns, row + 1, {len(numbers)})
            return name, np.array(numbers[: self._columns], float)


def _check(cells: list[str], columns: int, row: int, widths: set[int]) -> None:
    """`widths` are those of the rows so far: either all have a name, or none has."""
    if widths not in ({columns}, {columns + 1}):
        wanted = min(widths - {len(cells)}, default=columns)
        raise InputError(
            f"row {row} has {len(cells)} values, not {wanted}; check that it is for this benchmark"
        )
