"""Works out which pictures, and which camera file, a path stands for."""

import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from topohand.errors import InputError
from topohand.io.pictures import FORMATS, Photo, holds_depth, read_color, read_depth


@dataclass(frozen=True)
class FrameFiles:
    path: Path
    """The frame's only picture, or its depth if it has two."""
    must_be_depth: bool
    color: Path | None = None

    def read(self) -> tuple[Photo | None, np.ndarray | None]:
        if not (self.must_be_depth or holds_depth(self.path)):
            return read_color(self.path), None
        depth = read_depth(self.path)
        return read_color(self.color) if self.color else None, depth


@dataclass(frozen=True)
class Input:
    path: Path
    frames: list[FrameFiles]
    """In natural order."""
    camera_file: Path | None
    protected: frozenset[Path]
    """Resolved files and folders that outputs must stay out of."""

    @classmethod
    def find(
        cls, path: Path, depth: Path | None = None, camera_file: Path | None = None
    ) -> "Input":
        """`path` is a picture, a folder of them, or one with `color/`, `depth/`, `camera.json`.

        `depth` and `camera_file` take the place of what `path` holds.
        """
        for given in filter(None, (path, depth)):
            if not given.exists():
                raise InputError(f"{given}: no such file or folder; check the path")
        color, own_depth = (_subfolder(path, name) for name in ("color", "depth"))
        if not own_depth:
            color = color or path
        depth = (_subfolder(depth, "depth") or depth) if depth else own_depth
        if color and depth:
            frames = _paired(color, depth)
        else:
            frames = [
                FrameFiles(file, bool(depth) or file.absolute().parent.name == "depth")
                for file in _pictures_in(depth or color or path)
            ]
        own_camera = path / "camera.json"
        camera_file = camera_file or (own_camera if own_camera.is_file() else None)
        pictures = (file for frame in frames for file in (frame.path, frame.color))
        protected = filter(None, (path, color, depth, own_camera, camera_file, *pictures))
        return cls(path, frames, camera_file, frozenset(place.resolve() for place in protected))


def _subfolder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_dir() else None


def _paired(color: Path, depth: Path) -> list[FrameFiles]:
    """By name; or by the numbers in the names, as in color_007.jpg and depth_007.png."""
    colors, depths = _pictures_in(color), _pictures_in(depth)
    remedy = "give each colour picture a depth picture of the same name"
    if len(colors) != len(depths):
        raise InputError(
            f"{color}: has {len(colors)} colour pictures, but {depth} has {len(depths)} of depth; "
            f"{remedy}"
        )
    if len(colors) > 1 or (color.is_dir() and depth.is_dir()):
        same_names = Counter(x.stem for x in colors) == Counter(x.stem for x in depths)
        key = (lambda path: path.stem) if same_names else _numbers
        unpaired = {key(file): file for file in colors}
        for index, file in enumerate(depths):
            if not key(file) or key(file) not in unpaired:
                raise InputError(f"{file}: no picture in {color} matches its name; {remedy}")
            colors[index] = unpaired.pop(key(file))
    return [FrameFiles(file, True, photo) for file, photo in zip(depths, colors, strict=True)]


def _pictures_in(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    pictures = [
        path
        for path in place.iterdir()
        if path.suffix.lower() in FORMATS and not path.name.startswith(".") and not path.is_dir()
    ]
    if not pictures:
        raise InputError(f"{place}: holds no pictures; give a folder of JPEG, PNG, WebP or TIFF")
    return sorted(pictures, key=lambda path: (_name_parts(path), path.name))


def _name_parts(path: Path) -> list[str | Decimal]:
    """Sorts 2 before 10, and the timestamp 1.25 before 1.5."""
    parts: list = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.stem.casefold())
    parts[1::2] = map(Decimal, parts[1::2])
    return parts


def _numbers(path: Path) -> tuple[str | Decimal, ...]:
    return tuple(_name_parts(path)[1::2])
