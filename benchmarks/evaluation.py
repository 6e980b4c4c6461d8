"""Times `topohand evaluate`, as a whole process, on made-up files of the benchmarks' real sizes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from topohand.datasets.records import Poses
from topohand.datasets.registry import BENCHMARKS

SIZES = {"nyu": (8_252, 14, 0), "ho3d": (11_524, 21, 778)}
"""Frames, joints and vertices."""


def main() -> None:
    random = np.random.default_rng(0)
    print("\n| Dataset | Frames | Seconds |\n|---|---|---|")
    for name, (frames, joints, vertices) in SIZES.items():
        exchange = BENCHMARKS[name].exchange
        points = random.normal([0, 0, 0.6], 0.04, (frames, joints + vertices, 3))
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "topohand", "evaluate", name]
            for option, spread in (("labels", 0.0), ("predictions", 0.005)):
                moved = points + random.normal(0, spread, points.shape)
                path = Path(folder, option).with_suffix(exchange.suffix)
                with path.open("wb") as file:
                    exchange.write(file, Poses(moved[:, :joints], moved[:, joints:]))
                command += [f"--{option}", str(path)]
            began = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            print(f"| {name} | {frames:,} | {time.perf_counter() - began:.1f} |")


if __name__ == "__main__":
    main()
