"""A calibration's names and values, in one spelling whatever the tool and the syntax."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

Entries = dict[str, Any]
"""Under names cut down to lower-case letters and digits, and without the empty ones."""

_EMPTY = ("", "~", "null", "Null", "NULL", "None")
_MOST_NUMBERS = 16


def entries_of(content: Mapping[Any, Any]) -> Entries:
    entries: Entries = {}
    for key, value in content.items():
        name = re.sub(r"[\W_]", "", str(key).lower())
        if value is not None and not (isinstance(value, str) and value.strip() in _EMPTY):
            # K and k may be different entries, so both are kept.
            entries[f"{name}again" if name in entries else name] = value
    return entries


def sections_of(entries: Entries) -> dict[str, Entries]:
    """The entries that hold named entries in turn. ROS and OpenCV write a matrix like one."""
    return {
        name: section
        for name, value in entries.items()
        if isinstance(value, Mapping) and "data" not in (section := entries_of(value))
    }


def first_of(entries: Entries, *names: str) -> Any:
    return next((entries[name] for name in names if name in entries), None)


def number(value: object) -> Any:
    """Text becomes a number if it is one. Anything else is left for `Camera` to refuse."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def numbers(value: object, levels: int = 2) -> list[float]:
    """A vector or a matrix, flat. None is empty, and what is not numbers gives NaN."""
    if isinstance(value, np.ndarray | np.number):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = entries_of(value).get("data", math.nan)
    if value is None:
        return []
    if isinstance(value, str):
        # A comma without a space after it may be a decimal one.
        parts = re.split(r",?\s+", value.strip("[]() \t\r\n"))
        value = parts if len(parts) > 1 else number(parts[0])
    if isinstance(value, int | float) and abs(value) < 1e100:
        return [float(value)]
    if isinstance(value, list | tuple) and levels and len(value) <= _MOST_NUMBERS:
        return [x for part in value for x in numbers(part, levels - 1) or [math.nan]]
    return [math.nan]
