"""Times one estimator crop against MediaPipe's whole frame, and looking ahead against not."""

import argparse
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit

import mediapipe
import numpy as np
from clips import Clip

from topohand import HandTracker, Source
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.images.frame import Frame
from topohand.runtime.estimate import HandROI
from topohand.runtime.estimator import estimate_hand
from topohand.runtime.networks import ModelSet


def compare(name: str, runs: list[Callable], frames: int, passes: int) -> None:
    """The quickest of alternating passes, which leaves out loading."""
    seconds = np.min([[timeit(run, number=1) for run in runs] for _ in range(passes)], axis=0)
    first, second = 1000 * seconds / frames
    print(f"| {name} | {first:.1f} | {second:.1f} | {first / second:.2f} |", flush=True)


def crops(clip: Clip, model: Path | None, passes: int) -> None:
    tracker, network = HandTracker(clip.camera, model=model), ModelSet(model).color.estimator
    seen = [(color, hand) for color in clip.colors for hand in tracker.track(color)[:1]]
    regions = [
        (
            Frame.checked(color, None, clip.camera, None).color,
            HandROI.at(hand.joints, hand.side == "left", AVERAGE_HAND_LENGTH),
        )
        for color, hand in seen
    ]
    with mediapipe.solutions.hands.Hands(max_num_hands=1) as peer:
        runs = [
            lambda: [estimate_hand(network, *region) for region in regions],
            lambda: [peer.process(color) for color, _ in seen],
        ]
        compare("One colour crop; a frame of MediaPipe full", runs, len(seen), passes)


def look_ahead(recording: Path, frames: int, model: Path | None, passes: int) -> None:
    def predict(tracker: HandTracker) -> None:
        deque(tracker.predict(Source(recording, fps=30)), 0)

    runs = [partial(predict, HandTracker(model=model, causal=x)) for x in (False, True)]
    compare("`predict` looking ahead; with `causal=True`", runs, frames, passes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a folder with color/, depth/, camera.json")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    clip = Clip.read(options.recording)
    print("\n| Compared | First, ms | Second, ms | Ratio |\n|---|---|---|---|")
    crops(clip, options.model, options.passes)
    look_ahead(options.recording, len(clip.colors), options.model, options.passes)


if __name__ == "__main__":
    main()
