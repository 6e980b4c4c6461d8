"""Reading and writing depth pictures and photos."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from topohand.arrays import UInt8
from topohand.camera import Camera
from topohand.errors import InputError, about
from topohand.io.atomic import replacing

FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".webp": "WEBP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
}
"""In the order in which they are tried. The last two make Pillow import all its other readers."""
LARGEST_MEGAPIXELS = 128
_TOO_LARGE = f"over the limit of {LARGEST_MEGAPIXELS} megapixels; shrink the picture"
_DEPTH_MODES = ("I;16", "I;16L", "I;16B", "I", "F")
_LENSES = range(8, 5000)
"""Millimetres. Cameras write 0 for "unknown"."""


@dataclass(frozen=True)
class Photo:
    values: UInt8[np.ndarray, "height width 3"]
    """RGB, upright."""
    camera: Camera | None = None
    """A guess from the 35 mm-equivalent focal length, if the file gives one."""


def read_picture(path: Path) -> Photo | np.ndarray:
    """One channel of 16 bits or more is depth, in the unit it was saved in; else it is a photo."""
    with about(path):
        return _load(path)


def decode_picture(data: bytes) -> Photo | np.ndarray:
    return _load(BytesIO(data))


def read_depth(path: Path) -> np.ndarray:
    return as_depth(read_picture(path), path)


def read_color(path: Path) -> Photo:
    return as_color(read_picture(path), path)


def picture_of(values: np.ndarray) -> Photo | np.ndarray:
    """RGB has three axes, and depth two."""
    return Photo(values) if values.ndim == 3 else values


def as_depth(picture: Photo | np.ndarray, path: Path) -> np.ndarray:
    if isinstance(picture, Photo):
        raise InputError(
            f"{path}: an 8-bit or colour picture holds no distances, so it cannot be depth; "
            "give the sensor's raw depth as a one-channel 16-bit or float picture"
        )
    return picture


def as_color(picture: Photo | np.ndarray, path: Path) -> Photo:
    if not isinstance(picture, Photo):
        raise InputError(
            f"{path}: one channel of 16 bits or more is depth, but a photo belongs here; "
            "keep depth in a depth/ folder, or give it after --depth"
        )
    return picture


def check_size(width: int, height: int) -> None:
    if width * height > LARGEST_MEGAPIXELS * 10**6:
        raise InputError(_TOO_LARGE)


def _load(file: Path | BytesIO) -> Photo | np.ndarray:
    with _opened(file) as picture:
        return np.asarray(picture) if picture.mode in _DEPTH_MODES else _as_shown(picture)


def _as_shown(picture: Image.Image) -> Photo:
    """As a viewer shows it: turned by its EXIF, and white where it is transparent."""
    lens = picture.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.has_transparency_data:
        rgba = np.asarray(picture.convert("RGBA"))
        values = np.where(rgba[..., 3:] == 0, np.uint8(255), rgba[..., :3])
    else:
        values = np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
    return Photo(
        values, Camera.guess(*picture.size, float(lens)) if lens and lens in _LENSES else None
    )


@contextmanager
def _opened(file: Path | BytesIO) -> Iterator[Image.Image]:
    """A single picture within the size limit."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=[*FORMATS.values()]) as picture,
        ):
            check_size(*picture.size)
            # A phone's JPEG (MPO) often carries a preview or a gain map after the photo.
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise InputError("holds several frames; save each as a file of its own")
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise InputError(
            "truncated, or not a picture; give a JPEG, PNG, WebP, TIFF or BMP"
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({error})"
        raise InputError(f"{cause}; check the file, or copy it again") from error


def write_picture(path: Path, picture: np.ndarray, is_drawing: bool = False) -> None:
    """RGB or depth, in the format that the suffix names. A PNG records that it `is_drawing`."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: not a picture's name; end it in one of {', '.join(FORMATS)}")
    notes = PngImagePlugin.PngInfo()
    if is_drawing:
        notes.add_text("Software", "topohand")
    with replacing(path) as file:
        image_format = FORMATS[path.suffix.lower()]
        Image.fromarray(picture).save(file, image_format, compress_level=1, pnginfo=notes)


def is_drawing(path: Path) -> bool:
    """Whether this is a PNG that `write_picture` wrote as a drawing."""
    with suppress(OSError), Image.open(path, formats=["PNG"]) as picture:
        return picture.mode == "RGB" and picture.info.get("Software") == "topohand"
    return False
