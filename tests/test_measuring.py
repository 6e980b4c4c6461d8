import runpy
import time
from pathlib import Path

MEASURING = runpy.run_path(Path(__file__).parents[1] / "benchmarks/measuring.py")


def test_speed_figures_cover_the_whole_call_with_median_and_95th_percentile(monkeypatch):
    def find(milliseconds):
        clock[0] += milliseconds / 1000
        return ["hand"] * (milliseconds < 10)

    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    rows = MEASURING["timed"](find, [(2,)] * 18 + [(12,)] * 2)
    assert MEASURING["summary"](rows)[1] == "3.0 / 2.0 / 12.0 | 0.90"
