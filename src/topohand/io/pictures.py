"""Reading and writing depth pictures and photos."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from topohand.errors import InputError
from topohand.io.files import replacing

FORMATS = {
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".webp": "WEBP",
    ".bmp": "BMP",
}
LARGEST_MEGAPIXELS = 128
_DEPTH_MODES = ("I;16", "I;16L", "I;16B", "I", "F")
_LENSES = range(8, 5000)
"""Millimetres. Cameras write 0 for "unknown"."""


@dataclass(frozen=True)
class Photo:
    values: UInt8[np.ndarray, "height width 3"]
    """RGB, upright."""
    millimetres: float | None
    """The 35 mm-equivalent focal length, if the file gives one."""


def holds_depth(path: Path) -> bool:
    """One channel of 16 bits or more is depth; any other picture is a photo."""
    with _opened(path) as picture:
        return picture.mode in _DEPTH_MODES


def read_depth(path: Path) -> np.ndarray:
    """A one-channel 16-bit, 32-bit or float picture, in the unit it was saved in."""
    with _opened(path) as picture:
        if picture.mode not in _DEPTH_MODES:
            raise InputError(
                f"{path}: an 8-bit or colour picture holds no distances, so it cannot be depth; "
                "give the sensor's raw depth as a one-channel 16-bit or float picture"
            )
        return np.asarray(picture)


def read_color(path: Path) -> Photo:
    """A photo as a viewer shows it: turned by its EXIF, and white where it is transparent."""
    with _opened(path) as picture:
        if picture.mode in _DEPTH_MODES:
            raise InputError(
                f"{path}: one channel of 16 bits or more is depth, but a photo belongs here; "
                "keep depth in a depth/ folder, or give it after --depth"
            )
        lens = picture.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.has_transparency_data:
            rgba = np.asarray(picture.convert("RGBA"))
            values = np.where(rgba[..., 3:] == 0, np.uint8(255), rgba[..., :3])
        else:
            values = np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
        return Photo(values, float(lens) if lens and lens in _LENSES else None)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """A single picture within the size limit. What goes wrong in the block names the file."""
    too_large = f"{path}: over the limit of {LARGEST_MEGAPIXELS} megapixels; shrink the picture"
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=[*FORMATS.values()]) as picture,
        ):
            if picture.width * picture.height > LARGEST_MEGAPIXELS * 10**6:
                raise InputError(too_large)
            # A phone's JPEG (MPO) often carries a preview or a gain map after the photo.
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise InputError(f"{path}: holds several frames; save each as a file of its own")
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: truncated, or not a picture; give a JPEG, PNG, WebP, TIFF or BMP"
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({error})"
        raise InputError(f"{path}: {cause}; check the file, or copy it again") from error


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
