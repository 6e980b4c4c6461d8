"""Results as JSON Lines: one row for each frame."""

import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from topohand.hand import Hand

_DECIMALS = 6
"""A micrometre."""


def json_line(frame: int, source: str, time: float | None, hands: Sequence[Hand]) -> bytes:
    described = [_plain(hand) for hand in hands]
    row = {"frame": frame, "source": source, "time": time, "camera": "given", "hands": described}
    return json.dumps(row).encode() + b"\n"


def _plain(value: Any) -> Any:
    """Records become objects, without the fields that were not asked for."""
    if is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return {name: _plain(member) for name, member in named.items() if member is not None}
    return value if isinstance(value, str) else np.round(value, _DECIMALS).tolist()
