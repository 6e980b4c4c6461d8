"""The one exception that means "the input is wrong", as opposed to "topohand is wrong"."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one line: what was given, why it fails, and the remedy."""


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
    except InputError:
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
        raise InputError(missing_extra(error, extra)) from error
    except ImportError as error:
        raise InputError(
            f"the {extra} extra cannot load ({error}); install what it names"
        ) from error


def missing_extra(error: ModuleNotFoundError, extra: str) -> str:
    return f"this needs {error.name}; install the extra with: pip install 'topohand[{extra}]'"
