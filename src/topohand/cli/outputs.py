"""Where `topohand predict` writes, and what it must not write over."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from topohand.errors import InputError
from topohand.frame import Frame
from topohand.io.files import replacing
from topohand.io.inputs import Input
from topohand.io.pictures import FORMATS, is_drawing, write_picture
from topohand.io.results import Row

_ROW_SUFFIXES, _MESH_SUFFIXES = (".jsonl", ".ndjson", ".json"), (".glb", ".obj")


@dataclass(frozen=True)
class Result:
    source: Path
    frame: Frame
    row: Row


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    overlay: Path | None
    with_objects: bool

    @property
    def needs_meshes(self) -> bool:
        return self.out is not None and self.out.suffix.lower() in _MESH_SUFFIXES

    def check(self, source: Input) -> None:
        """Refuse, before any work is done, outputs that cannot be written or would destroy data."""
        out, overlay, frames = self.out, self.overlay, [frame.path for frame in source.frames]
        if out and (out.suffix.lower() not in _ROW_SUFFIXES + _MESH_SUFFIXES or out.is_dir()):
            raise InputError(f"{out}: give --out a file ending in .jsonl, .glb or .obj")
        if len(frames) > 1 and self.needs_meshes:
            raise InputError(f"{out}: a mesh file holds one frame; for more, use --mesh and .jsonl")
        if len(frames) > 1 and overlay and _is_picture(overlay):
            raise InputError(f"{overlay}: a picture holds one frame; give --overlay a folder")
        drawings = [_overlay_path(overlay, frame) for frame in frames] if overlay else []
        for target in filter(None, [out, overlay, *drawings]):
            if target.resolve() in source.protected:
                raise InputError(f"{target}: is one of the inputs; write the output somewhere else")
        # The user chose the folder, but not these names, which are those of the colour frames too.
        for target in drawings:
            if target != overlay and target.exists() and not is_drawing(target):
                raise InputError(
                    f"{target}: exists, and is no overlay; give --overlay a new folder"
                )

    @contextmanager
    def open(self) -> Iterator[Callable[[Result], None]]:
        """Yields the function that writes one frame's result."""
        rows_file = None if self.needs_meshes else self.out
        with replacing(rows_file) if rows_file else nullcontext(sys.stdout.buffer) as rows:

            def write(result: Result) -> None:
                if self.overlay:
                    _write_overlay(self.overlay, result)
                if self.out and self.needs_meshes:
                    _write_meshes(self.out, result)
                else:
                    rows.write(result.row.json_line(self.with_objects))
                    rows.flush()

            yield write


# OpenCV and trimesh each take longer to import than a picture takes to predict, so they wait
# until they are needed.


def _write_overlay(place: Path, result: Result) -> None:
    from topohand.draw import overlay

    drawing = overlay(result.frame, result.row.hands)
    write_picture(_overlay_path(place, result.source), drawing, is_drawing=True)


def _write_meshes(path: Path, result: Result) -> None:
    from topohand.io.meshes import write_meshes

    if not result.row.hands:
        raise InputError(f"{result.source}: shows no hand, so {path} was not written")
    write_meshes(path, result.row.hands)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in FORMATS


def _overlay_path(overlay: Path, source: Path) -> Path:
    if _is_picture(overlay):
        return overlay
    return overlay / (source.name if source.suffix.lower() == ".png" else f"{source.name}.png")
