"""A batch whose recordings become the episodes of a LeRobot dataset.

Each recording gets a results file and a video at the dataset's rate, as any batch's outputs are
made and resumed. The dataset is then built anew from all that the folder holds.
"""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, ImageOps

from topohand.draw import overlay
from topohand.errors import InputError, decoding, error_context
from topohand.images.frame import Frame
from topohand.io.atomic import atomic_write, one_writer
from topohand.io.results.lerobot import PARTS, Episode, VideoLayout, write_dataset
from topohand.io.results.schema import Row
from topohand.io.results.timeline import Ticks, frame_rate
from topohand.io.sources.names import as_text, natural_key
from topohand.io.sources.source import Source
from topohand.pipeline.follow import Write
from topohand.pipeline.job import Job
from topohand.pipeline.provenance import NOTES_FOLDER, Fingerprint, Provenance, Settings

_FRAMES_FOR_RATE = 30
_NO_TIMES = "its images have no times, so they make no episode; add --fps"


@dataclass(frozen=True, kw_only=True)
class EpisodeJob(Job):
    video: Path
    layout: VideoLayout

    def outputs(self) -> list[Path]:
        return [*super().outputs(), self.video]

    def image_writers(self, source: Source) -> list[AbstractContextManager[Write]]:
        return [*super().image_writers(source), self._writing_video(source.threaded)]

    @contextmanager
    def _writing_video(self, threaded: bool) -> Iterator[Write]:
        """A recording of another shape gets black bars, and one without colour is shaded depth."""
        from topohand.io.video import writing_video

        fps, size = self.layout.fps, (self.layout.width, self.layout.height)
        ticks, count, last, has_color = Ticks(fps), 0, np.empty(0), False

        def show_last(times: int) -> None:
            nonlocal count
            for _ in range(times):
                add(last, count / fps)
                count += 1

        def write(frame: Frame, row: Row) -> None:
            nonlocal last, has_color
            if row.time is None:
                raise InputError(f"{self.input}: {_NO_TIMES}")
            show_last(ticks.until(row.time))
            frame = next(iter(frame.views.values()))
            if frame.color or not has_color:
                last, has_color = overlay(frame, []), bool(frame.color)
                if last.shape[1::-1] != size:
                    last = np.asarray(ImageOps.pad(Image.fromarray(last), size))

        with writing_video(self.video, threaded, fps) as add:
            yield write
            show_last(ticks.until(None))


class Dataset:
    def __init__(self, folder: Path, settings: Settings) -> None:
        """Refuses a folder that building the dataset would take something from."""
        self._folder, self._own = folder, folder / NOTES_FOLDER
        self._layout_file, self.results = self._own / "layout.json", folder / "results"
        taken = [x for x in ("data", "videos", "meta") if (folder / x).exists()]
        if taken and not self._layout_file.exists():
            raise InputError(f"{folder}: already has a {taken[0]}/; give --out a new folder")
        if Provenance(folder / "meta").is_altered():
            raise InputError(f"{folder}: was changed by another program; give --out a new folder")
        for results in self._all_results():
            Provenance(results).check_settings(settings)

    def episode_jobs(self, jobs: list[Job]) -> list[Job]:
        layout = self._layout(jobs)
        return [
            EpisodeJob(**vars(job), video=self._video(job.out), layout=layout)
            for job in jobs
            if job.out
        ]

    def build(self) -> None:
        """From the recordings that are finished, in this run or an earlier one."""
        meta, new = self._folder / "meta", self._own / "new"
        with one_writer(meta):
            if not (episodes := [*filter(None, map(self._episode, self._all_results()))]):
                return
            note, name = Provenance(meta), Path(self.results.name)
            files = [file for episode in episodes for file in (episode.results, episode.video)]
            made_of = Fingerprint.of(self._folder, files, note.input)
            is_whole = all((self._folder / part).is_dir() for part in PARTS)
            if note.is_current(name, made_of, {}) and is_whole:
                return
            shutil.rmtree(new, ignore_errors=True)
            write_dataset(new, episodes, self._layout([]))
            for part in reversed(PARTS):
                shutil.rmtree(self._folder / part, ignore_errors=True)
            note.begin(name, made_of, {})
            for part in PARTS:
                (self._folder / part).parent.mkdir(exist_ok=True)
                (new / part).rename(self._folder / part)
            note.finish()
            shutil.rmtree(new)

    def _all_results(self) -> list[Path]:
        files = [file for file in self.results.rglob("*.parquet") if file.is_file()]
        key = natural_key(files)
        return sorted(files, key=lambda file: ([*map(key, file.parts)], file))

    def _video(self, results: Path) -> Path:
        return self._own / "videos" / results.relative_to(self.results).with_suffix(".mp4")

    def _episode(self, results: Path) -> Episode | None:
        """Its task is the name of the folder that the recording was in."""
        video, name = self._video(results), results.relative_to(self.results).with_suffix("")
        recording = Provenance(results).recording
        if not recording or Provenance(video).recording != recording:
            return None
        task = recording.parent.name.replace("_", " ")
        return Episode(results, video, as_text(name.as_posix()), as_text(task))

    def _layout(self, jobs: list[Job]) -> VideoLayout:
        """That of the first recording that ever came to this folder, and could be read."""
        if self._layout_file.exists():
            with error_context(self._layout_file), decoding("a frame rate and an image size"):
                return msgspec.json.decode(self._layout_file.read_bytes(), type=VideoLayout)
        faults = []
        for job in jobs:
            try:
                layout = _layout_of(job)
            except InputError as fault:
                faults.append(fault)
                continue
            with atomic_write(self._layout_file) as file:
                file.write(msgspec.json.encode(layout))
            return layout
        raise faults[0]


def _layout_of(job: Job) -> VideoLayout:
    times, sizes = [], []
    with closing(job.frames()) as frames:
        for raw, _ in islice(frames, _FRAMES_FOR_RATE):
            if raw.time is None:
                raise InputError(f"{job.input}: {_NO_TIMES}")
            times.append(raw.time)
            sizes.append((raw.color is not None, raw.size))
    # H.264 needs even sides.
    width, height = (side + side % 2 for side in max(sizes)[1])
    return VideoLayout(max(round(frame_rate(times)), 1), width, height)
