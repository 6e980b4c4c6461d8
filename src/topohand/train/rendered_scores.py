"""Scores weights on rendered frames, through the same `HandTracker` that users call."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from topohand.geometry import length, sideways_gap
from topohand.geometry.skeleton import WRIST, hand_centre
from topohand.hand import Hand
from topohand.runtime.networks import SHIPPED, Network, weights_files
from topohand.synth.labelled_frames import (
    CAMERA,
    FIELD,
    LabelledFrame,
    TrueHand,
    render_labelled_frames,
)
from topohand.synth.stage import SceneMix
from topohand.tracker import HandTracker
from topohand.train.export import amend_card

FRAMES = 200
_SEED = 2027
"""Training draws its seeds at random from 2 ** 32."""
_FOUND_WITHIN = 0.06
"""Metres between the true centre and the reported one; for colour alone, across the view."""


@dataclass(frozen=True)
class RenderedSet:
    mix: SceneMix
    color: bool = False
    depth: bool = True
    objects: bool = False

    @property
    def subject(self) -> str:
        """The first word of the roles that it tests."""
        return "object" if self.objects else "color" if self.color else "depth"


_IN_AIR = SceneMix(tables=0.0, empty=0.0, second_hands=0.0, held_things=0.0, field=FIELD)
_AT_TABLE = replace(_IN_AIR, tables=1.0, held_things=0.5)
_GRASPING = replace(
    _IN_AIR, rooms=False, grasps=0.9, held_things=1.0, things_near=0.5, farthest=0.9
)
# The sets of skin tones differ in nothing else.
_TONES = {"pale": (0.0, 0.25), "light": (0.25, 0.5), "brown": (0.5, 0.75), "dark": (0.75, 1.0)}
TEST_SETS = {
    "air": RenderedSet(_IN_AIR),
    "table": RenderedSet(_AT_TABLE),
    "empty": RenderedSet(replace(_IN_AIR, tables=0.4, empty=1.0)),
    "rgbd-table": RenderedSet(_AT_TABLE, color=True),
    **{
        f"color-{name}": RenderedSet(replace(_IN_AIR, rooms=False, skin_tones=tones), True, False)
        for name, tones in _TONES.items()
    },
    "grasps": RenderedSet(_GRASPING, color=True, depth=False, objects=True),
    "rgbd-grasps": RenderedSet(_GRASPING, color=True, objects=True),
}


def store_scores(
    model: Path = SHIPPED, frames: int = FRAMES, hand_model: Path | None = None
) -> dict[str, dict[str, float]]:
    """Score the file or folder `model` on the sets that use it, and write that into its cards."""
    scores: dict[str, dict[str, float]] = {}
    for path in weights_files(model):
        card = Network.load(path).card
        subject = card.role.partition("-")[0]
        # The rendered sets hold only plain shapes.
        is_special = card.traits.known_objects or card.why_benchmark_only
        names = (
            [] if is_special else [name for name, x in TEST_SETS.items() if x.subject == subject]
        )
        scores |= {x: score(model, x, frames, hand_model) for x in names if x not in scores}
        amend_card(path, scores={name: scores[name] for name in names})
    return scores


def score(
    model: Path | None, name: str, frames: int, hand_model: Path | None = None
) -> dict[str, float]:
    """Stills, end to end. Errors are over the hands that were found, whatever side was reported."""
    test_set = TEST_SETS[name]
    tracker = HandTracker(CAMERA, objects=test_set.objects, model=model, hand_model=hand_model)
    metrics = defaultdict(list)
    for labelled_frame in render_labelled_frames(test_set.mix, frames, _SEED, color=test_set.color):
        hands = tracker.detect(
            labelled_frame.color, labelled_frame.depth if test_set.depth else None
        )
        for metric, value in _metrics(hands, labelled_frame, test_set):
            metrics[metric].append(value)
    return {"frames": frames} | {key: round(float(np.mean(x)), 3) for key, x in metrics.items()}


def _metrics(
    hands: list[Hand], labelled_frame: LabelledFrame, test_set: RenderedSet
) -> Iterator[tuple[str, float]]:
    yield "extra_hands", max(len(hands) - len(labelled_frame.hands), 0)
    gap = (lambda a, b: length(a - b)) if test_set.depth else sideways_gap
    for truth in labelled_frame.hands:
        centre = hand_centre(truth.joints)
        hand = next((x for x in hands if gap(hand_centre(x.joints), centre) < _FOUND_WITHIN), None)
        yield "found", hand is not None
        if hand:
            yield "side", (hand.side == "left") == truth.is_left
            yield "error_mm", 1000 * length(hand.joints - truth.joints).mean()
            yield "uncertainty_mm", 1000 * hand.uncertainty.mean()
        if hand and not test_set.depth:
            slid = hand.joints * length(centre) / length(hand_centre(hand.joints))
            yield "error_at_true_distance_mm", 1000 * length(slid - truth.joints).mean()
        if hand and test_set.objects:
            yield from _object_metrics(hand, truth)


def _object_metrics(hand: Hand, truth: TrueHand) -> Iterator[tuple[str, float]]:
    held, shift = hand.held_object, truth.joints[WRIST] - hand.joints[WRIST]
    if truth.held_corners is None:
        yield "false_objects", held is not None
        return
    yield "objects_found", held is not None
    yield "joints_from_wrist_mm", 1000 * length(hand.joints + shift - truth.joints).mean()
    if held:
        yield (
            "corners_from_wrist_mm",
            1000 * length(held.corners + shift - truth.held_corners).mean(1).min(),
        )
