"""The one exception that means "the input is wrong", as opposed to "topohand is wrong"."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_NO_MEMORY = re.compile(
    "Insufficient memory|bad_alloc|Failed to allocate|Cannot allocate memory|out of memory"
    "|can't start new thread"
)
"""As OpenCV, ONNX Runtime, torch and Python's threads put it: none has a class for it."""


class InputError(ValueError):
    """Bad input. The message is one line: what was given, why it fails, and the remedy."""


def complaint(error: Exception) -> str | None:
    """One line for an error that the user can put right, and None for a fault of topohand's."""
    if isinstance(error, InputError):
        return " ".join(str(error).splitlines())
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return "out of memory; free some, or use smaller images or fewer --workers"
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return f"{error.filename}: {cause}" if error.filename else cause
    return None


def check_version(found: int, newest_known: int) -> None:
    """Of the format of results, weights or a checkpoint."""
    if found > newest_known:
        raise InputError("written by a newer topohand; upgrade to read it")


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Put the name of `source` in front of any `InputError` raised in the block, once."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{source}:"):
            raise
        raise InputError(f"{source}: {error}") from error


@contextmanager
def decoding(expected: str) -> Iterator[None]:
    """For a library's reading of a user's file. Given damage, a parser may raise anything."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{error.strerror}; expected {expected}") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
        cause = f"it has no {cause}" if isinstance(error, KeyError) else cause
        raise InputError(f"truncated or damaged ({cause}); expected {expected}") from error


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """For the imports of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}; install the extra with: pip install 'topohand[{extra}]'"
        ) from error
    except ImportError as error:
        raise InputError(
            f"the {extra} extra cannot load ({error}); install what it names"
        ) from error
