"""Text files with a row of numbers on each line, which a name may lead."""

import gzip
import lzma
from array import array
from collections.abc import Callable
from pathlib import Path

import numpy as np

from topohand.datasets.records import reading
from topohand.errors import InputError

_OPENERS: dict[str, Callable] = {".xz": lzma.open, ".gz": gzip.open}


def read_words(path: Path) -> list[list[str]]:
    """The words of each line that has any. The file may be compressed as .xz or .gz."""
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        with reading(path), opener(path, "rt", encoding="utf-8-sig") as file:
            return [words for line in file if (words := line.replace(",", " ").split())]
    except lzma.LZMAError as error:
        raise InputError(f"{path}: damaged ({error}); copy it again") from error


def read_table(path: Path, columns: int) -> np.ndarray:
    """The last `columns` words of each line; one more may lead them."""
    rows = read_words(path)
    with reading(path):
        for number, words in enumerate(rows, 1):
            _check(words, columns, number)
        return np.array([words[-columns:] for words in rows], float).reshape(-1, columns)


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
            _check(numbers, self._columns, row + 1)
            return name, np.array(numbers[: self._columns], float)


def _check(words: list[str], columns: int, row: int) -> None:
    if len(words) - columns not in (0, 1):
        raise InputError(
            f"row {row} has {len(words)} values, not {columns}; check that it is for this benchmark"
        )
