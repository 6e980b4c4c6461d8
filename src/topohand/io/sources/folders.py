"""Works out which images, and which camera file, a path stands for."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.io.images import FORMATS, Photo, as_color, as_depth, image_of, read_image
from topohand.io.raw_images import read_npy, read_raw
from topohand.io.sources.stream import RawFrame, RawFrames, Reader, Stream


@dataclass(frozen=True)
class FrameFiles:
    path: Path
    """The frame's only image, or its depth if it has two."""
    must_be_depth: bool
    color: Path | None = None

    def read(self, camera: Camera | None = None) -> RawFrame:
        image, own = _read(self.path, camera)
        if isinstance(image, Photo) and not self.must_be_depth:
            return RawFrame(self.path, image.values, None, camera=image.camera, is_guess=True)
        depth = as_depth(image, self.path)
        if self.color:
            photo = as_color(_read(self.color, camera)[0], self.color)
            return RawFrame(self.path, photo.values, depth)
        return RawFrame(self.path, None, depth, camera=own)


def _read(path: Path, camera: Camera | None) -> tuple[Photo | np.ndarray, Camera | None]:
    """The image, and the camera that was saved beside it."""
    if path.suffix.lower() == ".raw":
        return read_raw(path, camera)
    is_array = path.suffix.lower() == ".npy"
    return image_of(read_npy(path)) if is_array else read_image(path), None


def folder_stream(path: Path, depth: Path | None = None) -> Stream:
    frames = find_frames(path, depth)

    def raw_frames(given: Camera | None) -> RawFrames:
        own = own_camera(path, given)
        for frame in frames:
            raw_frame = frame.read(given or own)
            yield replace(raw_frame, camera=own, is_guess=False) if own else raw_frame

    return stream_of_files(raw_frames, frames, path)


def stream_of_files(raw_frames: Reader, frames: list[FrameFiles], path: Path) -> Stream:
    files = [file for frame in frames for file in (frame.path, frame.color) if file]
    folders = {file.parent for file in files} if path.is_dir() else set()
    cameras = [x for x in _children(path) if x.name.lower() in ("camera.json", "scene_camera.json")]
    places = [path, *files, *folders, *cameras]
    return Stream(raw_frames, places, len(frames), [frame.path for frame in frames])


def own_camera(folder: Path, given: Camera | None) -> Camera | None:
    """From the folder's camera.json, unless the user has `given` one."""
    file = next((x for x in _children(folder) if x.name.lower() == "camera.json"), None)
    return Camera.load(file) if file and not given else None


def find_frames(path: Path, depth: Path | None = None) -> list[FrameFiles]:
    """`path` is an image, a folder of them, or one with `color/` or `depth/`. In natural order.

    `depth` takes the place of what `path` holds.
    """
    color, own_depth = (_subfolder(path, name) for name in ("color", "depth"))
    if not own_depth:
        color = color or path
    depth = (_subfolder(depth, "depth") or depth) if depth else own_depth
    if color and depth:
        return _paired(color, depth)
    return [
        FrameFiles(file, bool(depth) or file.absolute().parent.name == "depth")
        for file in images_in(depth or color or path)
    ]


def has_streams(folder: Path) -> bool:
    """Whether it keeps the images of one recording in `color/` or `depth/`."""
    return any(_subfolder(folder, name) for name in ("color", "depth"))


def _children(path: Path) -> Iterable[Path]:
    return path.iterdir() if path.is_dir() else ()


def _subfolder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_dir() else None


def _paired(color: Path, depth: Path) -> list[FrameFiles]:
    """Or by the numbers in the names, as in color_007.jpg and depth_007.png."""
    colors, depths = images_in(color), images_in(depth)
    remedy = "give each colour image a depth image of the same name"
    if len(colors) != len(depths):
        raise InputError(
            f"{color}: has {len(colors)} colour images, but {depth} has {len(depths)} of depth; "
            f"{remedy}"
        )
    if len(colors) > 1 or (color.is_dir() and depth.is_dir()):
        same_names = Counter(x.stem for x in colors) == Counter(x.stem for x in depths)
        key = (lambda path: path.stem) if same_names else _numbers
        unpaired = {key(file): file for file in colors}
        for index, file in enumerate(depths):
            if not key(file) or key(file) not in unpaired:
                raise InputError(f"{file}: no image in {color} matches its name; {remedy}")
            colors[index] = unpaired.pop(key(file))
    return [FrameFiles(file, True, photo) for file, photo in zip(depths, colors, strict=True)]


def images_in(place: Path) -> list[Path]:
    if images := images_among(visible_in(place)) if place.is_dir() else [place]:
        return images
    raise InputError(
        f"{place}: holds no images; give a folder of JPEG, PNG, WebP, TIFF or .npy, or for a "
        "folder of recordings, give --out a folder"
    )


def images_among(paths: list[Path]) -> list[Path]:
    """Beside ordinary images, an array is more likely their labels or poses than a frame."""

    def ending_in(*suffixes: str) -> list[Path]:
        return [path for path in paths if path.suffix.lower() in suffixes and not path.is_dir()]

    if not (ordinary := ending_in(*FORMATS)):
        return ending_in(".npy") or ending_in(".raw")
    # RealSense's viewer saves a colourised PNG beside each depth snapshot.
    raws = {path.stem: path for path in ending_in(".raw") if "depth" in path.name.lower()}
    return [raws.get(path.stem, path) for path in ordinary]


def visible_in(folder: Path) -> list[Path]:
    """In natural order."""
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(paths, key=lambda path: (_name_parts(path), path.name))


def _name_parts(path: Path) -> list[str | Decimal]:
    """Sorts 2 before 10, and the timestamp 1.25 before 1.5."""
    parts: list = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.stem.casefold())
    parts[1::2] = map(Decimal, parts[1::2])
    return parts


def _numbers(path: Path) -> tuple[str | Decimal, ...]:
    return tuple(_name_parts(path)[1::2])
