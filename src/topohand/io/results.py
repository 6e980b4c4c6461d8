"""Results as JSON Lines: one row for each frame."""

import json
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal

import numpy as np

from topohand.hand import Hand

_DECIMALS = 6
"""A micrometre."""


@dataclass(frozen=True)
class Row:
    frame: int
    source: str
    time: float | None
    camera: Literal["given", "guessed"]
    hands: list[Hand]

    def json_line(self, with_objects: bool = False) -> bytes:
        """With objects, a hand that holds nothing says so."""
        empty = {"held_object": None} if with_objects else {}
        hands = [empty | plain for plain in map(_plain, self.hands)]
        return json.dumps(vars(self) | {"hands": hands}).encode() + b"\n"


def _plain(value: Any) -> Any:
    """Records become objects, without the fields that were not asked for."""
    if is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return {name: _plain(member) for name, member in named.items() if member is not None}
    return value if isinstance(value, str) else np.round(value, _DECIMALS).tolist()
