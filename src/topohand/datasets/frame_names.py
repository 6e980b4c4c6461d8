"""Puts rows that are led by names into the order of a benchmark's frames."""

import re
from collections import Counter
from collections.abc import Sequence

from topohand.errors import InputError

_REMEDY = "lead each row with its image's name or its index, or with nothing"


def frame_order(names: Sequence[str], frames: Sequence[str] | None) -> list[int]:
    """For each frame, its row.

    `frames` names the split's frames. It is empty if their names are unknown, and None if these
    rows are labels that are to define them.
    """
    rows, known = [_parts(name) for name in names], [_parts(name) for name in frames or ()]
    if twice := [name for name, count in Counter(rows).items() if count > 1]:
        raise InputError(f"has several rows named {'/'.join(twice[0])}; {_REMEDY}")
    # Paths agree only at their ends, since each has the download in a folder of its own.
    longest = max(map(len, known), default=0)
    depth = next((n for n in range(1, longest) if len({x[-n:] for x in known}) == len(known)), 0)
    by_name = {name[-depth:]: row for row, name in enumerate(rows)}
    matched = [by_name[name[-depth:]] for name in known if name[-depth:] in by_name]
    if len(matched) == len(rows):
        return matched

    pieces = [re.split(r"(\d+)", "/".join(name)) for name in rows]
    keys = [[int(x) if x.isdecimal() else x for x in name] for name in pieces]
    order, given = sorted(range(len(rows)), key=keys.__getitem__), list(range(len(rows)))
    are_alike = len({tuple(name[::2]) for name in pieces}) == 1
    numbers = [keys[row][-2] for row in order] if are_alike and len(pieces[0]) > 1 else []
    if numbers in (given, [row + 1 for row in given]):
        return order
    if frames is None and not any(re.fullmatch(r"[-+\d.e]*\.[-+\d.e]*", x[-1]) for x in rows):
        return order if are_alike else given
    has_words = all(re.search("[a-df-z]", "".join(name)) for name in rows)
    if has_words and (are_alike or order == given) and all(x[-1].isdecimal() for x in known):
        return order
    raise InputError(f"no frame is named {names[min({*given} - {*matched})]}; {_REMEDY}")


def _parts(name: str) -> tuple[str, ...]:
    """Of a path on any system, without its suffix; or an index, however it was written."""
    if re.fullmatch(r"\d+(\.\d*)?(e\+?\d\d?)?", name, re.IGNORECASE) and float(name).is_integer():
        return (str(int(float(name))),)
    return tuple(re.split(r"[/\\]+", re.sub(r"\.[a-z]+$", "", name.lower())))
