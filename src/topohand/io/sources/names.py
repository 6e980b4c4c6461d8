"""What the names of files, folders and topics say: their words, and their natural order."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_DOTTED_NUMBER = re.compile(r"([^\W\d_]?[0-9]+)\.([0-9]+)")


def words_of(name: str) -> list[str]:
    """In lower case. Digits part words, as do punctuation and a change of case."""
    return [word.lower() for word in _WORD.findall(name)]


def as_text(name: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def visible_in(folder: Path) -> list[Path]:
    """In no order, and nothing if it is no folder."""
    children = folder.iterdir() if folder.is_dir() else ()
    return [path for path in children if not path.name.startswith(".")]


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    key = natural_key(paths := list(paths))
    return sorted(paths, key=lambda path: (key(path.stem), path.name))


def natural_key(paths: list[Path]) -> Callable[[str], tuple]:
    """Splits a name into text and numbers by turns, so that 2 sorts before 10."""
    from natsort import natsort_keygen, ns

    numbers = ns.FLOAT | ns.NOEXP if _have_fractions(paths) else ns.INT
    return natsort_keygen(alg=numbers | ns.IGNORECASE)


def _have_fractions(paths: list[Path]) -> bool:
    """As the times 1.25 and 1.5 do. In cam1.9 and cam1.10, the dot comes before a count."""
    found = [match for path in paths if (match := _DOTTED_NUMBER.search(path.stem))]
    heads, tails = {match[1] for match in found}, {match[2] for match in found}
    if len(set(map(len, tails))) < 2:
        return False
    # A fraction that is not padded to a fixed width never ends in a zero.
    is_count = any(len(tail) > 1 and tail.endswith("0") for tail in tails)
    is_name = len(heads) == 1 and heads.pop()[0].isalpha()
    return not (is_count or is_name)
