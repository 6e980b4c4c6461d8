"""The one exception that means "the input is wrong", as opposed to "topohand is wrong"."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one line: what was given, why it fails, and the remedy."""


@contextmanager
def about(source: object) -> Iterator[None]:
    """Put the name of `source` in front of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
