"""Where `topohand predict` writes one input's results.

The writers' libraries each take longer to import than an image takes to predict, so they wait
until they are needed; but not until the end, when it would be too late to find one missing.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from topohand.errors import InputError
from topohand.hand_model import HandModel
from topohand.images.frame import Frame
from topohand.io.images import FORMATS, is_drawing, write_image
from topohand.io.results.formats import JSON_SUFFIXES, Convert, writing_rows
from topohand.io.results.schema import Row, RowDict
from topohand.io.sources.folders import VIDEO_SUFFIXES
from topohand.io.sources.source import Source

_MESH_SUFFIXES, _OVERLAY_VIDEOS = (".glb", ".obj"), (".mp4", ".webm")
OUT_SUFFIXES = (*JSON_SUFFIXES, ".npz", ".parquet", *_MESH_SUFFIXES)
_STILLS_A_SECOND = 2


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    overlay: Path | None
    with_objects: bool
    source: Source

    @property
    def needs_meshes(self) -> bool:
        return _suffix(self.out) in _MESH_SUFFIXES

    def paths(self) -> list[Path]:
        """Those that are known in advance."""
        return [*filter(None, (self.out, self.overlay)), *self._drawings()]

    def check(self) -> None:
        """Refuse, before any work is done, outputs that cannot be written or would destroy data."""
        out, overlay, is_one = self.out, self.overlay, self.source.stream.count == 1
        if out and (_suffix(out) not in OUT_SUFFIXES or out.is_dir()):
            raise InputError(
                f"{out}: give --out a file ending in .jsonl, .npz, .parquet, .glb or .obj, or a "
                "folder with no dot in its name"
            )
        if not is_one and _suffix(out) == ".obj":
            raise InputError(f"{out}: holds one frame; for a clip, use .glb")
        if not is_one and _suffix(overlay) in FORMATS:
            raise InputError(f"{overlay}: holds one frame; give --overlay a folder or a video")
        if _suffix(overlay) in set(VIDEO_SUFFIXES) - set(_OVERLAY_VIDEOS):
            raise InputError(f"{overlay}: an overlay video must end in .mp4 or .webm")
        for drawing in self._drawings():
            _check_is_overlay(drawing)

    @contextmanager
    def open(self, model: HandModel) -> Iterator[Callable[[Frame, Row], None]]:
        """Yields the function that writes one frame's result. The rows are the last to finish."""
        with ExitStack() as opened:
            convert = self._converter(model)
            write_row = opened.enter_context(writing_rows(self.out, self.with_objects, convert))
            draw = self._artist(self.overlay, opened) if self.overlay else None

            def write(frame: Frame, row: Row) -> None:
                if _suffix(self.out) == ".glb" and row.frame and row.time is None:
                    raise InputError(f"{self.out}: holds one frame or a clip; add --fps")
                if draw:
                    draw(frame, row)
                write_row(row)

            yield write

    def _converter(self, model: HandModel) -> Convert | None:
        match _suffix(self.out):
            case ".npz":
                from topohand.io.results.npz import write_npz

                return write_npz
            case ".parquet":
                from topohand.io.results.parquet import write_parquet

                return write_parquet
            case ".glb" | ".obj":
                return lambda path, rows: self._write_meshes(path, rows, model)
        return None

    def _write_meshes(self, path: Path, plain: Iterable[RowDict], model: HandModel) -> None:
        from topohand.io.results.animation import write_animation
        from topohand.io.results.meshes import write_meshes

        rows = map(Row.from_plain, plain)
        if len(first := list(islice(rows, 2))) > 1:
            write_animation(path, chain(first, rows), model)
        elif first[0].hands:
            write_meshes(path, first[0].hands)
        else:
            raise InputError(f"{self.source.place}: shows no hand, so {path} was not written")

    def _artist(self, place: Path, opened: ExitStack) -> Callable[[Frame, Row], None]:
        from topohand.draw import overlay

        if _suffix(place) in _OVERLAY_VIDEOS:
            from topohand.io.video import writing_video

            add = opened.enter_context(writing_video(place, self.source.threaded))
            return lambda frame, row: add(
                overlay(frame, row.hands),
                row.frame / _STILLS_A_SECOND if row.time is None else row.time,
            )
        drawings = self._drawings()

        def draw(frame: Frame, row: Row) -> None:
            path = drawings[row.frame] if drawings else place
            if not drawings and _suffix(place) not in FORMATS:
                _check_is_overlay(path := place / f"{row.frame:06d}.png")
            write_image(path, overlay(frame, row.hands), is_drawing=True)

        return draw

    def _drawings(self) -> list[Path]:
        """In an overlay folder, for frames that have files of their own."""
        if not self.overlay or _suffix(self.overlay) in (*FORMATS, *VIDEO_SUFFIXES):
            return []
        names = (
            x.name if _suffix(x) == ".png" else f"{x.name}.png" for x in self.source.stream.origins
        )
        return [self.overlay / name for name in names]


def _suffix(path: Path | None) -> str:
    return path.suffix.lower() if path else ""


def _check_is_overlay(path: Path) -> None:
    """The user chose the folder, but not this name, which may be that of a colour frame too."""
    if path.exists() and not is_drawing(path):
        raise InputError(f"{path}: exists, and is no overlay; give --overlay a new folder")
