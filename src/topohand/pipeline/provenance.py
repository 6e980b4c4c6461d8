"""What each output of a batch was made from, so that none is taken for, or lost to, another's."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from topohand.errors import InputError, decoding, error_context
from topohand.io.atomic import atomic_write

NOTES_FOLDER = ".topohand"
Settings = dict[str, Any]
_REMEDY = "delete it, or write somewhere else"


@dataclass(frozen=True)
class Fingerprint:
    """Of the files of one input or output."""

    content: str
    status: str
    """Of their sizes, times and inodes. While it holds, hours of video need not be read again."""

    @classmethod
    def of(
        cls, place: Path, files: Iterable[Path] = (), known: "Fingerprint | None" = None
    ) -> "Fingerprint":
        """Without `files`, of the file at `place` or of all that are under it."""
        files = [*files] or [x for x in (place, *place.rglob("[!.]*")) if x.is_file()]
        named = sorted({os.path.relpath(file, place): file for file in files}.items())
        status = _digest([(name, _status(file)) for name, file in named])
        if known and known.status == status:
            return known
        return cls(_digest([(name, _content(file)) for name, file in named]), status)


@dataclass(frozen=True)
class _Note:
    recording: bytes
    """Its path, which need not be UTF-8."""
    input: Fingerprint
    settings: Settings
    output: Fingerprint | None = None
    """None while it is being written."""


class Provenance:
    """Of one output, kept in a hidden folder beside it."""

    def __init__(self, output: Path) -> None:
        self._output, self._file = output, output.parent / NOTES_FOLDER / f"{output.name}.note"
        self._note = None
        if output.exists() and self._file.exists():
            with error_context(self._file), decoding("a note of what a result was made from"):
                self._note = msgspec.json.decode(self._file.read_bytes(), type=_Note)

    @property
    def input(self) -> Fingerprint | None:
        return self._note.input if self._note else None

    @property
    def recording(self) -> Path | None:
        """What the output was made from, if it was finished."""
        return Path(os.fsdecode(self._note.recording)) if self._note and self._note.output else None

    def is_altered(self) -> bool:
        """Whether something else has written the output."""
        if not self._note:
            return self._output.exists()
        made = self._note.output
        return bool(made and Fingerprint.of(self._output, known=made).content != made.content)

    def check_settings(self, settings: Settings) -> None:
        earlier = self._note.settings if self._note else settings
        if changed := [x for x in settings | earlier if settings.get(x) != earlier.get(x)]:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in changed)
            raise InputError(
                f"{self._output}: was made with another {flags}; repeat those options, {_REMEDY}"
            )

    def is_current(self, recording: Path, input: Fingerprint, settings: Settings) -> bool:
        """False if the output may be made anew. One that must be kept is refused."""
        if not self._output.exists():
            return False
        self.check_settings(settings)
        if not (note := self._note) or self.is_altered():
            raise InputError(f"{self._output}: is not known to come from this recording; {_REMEDY}")
        owner, is_same = Path(os.fsdecode(note.recording)), note.input.content == input.content
        if not is_same and owner != recording:
            raise InputError(f"{self._output}: is the result of {owner}; {_REMEDY}")
        if not (is_same and note.output):
            return False
        # The files may have been moved or touched. A copy of the recording takes nothing over.
        output = Fingerprint.of(self._output, known=note.output)
        renewed = _Note(bytes(recording), input, settings, output)
        if renewed != note and (owner == recording or not owner.exists()):
            self._save(renewed)
        return True

    def begin(self, recording: Path, input: Fingerprint, settings: Settings) -> None:
        """Noted first, so that a run killed just after its output is whole can make it again."""
        self._save(_Note(bytes(recording), input, settings))

    def finish(self) -> None:
        assert self._note
        self._save(replace(self._note, output=Fingerprint.of(self._output)))

    def _save(self, note: _Note) -> None:
        self._note = note
        with atomic_write(self._file) as file:
            file.write(msgspec.json.encode(note))


def _status(file: Path) -> tuple[int, ...]:
    """`cp -p` can keep the time of the last write, but not that of the last change."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(values: list) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
