"""Draws one input's hands: to an image, a folder of images or a video."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from topohand.errors import InputError
from topohand.io.images import FORMATS, is_drawing, write_image
from topohand.io.sources.folders import VIDEO_SUFFIXES
from topohand.io.sources.source import Source
from topohand.pipeline.follow import Write

_VIDEOS = (".mp4", ".webm")
_STILLS_A_SECOND = 2


class Overlay:
    def __init__(self, place: Path, source: Source) -> None:
        self._place, self._suffix, self._source = place, place.suffix.lower(), source
        self._is_folder = self._suffix not in (*FORMATS, *_VIDEOS)
        is_file_name = self._suffix in VIDEO_SUFFIXES or re.fullmatch(r"\.[a-z]{2,5}", self._suffix)
        if self._is_folder and not place.is_dir() and (is_file_name or str(place) == "-"):
            raise InputError(
                f"{place}: give --overlay a .png or .jpg, a video in .mp4 or .webm, or a folder"
            )
        if self._suffix in FORMATS and source.stream.count != 1:
            raise InputError(f"{place}: holds one frame; give --overlay a folder or a video")
        origins = source.stream.origins if self._is_folder else ()
        self.named = [
            place / (x.name if x.suffix.lower() == ".png" else f"{x.name}.png") for x in origins
        ]
        """In a folder, the images of frames that have files of their own."""

    @contextmanager
    def drawing(self) -> Iterator[Write]:
        from topohand.draw import overlay

        for path in self.named:
            _check_is_overlay(path)
        if self._suffix not in _VIDEOS:
            yield lambda frame, row: write_image(
                self._image_path(row.frame), overlay(frame, row.hands), is_drawing=True
            )
            return
        from topohand.io.video import writing_video

        with writing_video(self._place, self._source.threaded) as add:
            yield lambda frame, row: add(
                overlay(frame, row.hands),
                row.frame / _STILLS_A_SECOND if row.time is None else row.time,
            )

    def _image_path(self, index: int) -> Path:
        if self.named or not self._is_folder:
            return self.named[index] if self.named else self._place
        _check_is_overlay(path := self._place / f"{index:06d}.png")
        return path


def _check_is_overlay(path: Path) -> None:
    """The user chose the folder, but not this name, which may be that of a colour frame too."""
    if path.exists() and not is_drawing(path):
        raise InputError(f"{path}: exists, and is no overlay; give --overlay a new folder")
