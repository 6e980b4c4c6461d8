"""Saved results, put to further use without predicting them again."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from topohand.errors import InputError
from topohand.images.frame import Frame
from topohand.io.atomic import PARTIAL
from topohand.io.results.formats import (
    FORMATS,
    check_replaceable,
    format_of,
    read_results,
    write_results,
)
from topohand.io.results.schema import Row
from topohand.pipeline.job import InputOptions


def is_results(path: Path) -> bool:
    return path.suffix.lower() in (*FORMATS, PARTIAL) and not path.is_dir()


def convert(results: Path, out: Path, hand_model: Path | None = None) -> None:
    format_of(out)
    if out.resolve() == results.resolve():
        raise InputError(f"{out}: is the input; write the output somewhere else")
    check_replaceable(out)
    # Read to the end first, so that damage is found before anything is written.
    held = sum(bool(hand.held_object) for row in read_results(results) for hand in row.hands)
    write_results(read_results(results), out, objects=held > 0, hand_model=hand_model)


def with_frames(rows: Iterator[Row], recording: InputOptions) -> Iterator[tuple[Frame, Row]]:
    """Each row with its images, seen through the camera that it was made with."""
    if not (first := next(rows, None)):
        return
    with closing(
        recording.frames(first.calibration if first.camera == "given" else None)
    ) as frames:
        numbered = enumerate(frames)
        for row in chain([first], rows):
            raw, frame = next((x for index, x in numbered if index == row.frame), (None, None))
            if not (raw and frame and raw.name == row.source):
                raise InputError(
                    f"{recording.input}: has no frame {row.frame} from {row.source}; give the "
                    "recording that the results were made from"
                )
            if seen := row.calibration:
                frame = frame.with_camera(
                    world_from_camera=seen.world_from_camera, mirrored=seen.mirrored
                )
            yield frame, row
