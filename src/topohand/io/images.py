"""Reading and writing depth images and photos."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from topohand.arrays import UInt8
from topohand.camera import Camera
from topohand.errors import InputError, error_context, needs_extra
from topohand.io.atomic import atomic_write

FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".webp": "WEBP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
}
"""Read and written, and tried in this order. The last two make Pillow import all its readers."""
_HEIF_SUFFIXES = (".heic", ".heif", ".hif")
IMAGE_SUFFIXES = (*FORMATS, ".avif", *_HEIF_SUFFIXES)
LARGEST_MEGAPIXELS = 128
_TOO_LARGE = f"over the limit of {LARGEST_MEGAPIXELS} megapixels; shrink the image"
_DEPTH_MODES = ("I;16", "I;16L", "I;16B", "I", "F")
_LENSES = range(8, 5000)
"""Millimetres. Cameras write 0 for "unknown"."""


@dataclass(frozen=True)
class Photo:
    values: UInt8[np.ndarray, "height width 3"]
    """RGB, upright."""
    camera: Camera | None = None
    """A guess from the 35 mm-equivalent focal length, if the file gives one."""


def read_image(path: Path) -> Photo | np.ndarray:
    """One channel of 16 bits or more is depth, in the unit it was saved in; else it is a photo."""
    with error_context(path):
        return _load(path)


def decode_image(data: bytes) -> Photo | np.ndarray:
    return _load(BytesIO(data))


def read_depth(path: Path) -> np.ndarray:
    return as_depth(read_image(path), path)


def read_color(path: Path) -> Photo:
    return as_color(read_image(path), path)


def image_of(values: np.ndarray) -> Photo | np.ndarray:
    """RGB has three axes, and depth two."""
    return Photo(values) if values.ndim == 3 else values


def as_depth(image: Photo | np.ndarray, path: Path) -> np.ndarray:
    if isinstance(image, Photo):
        raise InputError(
            f"{path}: an 8-bit or colour image holds no distances, so it cannot be depth; "
            "give the sensor's raw depth as a one-channel 16-bit or float image"
        )
    return image


def as_color(image: Photo | np.ndarray, path: Path) -> Photo:
    if not isinstance(image, Photo):
        raise InputError(
            f"{path}: one channel of 16 bits or more is depth, but a photo belongs here; "
            "keep depth in a depth/ folder, or give it after --depth"
        )
    return image


def check_size(width: int, height: int) -> None:
    if width * height > LARGEST_MEGAPIXELS * 10**6:
        raise InputError(_TOO_LARGE)


def _load(file: Path | BytesIO) -> Photo | np.ndarray:
    with _opened(file) as image:
        exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode in _DEPTH_MODES:
            return np.asarray(image)
        return Photo(_rgb(image), _exif_camera(exif, *image.size))


def _rgb(image: Image.Image) -> np.ndarray:
    """White where it is transparent, as a viewer shows it."""
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"))
        return np.where(rgba[..., 3:] == 0, np.uint8(255), rgba[..., :3])
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _exif_camera(exif: dict[int, Any], width: int, height: int) -> Camera | None:
    lens = exif.get(ExifTags.Base.FocalLengthIn35mmFilm, 0)
    if lens not in _LENSES:
        return None
    taken = [exif.get(tag) for tag in (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight)]
    short, long = sorted(side if isinstance(side, int) else 0 for side in taken)
    own_short, own_long = sorted((width, height))
    # The lens is that of the photo as taken. One of another shape was cut from it, not resized.
    is_inside = own_short <= short and own_long <= long
    if is_inside and abs(own_short * long - own_long * short) > short + long:
        lens *= math.hypot(short, long) / math.hypot(width, height)
    return Camera.guess(width, height, float(lens))


@contextmanager
def _opened(file: Path | BytesIO) -> Iterator[Image.Image]:
    """A single image within the size limit."""
    formats = [*FORMATS.values(), "AVIF"]
    if isinstance(file, Path) and file.suffix.lower() in _HEIF_SUFFIXES:
        with needs_extra("heic"):
            from pillow_heif import register_heif_opener
        register_heif_opener(thumbnails=False)
        formats.append("HEIF")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=formats) as image,
        ):
            check_size(*image.size)
            # A phone's JPEG (MPO) or HEIC often carries a preview or a gain map after the photo.
            if getattr(image, "is_animated", False) and image.format not in ("MPO", "HEIF"):
                raise InputError("holds several frames; save each as a file of its own")
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise InputError(
            "truncated, or not an image; give a JPEG, PNG, WebP, TIFF, BMP, AVIF or HEIC"
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({error})"
        raise InputError(f"{cause}; check the file, or copy it again") from error


def write_image(path: Path, image: np.ndarray, is_drawing: bool = False) -> None:
    """RGB or depth, in the format that the suffix names. A PNG records that it `is_drawing`."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: not an image's name; end it in one of {', '.join(FORMATS)}")
    notes = PngImagePlugin.PngInfo()
    if is_drawing:
        notes.add_text("Software", "topohand")
    with atomic_write(path) as file:
        image_format = FORMATS[path.suffix.lower()]
        Image.fromarray(image).save(file, image_format, compress_level=1, pnginfo=notes)


def is_drawing(path: Path) -> bool:
    """Whether this is a PNG that `write_image` wrote as a drawing."""
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        return image.mode == "RGB" and image.info.get("Software") == "topohand"
    return False
