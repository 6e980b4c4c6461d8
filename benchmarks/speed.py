"""Times topohand beside MediaPipe Hands, from a frame in memory to the hands out.

Both run in this process on the same cores, in alternating passes over the same recording:
topohand on its depth and MediaPipe's full model on the matching colour.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import mediapipe
import numpy as np
from PIL import Image

from topohand import Camera, HandTracker
from topohand.io.inputs import Input
from topohand.io.pictures import read_depth


@dataclass(frozen=True)
class Case:
    tracking: bool = True
    hands: int = 1
    mesh: bool = False
    zoom: float = 1.0
    """Resizes the recording."""


CASES = {
    "Tracking, one hand allowed": Case(),
    "The same, with its mesh": Case(mesh=True),
    "The same, pictures halved": Case(zoom=0.5),
    "The same, pictures tripled": Case(zoom=3.0),
    "Tracking, two allowed": Case(hands=2),
    "Stills, two allowed": Case(tracking=False, hands=2),
}
# A child's peak memory starts from its parent's, so a small process must do the launching.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(find: Callable[[np.ndarray], object], frames: Sequence[np.ndarray]) -> list[tuple]:
    """For each frame, milliseconds and whether a hand was found."""
    rows = []
    for frame in frames:
        began = time.perf_counter()
        hands = find(frame)
        rows.append((1000 * (time.perf_counter() - began), bool(hands)))
    return rows


def zoomed(frames: list, zoom: float) -> list:
    nearest = cv2.INTER_NEAREST_EXACT
    return [cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=nearest) for frame in frames]


def compare(depths: list, colours: list, camera: Camera, case: Case, passes: int) -> str:
    depths, colours = zoomed(depths, case.zoom), zoomed(colours, case.zoom)
    centre = ((value + 0.5) * case.zoom - 0.5 for value in (camera.cx, camera.cy))
    camera = Camera(camera.fx * case.zoom, camera.fy * case.zoom, *centre)
    tracker = HandTracker(camera, max_hands=case.hands, mesh=case.mesh)
    find = tracker.track if case.tracking else tracker.detect
    ours, theirs = [], []
    with mediapipe.solutions.hands.Hands(not case.tracking, case.hands, model_complexity=1) as peer:
        for _ in range(passes + 1):
            tracker.reset()
            ours += timed(lambda depth: find(depth=depth), depths)
            theirs += timed(lambda colour: peer.process(colour).multi_hand_landmarks, colours)
    cells, means = [], []
    for rows in (ours, theirs):
        # The first pass warms both up.
        times, found = np.array(rows[len(depths) :]).T
        means.append(times.mean())
        median, tail = np.percentile(times, [50, 95])
        cells.append(f"{times.mean():.1f} / {median:.1f} / {tail:.1f} | {found.mean():.0%}")
    return f"{' | '.join(cells)} | {means[1] / means[0]:.1f}x"


def whole_process(arguments: list, runs: int) -> tuple[float, float]:
    """Median seconds and peak megabytes of `topohand predict`."""
    predict = [sys.executable, "-m", "topohand", "predict", *arguments]
    launch = [sys.executable, "-c", LAUNCHER, *predict]
    results = [subprocess.check_output(launch).split() for _ in range(runs)]
    seconds, kibibytes = zip(*((float(a), float(b)) for a, b in results), strict=True)
    return statistics.median(seconds), max(kibibytes) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a folder with color/, depth/, camera.json")
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    folder, camera_file = options.recording, options.recording / "camera.json"
    paths = Input.find(folder).depth_pictures
    depths = [read_depth(path) for path in paths]
    colour_paths = {path.stem: path for path in (folder / "color").iterdir()}
    colours = [np.asarray(Image.open(colour_paths[path.stem]).convert("RGB")) for path in paths]

    height, width = depths[0].shape
    print(f"{len(paths)} frames of {width} x {height} on {len(os.sched_getaffinity(0))} cores")
    print("Milliseconds a frame: mean / median / 95th percentile\n")
    print("| Case | topohand | with a hand | MediaPipe | with a hand | Frame rate |")
    print("|---|---|---|---|---|---|")
    for name, case in CASES.items():
        cells = compare(depths, colours, Camera.load(camera_file), case, options.passes)
        print(f"| {name} | {cells} |")

    print("\n| Whole process | Seconds | Peak MB |\n|---|---|---|")
    commands = {
        "One picture": [paths[len(paths) // 2], "--camera", camera_file],
        f"{len(paths)} frames, tracked": [folder, "--fps", "30"],
    }
    for name, arguments in commands.items():
        seconds, megabytes = whole_process(arguments, options.passes)
        print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
