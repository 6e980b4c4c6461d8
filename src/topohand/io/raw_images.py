"""Images in no image format: NumPy's .npy, and the .raw depth of RealSense's viewer."""

from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError, decoding, error_context
from topohand.images.color import rgb_array
from topohand.images.depth import depth_array
from topohand.io.images import check_size


def stacked_frames(path: Path) -> int | None:
    """How many images an .npy holds along its first axis; None if it is one image."""
    shape = _mapped(path).shape
    return shape[0] if len(shape) == 4 or (len(shape) == 3 and shape[2] > 4) else None


def read_npy(path: Path, index: int | None = None) -> np.ndarray:
    """RGB if it has 8 bits, and else depth. `index` picks from a stack."""
    values = _mapped(path) if index is None else _mapped(path)[index]
    with error_context(path):
        if values.ndim < 2:
            raise InputError(f"has the shape {values.shape}, so it is no image")
        check_size(*values.shape[:2])
        return np.array(rgb_array(values) if values.dtype == np.uint8 else depth_array(values))


def _mapped(path: Path) -> np.ndarray:
    """Mapping reads the header alone, and refuses pickled objects."""
    with error_context(path), decoding("an array of numbers from numpy.save"):
        return np.lib.format.open_memmap(path, "r")


def snapshot_metadata(raw: Path) -> Path | None:
    """The CSV that the viewer saves beside a .raw."""
    endings = ("_metadata.csv", "_metadata.CSV", ".csv", ".CSV")
    return next(filter(Path.is_file, (raw.with_name(raw.stem + x) for x in endings)), None)


def read_raw(path: Path, camera: Camera | None) -> tuple[np.ndarray, Camera | None]:
    """The depth, and the camera of its CSV. Without one, the size comes from `camera`."""
    own = Camera.load(file) if (file := snapshot_metadata(path)) else None
    camera = own or camera
    camera = camera and (camera.depth_camera or camera)
    with error_context(path):
        if not (camera and camera.width and camera.height):
            raise InputError(
                f"does not record its size; keep {path.stem}_metadata.csv beside it, or give a "
                "camera file with a width and a height"
            )
        check_size(camera.width, camera.height)
        if (found := path.stat().st_size) != (wanted := 2 * camera.width * camera.height):
            raise InputError(
                f"has {found} bytes, but {camera.width} x {camera.height} pixels of 16-bit depth "
                f"take {wanted}; it is truncated, or is not depth"
            )
    return np.fromfile(path, "<u2").reshape(camera.height, camera.width), own
