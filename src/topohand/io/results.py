"""Results as JSON Lines: one row for each frame."""

import json
from collections.abc import Sequence

from topohand.hand import Hand

_DECIMALS = {"joints": 6, "pixels": 3, "uncertainty": 5, "wrist_pose": 7}


def json_line(frame: int, source: str, time: float | None, hands: Sequence[Hand]) -> bytes:
    described = [
        {"id": hand.id, "side": hand.side, "score": round(hand.score, 4)}
        | {name: getattr(hand, name).round(places).tolist() for name, places in _DECIMALS.items()}
        for hand in hands
    ]
    row = {"frame": frame, "source": source, "time": time, "camera": "given", "hands": described}
    return json.dumps(row).encode() + b"\n"
