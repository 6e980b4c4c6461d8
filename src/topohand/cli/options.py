"""What `predict` and `view` share on a terminal: their flags, the progress bar and Ctrl-C."""

import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Annotated

import tyro

from topohand.io.sources.stream import Stream
from topohand.pipeline.follow import Result
from topohand.pipeline.job import InputOptions


@dataclass(frozen=True)
class InputFlags(InputOptions):
    input: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="INPUT")]
    camera: Annotated[str | None, tyro.conf.arg(metavar="FILE|fx,fy,cx,cy")] = None


def watch(results: Iterator[Result], stream: Stream) -> Generator[Result, None, None]:
    """Ctrl-C is how a live camera's run ends, so there it is no interruption."""
    with ExitStack() as opened:
        interrupted = opened.enter_context(_noting_interrupts()) if stream.is_live else Event()
        if stream.count != 1:
            from tqdm import tqdm

            bar = tqdm(
                results, total=stream.count, unit=" frames", disable=None, leave=False, delay=1
            )
            results = iter(opened.enter_context(bar))
        for result in results:
            yield result
            if interrupted.is_set():
                break


@contextmanager
def _noting_interrupts() -> Iterator[Event]:
    interrupted = Event()

    def note(*_: object) -> None:
        # A second one must work even if the camera hangs.
        signal.signal(signal.SIGINT, usual)
        interrupted.set()

    usual = signal.signal(signal.SIGINT, note)
    print("Press Ctrl-C to finish.", file=sys.stderr)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, usual)
