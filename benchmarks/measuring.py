"""Times a call on each frame, a repeated call, or a whole `topohand predict` process."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np

# A child's peak memory starts from its parent's, so a small process must do the launching.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(find: Callable[..., list], frames: Sequence[tuple]) -> list[tuple]:
    """For each frame, milliseconds and the number of hands."""
    rows = []
    for frame in frames:
        began = time.perf_counter()
        hands = find(*frame)
        rows.append((1000 * (time.perf_counter() - began), len(hands)))
    return rows


def summary(rows: Sequence[tuple]) -> tuple[float, str]:
    """The mean; and table cells with it, the median, the 95th percentile and the hands a frame."""
    times, found = np.array(rows).T
    median, tail = np.percentile(times, [50, 95])
    return times.mean(), f"{times.mean():.1f} / {median:.1f} / {tail:.1f} | {found.mean():.2f}"


def seconds_a_call(work: Callable[[], object], calls: int, finish: Callable[[], object]) -> float:
    """After a quarter as many calls to warm up. `finish` waits for what the device has queued."""
    for count in (-(-calls // 4), calls):
        began = time.perf_counter()
        for _ in range(count):
            work()
        finish()
    return (time.perf_counter() - began) / calls


def whole_process(arguments: list, runs: int) -> tuple[float, float]:
    """Median seconds and peak megabytes of `topohand predict`."""
    predict = [sys.executable, "-m", "topohand", "predict", *arguments]
    launch = [sys.executable, "-c", LAUNCHER, *predict]
    results = [subprocess.check_output(launch).split() for _ in range(runs)]
    seconds, kibibytes = zip(*((float(a), float(b)) for a, b in results), strict=True)
    return statistics.median(seconds), max(kibibytes) * 1024 / 1e6
