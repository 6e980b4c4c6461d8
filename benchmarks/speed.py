"""Times topohand beside MediaPipe Hands, from a frame in memory to the hands out.

Both run in this process on the same cores, in alternating passes over the same recording.
MediaPipe's full model is always given the colour, and finds the hand alone.
"""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import mediapipe
from measuring import summary, timed, whole_process

from topohand import Camera, HandTracker
from topohand.io.folders import find_frames


@dataclass(frozen=True)
class Case:
    color: bool = True
    depth: bool = False
    tracking: bool = True
    hands: int = 1
    mesh: bool = False
    objects: bool = False
    zoom: float = 1.0
    """Resizes the recording."""


CASES = {
    "Colour, tracking one hand": Case(),
    "The same, with its mesh": Case(mesh=True),
    "With its mesh, pictures halved": Case(mesh=True, zoom=0.5),
    "With its mesh, pictures tripled": Case(mesh=True, zoom=3.0),
    "Colour, tracking, two allowed": Case(hands=2),
    "Colour, stills, two allowed": Case(tracking=False, hands=2),
    "RGB-D, tracking one hand with its mesh": Case(depth=True, mesh=True),
    "RGB-D, tracking one hand with its object": Case(depth=True, objects=True),
    "RGB-D, stills, two allowed": Case(depth=True, tracking=False, hands=2),
    "Depth, tracking one hand": Case(color=False, depth=True),
    "Depth, stills, two allowed": Case(color=False, depth=True, tracking=False, hands=2),
}


def zoomed(frames: list, zoom: float) -> list:
    blend = cv2.INTER_LINEAR if frames[0].ndim == 3 else cv2.INTER_NEAREST_EXACT
    return [cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=blend) for frame in frames]


def compare(depths: list, colours: list, camera: Camera, case: Case, passes: int) -> str:
    depths, colours = zoomed(depths, case.zoom), zoomed(colours, case.zoom)
    camera = camera.resized((camera.width, camera.height), depths[0].shape[::-1])
    tracker = HandTracker(camera, max_hands=case.hands, mesh=case.mesh, objects=case.objects)
    find = tracker.track if case.tracking else tracker.detect
    frames = [
        (c if case.color else None, d if case.depth else None)
        for c, d in zip(colours, depths, strict=True)
    ]
    ours, theirs = [], []
    with mediapipe.solutions.hands.Hands(not case.tracking, case.hands, model_complexity=1) as peer:
        for _ in range(passes + 1):
            tracker.reset()
            ours += timed(find, frames)
            theirs += timed(
                lambda colour: peer.process(colour).multi_hand_landmarks, list(zip(colours))
            )
    # The first pass warms both up.
    (mean, cells), (peer_mean, peer_cells) = (summary(x[len(depths) :]) for x in (ours, theirs))
    return f"{cells} | {peer_cells} | {peer_mean / mean:.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a folder with color/, depth/, camera.json")
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    folder, camera_file = options.recording, options.recording / "camera.json"
    files = find_frames(folder)
    captures, middle = [frame.read() for frame in files], files[len(files) // 2]
    colours, depths = [x.color for x in captures], [x.depth for x in captures]

    height, width = depths[0].shape
    print(f"{len(files)} frames of {width} x {height} on {len(os.sched_getaffinity(0))} cores")
    print("Milliseconds a frame: mean / median / 95th percentile\n")
    print("| Case | topohand | with a hand | MediaPipe | with a hand | Frame rate |")
    print("|---|---|---|---|---|---|")
    for name, case in CASES.items():
        cells = compare(depths, colours, Camera.load(camera_file), case, options.passes)
        print(f"| {name} | {cells} |")

    print("\n| Whole process | Seconds | Peak MB |\n|---|---|---|")
    commands = {
        "One depth picture": [middle.path, "--camera", camera_file],
        "One photo": [middle.color],
        f"{len(files)} frames of both, tracked": [folder, "--fps", "30"],
    }
    for name, arguments in commands.items():
        seconds, megabytes = whole_process(arguments, options.passes)
        print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
