"""Many recordings, each to a results file of its own."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from topohand.errors import InputError, complaint
from topohand.io.atomic import one_writer
from topohand.io.results.formats import FORMATS
from topohand.io.results.json_lines import as_json
from topohand.io.results.schema import CAMERA
from topohand.io.sources.recordings import find_recordings
from topohand.io.sources.rig import find_rigs
from topohand.io.sources.source import is_bag
from topohand.pipeline.executors import on_cluster, on_processes
from topohand.pipeline.follow import Summary
from topohand.pipeline.job import BatchFormat, Job
from topohand.pipeline.provenance import Fingerprint, Provenance, Settings

_NOT_SETTINGS = ("input", "out", "overlay", "device", "compiled")
"""They do not change a recording's rows."""


@dataclass(frozen=True)
class Outcome:
    input: Path
    status: Literal["finished", "already done", "failed", "passed over"]
    """What is "passed over" is a file that no recording reads, or a bag's other camera."""
    out: Path | None = None
    """The results file, if it is whole and up to date."""
    error: str | None = None
    warning: str | None = None
    """For a recording in which hardly any frame has a hand."""


def predict_many(
    recordings: str | PathLike[str],
    out: str | PathLike[str],
    *,
    format: BatchFormat = "jsonl",
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[Outcome, int], None] | None = None,
    **options: Any,
) -> list[Outcome]:
    """Write a results file in `out` for each recording under `recordings` that lacks one.

    A recording that fails does not stop the others: look at each outcome's `status`.

    Args:
        format: The files' suffix, without its dot; or "lerobot", for one dataset of them all.
        workers: Processes; by default one for each core, or one for a GPU.
        cluster: The address of a Dask scheduler, whose workers then take the recordings.
        progress: Called with each recording's outcome as it comes, and the number of recordings.
        options: The other options of `topohand predict`. `camera` may also be a `Camera`.
    """
    shared = _absolute(Job(Path(recordings), **options))
    root, out = shared.input, Path(out).resolve()
    _check(shared, out, format, workers)
    found, passed_over = find_recordings(root, {x for x in (out, shared.overlay) if x} - {root})
    if not found:
        raise InputError(f"{root}: holds no recordings; give a folder of videos, bags or clips")
    found = find_rigs(root, found) if shared.rig else found
    settings, dataset = _settings(shared), None
    if format == "lerobot":
        from topohand.pipeline.episodes import Dataset

        dataset = Dataset(out, settings)
        jobs = dataset.episode_jobs([_job(shared, x, dataset.results, "parquet") for x in found])
    else:
        jobs = [_job(shared, x, out, format) for x in found]
    for job in jobs:
        for output in job.outputs():
            Provenance(output).check_settings(settings)

    work, outcomes = partial(_bring_up_to_date, settings=settings), {}
    unread = [root / name for name in passed_over]
    workers = workers or (1 if shared.device == "cuda" else None)
    with closing(
        on_cluster(work, jobs, cluster) if cluster else on_processes(work, jobs, workers)
    ) as results:
        for job, result in results:
            outcomes[job.input] = _outcome(job, result)
            if isinstance(result, Summary) and is_bag(job.input):
                unread += [job.input / topic.lstrip("/") for topic in result.passed_over]
            if progress:
                progress(outcomes[job.input], len(jobs))
    if dataset:
        dataset.build()
    return [*(outcomes[x] for x in found), *(Outcome(x, "passed over") for x in unread)]


def _absolute(job: Job) -> Job:
    """A cluster's workers start in other folders."""
    paths: dict[str, Any] = {
        field.name: Path(value).resolve()
        for field in fields(job)
        if Path in (field.type, *get_args(field.type)) and (value := getattr(job, field.name))
    }
    if isinstance(job.camera, PathLike):
        job = replace(job, camera=os.fspath(job.camera))
    rig_file = job.rig and job.camera_file and str(job.camera_file.resolve())
    return replace(job, **paths, camera=rig_file or job.given_camera())


def _check(job: Job, out: Path, format: str, workers: int | None) -> None:
    """Options that are wrong for every recording are reported once."""
    root, overlay = job.input, job.overlay
    if job.depth or not root.exists():
        cause = "--depth is for one input" if job.depth else "no such file or folder"
        raise InputError(f"{root}: {cause}; give a folder of recordings")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is no folder; give one, or a file in {', '.join(FORMATS)}")
    if format == "lerobot" and out in (root, *root.parents):
        raise InputError(f"{out}: holds the inputs; give the dataset a folder of its own")
    if format not in (known := get_args(BatchFormat)):
        raise InputError(f"--format must be one of {', '.join(known)}, not {format!r}")
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}")
    if overlay and (overlay.suffix or overlay.name == "-") and not overlay.is_dir():
        raise InputError(f"{overlay}: for many recordings, give --overlay a folder")
    if overlay and overlay in (root, *root.parents):
        raise InputError(f"{overlay}: holds the inputs; give --overlay a folder of its own")
    job.source()
    job.tracker(job.mesh)


def _job(shared: Job, recording: Path, out: Path, format: str) -> Job:
    """Names keep the recording's suffix, so that a.mp4 and a.bag do not share one."""
    name = recording.name if recording == shared.input else recording.relative_to(shared.input)
    overlay = shared.overlay / f"{name}.mp4" if shared.overlay else None
    return replace(shared, input=recording, out=out / f"{name}.{format}", overlay=overlay)


def _settings(job: Job) -> Settings:
    """Those that differ from the defaults; a camera or a file by its content."""
    settings = {}
    for field in fields(job):
        if field.name not in _NOT_SETTINGS and (value := getattr(job, field.name)) != field.default:
            if field.name == "camera":
                value = job.camera_file or as_json(CAMERA.dump(value)).decode()
            settings[field.name] = (
                Fingerprint.of(value).content if isinstance(value, Path) else value
            )
    return settings


def _bring_up_to_date(job: Job, settings: Settings) -> Summary | None:
    """None if it already was."""
    assert job.out
    with one_writer(job.out):
        notes = [*map(Provenance, job.outputs())]
        source = job.source(threaded=False)
        files = [place for place in source.stream.places if place.is_file()]
        input = Fingerprint.of(job.input, files, notes[0].input)
        # Every note is asked, since any may refuse.
        is_current = [note.is_current(job.input, input, settings) for note in notes]
        if all(is_current):
            return None
        for note in notes:
            note.begin(job.input, input, settings)
        summary = job.run(source=source)
        for note in notes:
            note.finish()
    return summary


def _outcome(job: Job, result: Summary | Exception | None) -> Outcome:
    if result is None:
        return Outcome(job.input, "already done", job.out)
    if isinstance(result, Summary):
        warning = result.findings() if result.are_hands_rare else None
        return Outcome(job.input, "finished", job.out, warning=warning)
    cause = complaint(result) or f"its worker failed ({result!r})"
    named = cause if str(job.input) in cause else f"{job.input}: {cause}"
    return Outcome(job.input, "failed", error=named)
