"""Times a rig of N views against those N views tracked one by one, on one thread."""

import argparse
import time
from collections import defaultdict
from pathlib import Path

from clips import Clip

from topohand import HandTracker, RigTracker
from topohand.io.sources.rig import open_views


def milliseconds_a_frame(tracker: HandTracker, frames: list) -> float:
    """Of this process alone, and with the first frame's search and the check of the rig."""
    tracker.reset()
    began = time.process_time()
    for frame in frames:
        tracker.track(frame)
    return 1000 * (time.process_time() - began) / len(frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rig", type=Path, help="a folder of views with color/ and camera.json")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--passes", type=int, default=2)
    options = parser.parse_args()
    clips = [Clip.read(Path(view.place)) for view in open_views(options.rig).values()]
    settings, counts = {"threads": 1, "model": options.model}, range(2, len(clips) + 1)
    runs = {
        ("alone", index): (HandTracker(clip.camera, **settings), clip.colors)
        for index, clip in enumerate(clips)
    }
    for count in counts:
        tracker = RigTracker([clip.camera for clip in clips[:count]], **settings)
        runs["rig", count] = tracker, [*zip(*(x.colors for x in clips[:count]), strict=False)]

    times = defaultdict(float)
    for tracker, frames in runs.values():
        milliseconds_a_frame(tracker, frames[:1])
    for _ in range(options.passes):
        for name, run in runs.items():
            times[name] += milliseconds_a_frame(*run) / options.passes
    print("\n| Views | As a rig, ms a frame | One by one, ms | Ratio |\n|---|---|---|---|")
    for count in counts:
        together, apart = times["rig", count], sum(times["alone", x] for x in range(count))
        print(f"| {count} | {together:.1f} | {apart:.1f} | {together / apart:.2f} |")


if __name__ == "__main__":
    main()
