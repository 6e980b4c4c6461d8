"""Times whole `topohand predict` processes: start-up, memory, formats, videos and workers."""

import argparse
import time
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from clips import Clip
from measuring import whole_process

from topohand import HandTracker, Source
from topohand.io.sources.folders import find_frames
from topohand.io.video import writing_video
from topohand.runtime.batching import usable_cores

ONE_HAND = ["--max-hands", "1"]
VIDEOS = {(320, 240): 1500, (640, 480): 1500, (1920, 1080): 600, (3840, 2160): 180}
"""Frames at each size."""


def write_video(path: Path, images: list, frames: int) -> Path:
    """Forwards and backwards in turn, so that the hand never jumps."""
    loop = images + images[::-1]
    with writing_video(path, threaded=True) as write:
        for index in range(frames):
            write(loop[index % len(loop)], index / 30)
    return path


def parts_alone(video: Path) -> tuple[float, float]:
    """Seconds of decoding with no tracking, and of `track` with no decoding."""
    began = time.perf_counter()
    deque(Source(video).frames(None, None), 0)
    decoding, tracking, tracker = time.perf_counter() - began, 0.0, HandTracker(max_hands=1)
    for capture, _ in Source(video, threaded=False).frames(None, None):
        began = time.perf_counter()
        tracker.track(capture.color, time=capture.time)
        tracking += time.perf_counter() - began
    return decoding, tracking


def report(name: str, arguments: list, runs: int = 1) -> None:
    seconds, megabytes = whole_process(arguments, runs)
    print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


def images(recording: Path) -> None:
    frames, camera = find_frames(recording), ["--camera", recording / "camera.json"]
    middle = frames[len(frames) // 2]
    report("One depth image", [middle.path, *camera], 5)
    report("One photo", [middle.color], 5)
    report("Both, with the mesh", [middle.color, "--depth", middle.path, *camera, "--mesh"], 5)
    report(f"{len(frames)} frames of both, as stills", [recording], 3)
    report("The same, tracked", [recording, "--fps", "30"], 3)


def formats(video: Path, short: Path, scratch: Path) -> None:
    report("A tenth of the 640 x 480 video", [short, *ONE_HAND, "--out", scratch / "a.jsonl"])
    for suffix in ("npz", "parquet"):
        report(f"All of it, to .{suffix}", [video, *ONE_HAND, "--out", scratch / f"a.{suffix}"])
    (many := scratch / "many").mkdir()
    for copy in range(2):
        (many / f"{copy}.mp4").hardlink_to(video)
    for workers in ("1", "2")[: usable_cores()]:
        options = ["--out", scratch / workers, "--workers", workers]
        report(f"Two such videos, `--workers {workers}`", [many, *ONE_HAND, *options])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a folder with color/, depth/, camera.json")
    clip = Clip.read(recording := parser.parse_args().recording)
    print(f"\nCores: {usable_cores()}\n")
    with TemporaryDirectory() as name:
        scratch, videos = Path(name), {}
        print("| Video | Frames | Decoding, s | API, s | Command, s | Over the slower | Peak MB |")
        print("|---|---|---|---|---|---|---|")
        for (width, height), frames in VIDEOS.items():
            colors = clip.sized(width, height).colors
            video = videos[width] = write_video(scratch / f"{width}.mp4", colors, frames)
            parts = parts_alone(video)
            seconds, peak = whole_process([video, *ONE_HAND, "--out", scratch / "a.jsonl"], 1)
            times = " | ".join(f"{x:.1f}" for x in (*parts, seconds))
            excess = seconds / max(parts) - 1
            print(f"| {width} x {height} | {frames} | {times} | {excess:.0%} | {peak:.0f} |")

        print("\n| Whole process | Seconds | Peak MB |\n|---|---|---|")
        images(recording)
        short = write_video(scratch / "short.mp4", clip.colors, VIDEOS[640, 480] // 10)
        formats(videos[640], short, scratch)


if __name__ == "__main__":
    main()
