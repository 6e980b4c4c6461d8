"""The run through one input that `predict` and `view` both make."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from topohand.images.depth import DepthImage
from topohand.images.frame import Frame
from topohand.io.results.schema import Row
from topohand.io.sources.recordings import passed_over_note
from topohand.io.sources.source import Source
from topohand.io.sources.stream import Stream
from topohand.tracker import HandTracker

Result = tuple[Frame, Row]
Write = Callable[[Frame, Row], None]
Watch = Callable[[Iterator[Result], Stream], Generator[Result, None, None]]
"""Hands the results on, to show progress or to end the run early."""


def follow(
    tracker: HandTracker,
    source: Source,
    write: Write,
    watch: Watch | None = None,
) -> "Summary":
    summary = Summary()
    with (
        closing(tracker.frames_and_rows(source)) as results,
        closing(watch(results, source.stream) if watch else results) as watched,
    ):
        for frame, row in watched:
            write(frame, row)
            summary.add(frame.sensor_depth, bool(row.hands))
    summary.passed_over = source.stream.passed_over
    return summary


@dataclass
class Summary:
    """While hands are rare, notes the range of the depth: a wrong unit is the usual reason."""

    frames: int = 0
    with_hands: int = 0
    nearest: float = math.inf
    farthest: float = 0.0
    scale: float = 0.0
    passed_over: Sequence[str] = ()

    @property
    def are_hands_rare(self) -> bool:
        """So rare that all may be false."""
        return self.with_hands <= self.frames / 10

    def add(self, image: DepthImage | None, has_hands: bool) -> None:
        self.frames += 1
        self.with_hands += has_hands
        if image and not has_hands and self.are_hands_rare:
            values, self.scale = image.values[::2, ::2], image.scale
            if len(readings := values[np.isfinite(values) & (values > 0)]):
                self.nearest = min(self.nearest, float(readings.min()) * self.scale)
                self.farthest = max(self.farthest, float(readings.max()) * self.scale)

    def __str__(self) -> str:
        return f"{self.findings()} {passed_over_note(self.passed_over)}".strip()

    def findings(self) -> str:
        counts = f"Found hands in {self.with_hands} of {self.frames} frames."
        if not (self.are_hands_rare and self.scale):
            return counts
        if not self.farthest:
            return f"{counts} The depth holds no readings."
        unit = {0.001: "millimetres", 1.0: "metres"}.get(self.scale, f"{self.scale:g} m")
        return (
            f"{counts} The depth ran from {self.nearest:.4g} to {self.farthest:.4g} m, taking its "
            f"unit to be {unit}; if that is wrong, set --depth-scale."
        )
