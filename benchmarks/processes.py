"""Measures a whole `topohand predict` process."""

import statistics
import subprocess
import sys

# A child's peak memory starts from its parent's, so a small process must do the launching.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def whole_process(arguments: list, runs: int) -> tuple[float, float]:
    """Median seconds and peak megabytes of `topohand predict`."""
    predict = [sys.executable, "-m", "topohand", "predict", *arguments]
    launch = [sys.executable, "-c", LAUNCHER, *predict]
    results = [subprocess.check_output(launch).split() for _ in range(runs)]
    seconds, kibibytes = zip(*((float(a), float(b)) for a, b in results), strict=True)
    return statistics.median(seconds), max(kibibytes) * 1024 / 1e6
