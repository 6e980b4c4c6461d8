"""Reading depth pictures and writing pictures of any kind."""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin, UnidentifiedImageError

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
LARGEST_MEGAPIXELS = 64
_DEPTH_MODES = ("I;16", "I;16L", "I;16B", "I", "F")


def read_depth(path: Path) -> np.ndarray:
    """A one-channel 16-bit, 32-bit or float picture, in the unit it was saved in."""
    too_large = f"{path}: over the limit of {LARGEST_MEGAPIXELS} megapixels; shrink the picture"
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=[*FORMATS.values()]) as picture,
        ):
            if picture.width * picture.height > LARGEST_MEGAPIXELS * 10**6:
                raise InputError(too_large)
            if picture.mode not in _DEPTH_MODES:
                raise InputError(
                    f"{path}: an 8-bit or colour picture holds no distances, and topohand needs "
                    "depth; give the sensor's raw depth as a one-channel 16-bit or float picture"
                )
            if getattr(picture, "is_animated", False):
                raise InputError(f"{path}: holds several frames; save each as a file of its own")
            return np.asarray(picture)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: truncated, or not a picture; give depth as PNG or TIFF"
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({error})"
        raise InputError(f"{path}: {cause}; check the file, or copy it again") from error


def write_picture(path: Path, picture: np.ndarray) -> None:
    """RGB, or one-channel depth, in the format that the suffix names."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: not a picture's name; end it in one of {', '.join(FORMATS)}")
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", "topohand")
    with replacing(path) as file:
        image_format = FORMATS[path.suffix.lower()]
        Image.fromarray(picture).save(file, image_format, compress_level=1, pnginfo=notes)


def is_drawing(path: Path) -> bool:
    """Whether this is a colour PNG that `write_picture` wrote."""
    with suppress(OSError), Image.open(path, formats=["PNG"]) as picture:
        return picture.mode == "RGB" and picture.info.get("Software") == "topohand"
    return False
