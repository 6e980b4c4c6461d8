"""Times the Python API beside MediaPipe Hands, from a frame in memory to the hands out.

All run in this process on the same cores, in alternating passes over the same frames. MediaPipe
is always given the colour, and finds the hands alone.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import mediapipe
from clips import Clip
from measuring import summary, timed

from topohand import HandTracker
from topohand.runtime.batching import usable_cores

PEERS = {"MediaPipe full": 1, "MediaPipe lite": 0}
WARM_UP_FRAMES = 3


@dataclass(frozen=True)
class Use:
    color: bool = True
    depth: bool = False
    mesh: bool = False
    objects: bool = False


USES = {
    "Depth": Use(color=False, depth=True),
    "Colour": Use(),
    "Colour, mesh": Use(mesh=True),
    "RGB-D": Use(depth=True),
    "RGB-D, mesh": Use(depth=True, mesh=True),
    "RGB-D, object": Use(depth=True, objects=True),
}
PLAIN, MAIN = ("Depth", "Colour", "RGB-D"), ("Depth", "Colour, mesh", "RGB-D")


@dataclass(frozen=True)
class Case:
    name: str
    clip: Clip
    uses: tuple[str, ...]
    hands: int
    """Allowed."""
    tracking: bool = True


def cases(recording: Path, photos: list[Path]) -> Iterator[Case]:
    one = Clip.read(recording)
    two = one.with_two_hands()
    yield Case("Tracking one hand", one, tuple(USES), 1)
    yield Case("The same, two allowed", one, MAIN, 2)
    yield Case("Tracking two hands", two, MAIN, 2)
    for width, height in ((320, 240), (1920, 1080), (3840, 2160)):
        yield Case(f"One hand, {width} x {height}", one.sized(width, height), MAIN, 1)
    yield Case("Stills of one hand", one, PLAIN, 2, tracking=False)
    yield Case("Stills of two hands", two, PLAIN, 2, tracking=False)
    for folder in photos:
        clip = Clip.read(folder, with_camera=False)
        yield Case(f"Photos: {folder.name}", clip, ("Colour",), 2, tracking=False)


def ours(case: Case, use: Use) -> tuple[Callable, Callable]:
    """What takes a frame, and what begins the clip again."""
    tracker = HandTracker(
        case.clip.camera, max_hands=case.hands, mesh=use.mesh, objects=use.objects
    )
    find = tracker.track if case.tracking else tracker.detect
    return (
        lambda color, depth: find(color if use.color else None, depth if use.depth else None),
        tracker.reset,
    )


def theirs(case: Case, complexity: int, opened: ExitStack) -> tuple[Callable, Callable]:
    peer = mediapipe.solutions.hands.Hands(not case.tracking, case.hands, complexity)
    opened.enter_context(peer)
    # Its reset loads the models again, which would count against it.
    return lambda color, _: peer.process(color).multi_hand_landmarks or [], lambda: None


def compare(case: Case, passes: int) -> Iterator[str]:
    frames, times = list(zip(case.clip.colors, case.clip.depths, strict=True)), defaultdict(list)
    with ExitStack() as opened:
        runners = {name: ours(case, USES[name]) for name in case.uses}
        runners |= {name: theirs(case, complexity, opened) for name, complexity in PEERS.items()}
        for find, _ in runners.values():
            timed(find, frames[-WARM_UP_FRAMES:])
        for _ in range(passes):
            for name, (find, begin) in runners.items():
                begin()
                times[name] += timed(find, frames)
    summaries = {name: summary(rows) for name, rows in times.items()}
    for index, (name, (mean, cells)) in enumerate(summaries.items()):
        gains = ("" if name in PEERS else f"{summaries[x][0] / mean:.1f}x" for x in PEERS)
        yield f"| {'' if index else case.name} | {name} | {cells} | {' | '.join(gains)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a folder with color/, depth/, camera.json")
    parser.add_argument("photos", type=Path, nargs="*", help="folders of unrelated photos")
    parser.add_argument("--passes", type=int, default=2)
    options = parser.parse_args()
    print(f"\nCores: {usable_cores()}\n")
    print(
        "| Case | Given | Mean / median / 95%, ms | Hands a frame | Against full | Against lite |"
    )
    print("|---|---|---|---|---|---|")
    for case in cases(options.recording, options.photos):
        print(*compare(case, options.passes), sep="\n", flush=True)


if __name__ == "__main__":
    main()
