"""`topohand predict FOLDER --out FOLDER`: a results file for each recording."""

import json
import sys
from dataclasses import fields, replace
from pathlib import Path

from tqdm import tqdm

from topohand.errors import InputError, decoding
from topohand.io.atomic import atomic_write
from topohand.io.sources.recordings import find_recordings, passed_over_note
from topohand.pipeline.executors import on_cluster, on_processes
from topohand.pipeline.job import Predict

_SETTINGS_FILE = ".topohand.json"
_NOT_SETTINGS = ("input", "out", "overlay", "format", "workers", "cluster", "device", "compiled")
"""They do not change a recording's rows."""


def predict_all(options: Predict, out: Path) -> None:
    options = _absolute(options)
    root, out = options.input, out.resolve()
    if options.depth or not root.exists():
        cause = "--depth is for one input" if options.depth else "no such file or folder"
        raise InputError(f"{root}: {cause}; give a folder of recordings")
    if options.workers is not None and options.workers < 1:
        raise InputError(f"--workers must be at least 1, not {options.workers}")
    if options.overlay and options.overlay.suffix and not options.overlay.is_dir():
        raise InputError(f"{options.overlay}: for many recordings, give --overlay a folder")
    if options.overlay and options.overlay in (root, *root.parents):
        raise InputError(f"{options.overlay}: holds the inputs; give --overlay a folder of its own")
    # Options that are wrong for every recording are reported once.
    options.source()
    options.tracker(options.mesh)

    outputs = {place for place in (out, options.overlay) if place} - {root}
    recordings, passed_over = find_recordings(root, outputs)
    if not (jobs := [_job(options, recording, out) for recording in recordings]):
        raise InputError(f"{root}: holds no recordings; give a folder of videos, bags or clips")
    left = [job for job in jobs if not _is_finished(job)]
    _keep_settings(options, out / _SETTINGS_FILE, has_results=len(left) < len(jobs))
    if passed_over:
        print(passed_over_note(passed_over), file=sys.stderr)

    if options.cluster:
        outcomes = on_cluster(_attempt, left, options.cluster)
    else:
        outcomes = on_processes(_attempt, left, options.workers)
    failed = 0
    for job, fault in tqdm(
        outcomes, total=len(left), unit=" recordings", disable=None, leave=False
    ):
        if fault:
            failed += 1
            named = fault if str(job.input) in fault else f"{job.input}: {fault}"
            tqdm.write(f"topohand: {' '.join(named.splitlines())}", sys.stderr)
    counts = f"{len(left) - failed} finished, {len(jobs) - len(left)} already done"
    if failed:
        raise InputError(f"{failed} of {len(jobs)} recordings failed; {counts}")
    print(f"Of {len(jobs)} recordings, {counts}.", file=sys.stderr)


def _attempt(job: Predict) -> str | None:
    """What went wrong, if anything."""
    try:
        job.run(is_alone=False)
    except (InputError, OSError) as error:
        return str(error)
    return None


def _absolute(options: Predict) -> Predict:
    """A cluster's workers start in other folders."""
    values = {field.name: getattr(options, field.name) for field in fields(options)}
    values |= {name: x.resolve() for name, x in values.items() if isinstance(x, Path)}
    if options.camera_file:
        values["camera"] = str(options.camera_file.absolute())
    return Predict(**values)


def _job(options: Predict, recording: Path, out: Path) -> Predict:
    """Names keep the recording's suffix, so that a.mp4 and a.bag do not share one."""
    name = recording.name if recording == options.input else recording.relative_to(options.input)
    overlay = options.overlay / f"{name}.mp4" if options.overlay else None
    return replace(options, input=recording, out=out / f"{name}.{options.format}", overlay=overlay)


def _is_finished(job: Predict) -> bool:
    """An output has its name only once it is whole. One older than its recording is stale."""
    outputs = [output for output in (job.out, job.overlay) if output]
    if not job.input.exists() or not all(output.is_file() for output in outputs):
        return False
    return job.input.is_dir() or all(
        x.stat().st_mtime >= job.input.stat().st_mtime for x in outputs
    )


def _keep_settings(options: Predict, file: Path, has_results: bool) -> None:
    """Refuse to pass off results of other settings as finished."""
    settings = {
        field.name: str(value)
        for field in fields(options)
        if field.name not in _NOT_SETTINGS
        and (value := getattr(options, field.name)) != field.default
    }
    if has_results and file.exists():
        with decoding(f"settings in {file}"):
            earlier = dict(json.loads(file.read_bytes()))
        if changed := sorted({name for name, _ in settings.items() ^ earlier.items()}):
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in changed)
            raise InputError(
                f"{file.parent}: holds results made with another {flags}; repeat those options, or "
                "choose another --out"
            )
    with atomic_write(file) as written:
        written.write(json.dumps(settings).encode())
