"""Writing files so that a half-written one is never mistaken for a whole one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".partial"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields `<path>.partial`, which takes the place of `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    yield partial
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(path)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file
