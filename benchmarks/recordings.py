"""Times whole `topohand predict` processes on recordings: by length, by format and by workers."""

import argparse
import time
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import whole_process

from topohand import HandTracker, Source
from topohand.io.folders import find_frames
from topohand.io.video import writing_video

LONGER = 10


def write_clip(path: Path, pictures: list, passes: int) -> int:
    """Forwards and backwards in turn, so that the hand never jumps. Returns its frames."""
    frames = [x for turn in range(passes) for x in pictures[:: -1 if turn % 2 else 1]]
    with writing_video(path, threaded=True) as write:
        for index, picture in enumerate(frames):
            write(picture, index / 30)
    return len(frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a folder with color/")
    pictures = [x.read().color for x in find_frames(parser.parse_args().recording / "color")]
    with TemporaryDirectory() as scratch:
        folder, one_hand = Path(scratch), ["--max-hands", "1"]
        clips = {name: folder / f"{name}.mp4" for name in ("short", "long")}
        counts = [
            write_clip(x, pictures, n) for x, n in zip(clips.values(), (2, 2 * LONGER), strict=True)
        ]

        print("| Output | Frames | Seconds | Peak MB |\n|---|---|---|---|")
        for suffix in ("jsonl", "npz", "parquet"):
            for count, clip in zip(counts, clips.values(), strict=True):
                seconds, peak = whole_process([clip, *one_hand, "--out", folder / f"a.{suffix}"], 1)
                print(f"| {suffix} | {count} | {seconds:.2f} | {peak:.0f} |")

        began = time.perf_counter()
        deque(Source(clips["long"], threaded=False).frames(None, None), 0)
        decoding, tracker = time.perf_counter() - began, HandTracker(max_hands=1)
        frames, began = (
            Source(clips["long"], threaded=False).frames(None, None),
            time.perf_counter(),
        )
        for capture, _ in frames:
            tracker.track(capture.color, time=capture.time)
        tracking = time.perf_counter() - began - decoding
        print(f"\nOf {counts[1]} frames: decoding alone {decoding:.2f} s, the API {tracking:.2f} s")

        (many := folder / "many").mkdir()
        for copy in range(2):
            (many / f"{copy}.mp4").hardlink_to(clips["long"])
        for workers in (1, 2):
            arguments = [
                many,
                *one_hand,
                "--out",
                folder / f"by {workers}",
                "--workers",
                str(workers),
            ]
            print(f"Two such, {workers} workers: {whole_process(arguments, 1)[0]:.2f} s")


if __name__ == "__main__":
    main()
