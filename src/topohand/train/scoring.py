"""Scores weights on rendered frames, through the same `HandTracker` that users call."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topohand.geometry import length
from topohand.hand_tracker import HandTracker
from topohand.runtime.networks import SHIPPED, weights_files
from topohand.skeleton import hand_centre
from topohand.synth.recordings import CAMERA, FIELD, record
from topohand.synth.stage import SceneMix
from topohand.train.export import record_scores

FRAMES = 300
_SEED = 2027
"""Training draws its seeds at random from 2 ** 32."""
_FOUND_WITHIN = 0.06
"""Metres between the true centre and the reported one."""

_IN_AIR = SceneMix(tables=0.0, empty=0.0, second_hands=0.0, held_things=0.0, field=FIELD)
TEST_SETS = {
    "air": _IN_AIR,
    "table": replace(_IN_AIR, tables=1.0, held_things=0.5),
    "empty": replace(_IN_AIR, tables=0.4, empty=1.0),
}


def store_scores(model: Path = SHIPPED, frames: int = FRAMES) -> dict[str, dict[str, float]]:
    """Score the file or folder `model` on every test set, and write that into its cards."""
    scores = {name: score(model, name, frames) for name in TEST_SETS}
    for path in weights_files(model):
        record_scores(path, scores)
    return scores


def score(model: Path | None, test_set: str, frames: int) -> dict[str, float]:
    """Stills, end to end. Errors are over the hands that were found, whatever side was reported."""
    tracker = HandTracker(CAMERA, model=model)
    figures: dict[str, list[float]] = {}
    for recording in record(TEST_SETS[test_set], frames, _SEED):
        hands = tracker.detect(depth=recording.depth)
        rows = [{"extra_hands": float(max(len(hands) - len(recording.hands), 0))}]
        for truth in recording.hands:
            centre = hand_centre(truth.joints)
            near = [
                hand for hand in hands if length(hand_centre(hand.joints) - centre) < _FOUND_WITHIN
            ]
            rows.append({"found": bool(near)})
            rows += [
                {
                    "side": (hand.side == "left") == truth.is_left,
                    "error_mm": 1000 * length(hand.joints - truth.joints).mean(),
                    "uncertainty_mm": 1000 * hand.uncertainty.mean(),
                }
                for hand in near[:1]
            ]
        for row in rows:
            for name, value in row.items():
                figures.setdefault(name, []).append(value)
    return {"frames": frames} | {name: round(float(np.mean(x)), 3) for name, x in figures.items()}
