"""One frame's result, and the plain form in which every results file holds it."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal

import numpy as np

from topohand.errors import InputError
from topohand.hand import Hand, HeldObject, Mesh

FORMAT_VERSION = 1
_DECIMALS = 6
"""A micrometre."""

RowDict = dict[str, Any]


@dataclass(frozen=True)
class Row:
    frame: int
    source: str
    """The name of the file that the frame came from."""
    time: float | None
    """Seconds, on the recording's own clock; None for a still."""
    camera: Literal["given", "guessed"]
    hands: list[Hand]

    def plain(self, with_objects: bool) -> RowDict:
        """With objects, a hand that holds nothing says so."""
        empty = {"held_object": None} if with_objects else {}
        hands = [empty | plain for plain in map(_plain, self.hands)]
        return vars(self) | {"hands": hands, "format_version": FORMAT_VERSION}

    @classmethod
    def from_plain(cls, row: RowDict) -> "Row":
        check_version(row.get("format_version", 1))
        hands = [_record(Hand, hand) for hand in row["hands"]]
        return cls(row["frame"], row["source"], row["time"], row["camera"], hands)


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError("written by a newer topohand; upgrade to read it")


def _plain(value: Any) -> Any:
    """Records become objects, without the fields that were not asked for."""
    if is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return {name: _plain(member) for name, member in named.items() if member is not None}
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value.round(_DECIMALS))
    return round(float(value), _DECIMALS) if isinstance(value, float | np.floating) else value


def _record(kind: type, plain: RowDict) -> Any:
    def member(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _record({"mesh": Mesh, "held_object": HeldObject}[name], value)
        if isinstance(value, list | np.ndarray):
            return np.array(value, int if name == "faces" else float)
        return value

    return kind(**{name: member(name, value) for name, value in plain.items()})
