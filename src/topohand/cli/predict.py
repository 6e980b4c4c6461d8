"""`topohand predict INPUT`"""

import sys
from collections import Counter
from dataclasses import dataclass, replace

import tyro

from topohand.cli.options import InputFlags, watch
from topohand.errors import InputError
from topohand.io.results.formats import FORMATS
from topohand.io.sources.recordings import passed_over_note
from topohand.pipeline.job import BatchFormat, Job

_STANDARD_OUTPUT = ("-", "/dev/stdout")


@dataclass(frozen=True)
class Predict(InputFlags, Job):
    """Find the hands in images, a recording or a live camera, and write a row for each frame."""

    format: BatchFormat = "jsonl"
    """Of the files in an --out folder. With lerobot, the folder is one dataset."""
    workers: int | None = None
    """Recordings at once, for an --out folder. By default, one for each core."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then take the recordings."""


def main(arguments: list[str]) -> None:
    flags = (tyro.conf.FlagCreatePairsOff,)
    options = tyro.cli(Predict, prog="topohand predict", args=arguments, config=flags)
    out = None if str(options.out) in _STANDARD_OUTPUT else options.out
    is_folder = out and (out.is_dir() or not out.suffix or options.format == "lerobot")
    if out and out.suffix.lower() not in FORMATS and is_folder:
        _predict_many(options)
    elif options.cluster or options.workers is not None or options.format != "jsonl":
        raise InputError(
            "--workers, --cluster and --format need a folder as --out; make it first if its name "
            "has a dot"
        )
    elif not out and not sys.stdout:
        raise InputError("standard output is closed; give --out a file")
    else:
        print(replace(options, out=out).run(watch), file=sys.stderr)


def _predict_many(options: Predict) -> None:
    from tqdm import tqdm

    from topohand.pipeline.batch import Outcome, predict_many

    def show(outcome: Outcome, total: int) -> None:
        bar.total = total
        bar.update()
        if outcome.error:
            bar.write(f"topohand: {outcome.error}", sys.stderr)
        if outcome.warning:
            bar.write(f"{outcome.input}: {outcome.warning}", sys.stderr)

    given = dict(vars(options))
    with tqdm(unit=" recordings", disable=None, leave=False) as bar:
        outcomes = predict_many(given.pop("input"), progress=show, **given)
    counts = Counter(outcome.status for outcome in outcomes)
    total = len(outcomes) - counts["passed over"]
    root = options.input.resolve()
    if unread := [x.input.relative_to(root) for x in outcomes if x.status == "passed over"]:
        print(passed_over_note([x.as_posix() for x in unread]), file=sys.stderr)
    summary = f"{counts['finished']} finished, {counts['already done']} already done"
    if counts["failed"]:
        raise InputError(f"{counts['failed']} of {total} recordings failed; {summary}")
    print(f"Of {total} recordings, {summary}.", file=sys.stderr)
