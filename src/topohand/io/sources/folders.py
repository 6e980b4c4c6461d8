"""Works out which images, and which camera file, a path stands for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.io.images import (
    IMAGE_SUFFIXES,
    Photo,
    as_color,
    as_depth,
    image_of,
    is_drawing,
    read_image,
)
from topohand.io.raw_images import read_npy, read_raw, snapshot_metadata
from topohand.io.sources.names import in_natural_order, natural_key, visible_in, words_of
from topohand.io.sources.stream import RawFrame, RawFrames, Reader, Stream

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi"),
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv"),
)
_KINDS = dict.fromkeys(("color", "colors", "colour", "colours", "rgb", "rgbs"), "color")
_KINDS |= dict.fromkeys(("depth", "depths"), "depth")
_PLAIN_WORDS = {"image", "images", "img", "imgs", "frames", "gray", "video"}
"""Alone, these name the colour only where depth lies beside it."""
_OTHER_WORDS = {"aligned", "registered", "to", "raw", "rect", "map", "maps", "png", "jpg", "npy"}


@dataclass(frozen=True)
class FrameFiles:
    path: Path
    """The frame's only image, or its depth if it has two."""
    must_be_depth: bool
    color: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [self.path, self.color] if self.color else [self.path]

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


def stream_of_files(
    raw_frames: Reader, frames: list[FrameFiles], path: Path, *lists: Path
) -> Stream:
    files = [file for frame in frames for file in frame.files]
    folders = {file.parent for file in files} if path.is_dir() else set()
    snapshots = (snapshot_metadata(file) for file in files if file.suffix.lower() == ".raw")
    places = [path, *files, *folders, *lists, *filter(None, [camera_file(path), *snapshots])]
    return Stream(raw_frames, places, len(frames), [frame.path for frame in frames])


def camera_file(folder: Path) -> Path | None:
    return next((x for x in visible_in(folder) if x.name.lower() == "camera.json"), None)


def own_camera(folder: Path, given: Camera | None) -> Camera | None:
    """From the folder's camera.json, unless the user has `given` one."""
    file = None if given else camera_file(folder)
    return Camera.load(file) if file else None


def find_frames(path: Path, depth: Path | None = None) -> list[FrameFiles]:
    """`path` is an image, a folder of them, or one with `color/` or `depth/`. In natural order.

    `depth` takes the place of what `path` holds.
    """
    color, own_depth = streams_in(path)
    if not own_depth:
        color = color or path
    depth = (streams_in(depth)[1] or depth) if depth else own_depth
    if color and depth:
        return _paired(color, depth)
    if depth:
        # Images beside the depth's folder are its colour if they pair with it.
        with suppress(InputError):
            return _paired(path, depth)
    files = images_in(depth or color or path)
    is_depth = bool(depth) or _kind(files[0].absolute().parent.name) == "depth"
    return [FrameFiles(file, is_depth) for file in files]


def streams_in(folder: Path) -> tuple[Path | None, Path | None]:
    """The subfolders for the colour and the depth of one recording. The colour may be a video."""
    found: dict[str | None, Path] = {}
    # Of depth/ and depth_raw/, the plainer name is taken; and a folder before a video.
    for child in sorted(visible_in(folder), key=lambda x: (len(x.stem), x.suffix, x.name)):
        if child.suffix.lower() in VIDEO_SUFFIXES:
            if _kind(child.stem) in ("color", "plain"):
                found.setdefault("video", child)
        elif (kind := _kind(child.name)) and (images := images_among(visible_in(child))):
            # Overlays may have been drawn into a folder of any name.
            found.setdefault(None if is_drawing(images[0]) else kind, child)
    depth = found.get("depth")
    return found.get("color") or (depth and (found.get("plain") or found.get("video"))), depth


def _kind(name: str) -> str | None:
    """By its first such word, so that depth_to_color is depth. A numbered name is a take's."""
    words = words_of(name)
    if not words or name[-1].isdigit() or set(words) - {*_KINDS, *_PLAIN_WORDS, *_OTHER_WORDS}:
        return None
    kinds = (_KINDS[word] for word in words if word in _KINDS)
    return next(kinds, "plain" if _PLAIN_WORDS.intersection(words) else None)


def unread_in(folder: Path, read: Iterable[Path]) -> Iterator[Path]:
    """The files, and the whole folders, that hold nothing of what is `read`."""
    read = set(read)
    holders = {parent for path in {x.parent for x in read} for parent in (path, *path.parents)}

    def walk(place: Path) -> Iterator[Path]:
        children = visible_in(place)
        if unread := [x for x in children if x not in read and x not in holders]:
            yield from in_natural_order(unread)
        for child in sorted(holders.intersection(children)):
            yield from walk(child)

    return walk(folder)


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
        parts = natural_key(colors + depths)

        def key(path: Path) -> str | tuple:
            return path.stem if same_names else parts(path.stem)[1::2]

        unpaired = {key(file): file for file in colors}
        for index, file in enumerate(depths):
            if not key(file) or key(file) not in unpaired:
                raise InputError(f"{file}: no image in {color} matches its name; {remedy}")
            colors[index] = unpaired.pop(key(file))
    return [FrameFiles(file, True, photo) for file, photo in zip(depths, colors, strict=True)]


def images_in(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    if images := images_among(visible_in(place)):
        return in_natural_order(images)
    raise InputError(
        f"{place}: holds no images; give a folder of JPEG, PNG, WebP, TIFF or .npy, or for a "
        "folder of recordings, give --out a folder"
    )


def images_among(paths: list[Path]) -> list[Path]:
    """Beside ordinary images, an array is more likely their labels or poses than a frame."""

    def ending_in(*suffixes: str) -> list[Path]:
        return [path for path in paths if path.suffix.lower() in suffixes and not path.is_dir()]

    if not (ordinary := ending_in(*IMAGE_SUFFIXES)):
        return ending_in(".npy") or ending_in(".raw")
    # RealSense's viewer saves a colourised PNG beside each depth snapshot.
    raws = {path.stem: path for path in ending_in(".raw") if "depth" in path.name.lower()}
    return [raws.get(path.stem, path) for path in ordinary]
