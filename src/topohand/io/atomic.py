"""Writing files so that a half-written one is never mistaken for a whole one."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from topohand.errors import InputError

PARTIAL = ".partial"
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def one_writer(path: Path) -> Iterator[None]:
    """Refuse a second writer of `path`, in another process or thread, while the block lasts."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock_file = path.parent.resolve() / f".{path.name}.lock"
    lock = FileLock(lock_file, blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"{path}: another run is writing it; wait for that one, or write somewhere else"
        ) from error
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise InputError(
                f"{path}: {os.strerror(error.errno)}; make room, or write somewhere else"
            ) from error
        raise
    finally:
        # While still held, so that whoever has just opened it tries again. Windows does it later.
        with suppress(OSError):
            if lock.lock_counter == 1:
                lock_file.unlink()
        lock.release()


def replace_whole(path: Path, finished: Path) -> None:
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(path)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields `<path>.partial`, which takes the place of `path` only if the block completes."""
    with one_writer(path):
        yield (partial := path.with_name(path.name + PARTIAL))
        replace_whole(path, partial)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file
