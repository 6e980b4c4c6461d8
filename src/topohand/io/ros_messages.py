"""Images and cameras from ROS messages, whether a bag's or a running node's."""

import re
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.io.images import Photo, check_size, decode_image

_DEPTHS = {"16uc1": "u2", "mono16": "u2", "z16": "u2", "32fc1": "f4"}
# Channels, and OpenCV's conversion. It names a Bayer pattern by other pixels than ROS does.
_COLORS = {
    "rgb8": (3, None),
    "bgr8": (3, "BGR2RGB"),
    "8uc3": (3, "BGR2RGB"),
    "rgba8": (4, "RGBA2RGB"),
    "bgra8": (4, "BGRA2RGB"),
    "mono8": (1, "GRAY2RGB"),
    "8uc1": (1, "GRAY2RGB"),
    "yuv422": (2, "YUV2RGB_UYVY"),
    "uyvy": (2, "YUV2RGB_UYVY"),
    "yuv422_yuy2": (2, "YUV2RGB_YUY2"),
    "yuyv": (2, "YUV2RGB_YUY2"),
    "bayer_rggb8": (1, "BayerBG2RGB"),
    "bayer_bggr8": (1, "BayerRG2RGB"),
    "bayer_gbrg8": (1, "BayerGR2RGB"),
    "bayer_grbg8": (1, "BayerGB2RGB"),
}
_DEPTH_HEADER = 12
"""Bytes before the PNG of a compressedDepth message: an integer and two floats."""


def picture_from(message: Any) -> np.ndarray:
    """An `Image` or a `CompressedImage`, as RGB or as depth with two axes."""
    if hasattr(message, "format"):
        return _decompressed(bytes(message.data), message.format.lower())
    encoding, height, width = message.encoding.lower(), message.height, message.width
    if encoding not in _DEPTHS | _COLORS:
        raise InputError(f"has the encoding {message.encoding!r}; record rgb8, 16UC1 or 32FC1")
    check_size(width, height)
    channels, conversion = _COLORS.get(encoding, (1, None))
    dtype = np.dtype("<>"[bool(message.is_bigendian)] + _DEPTHS.get(encoding, "u1"))
    data, used = np.frombuffer(message.data, np.uint8), width * channels * dtype.itemsize
    if not (height and 0 < used <= message.step and len(data) == height * message.step):
        raise InputError(f"has {len(data)} bytes, which do not make {width} x {height} {encoding}")
    values = data.reshape(height, -1)[:, :used].view(dtype)
    if encoding in _DEPTHS:
        return values.astype(dtype.newbyteorder("="), copy=False)
    values = values.reshape(height, width, channels)
    if conversion is None:
        return values
    import cv2

    try:
        return cv2.cvtColor(values, getattr(cv2, f"COLOR_{conversion}"))
    except cv2.error as error:
        raise InputError(f"{width} x {height} is not a size that {encoding} can have") from error


def _decompressed(data: bytes, description: str) -> np.ndarray:
    if "rvl" in description or "h26" in description:
        raise InputError(f"is compressed as {description!r}; record it raw, or as PNG or JPEG")
    has_header = "compresseddepth" in description
    image = decode_image(data[_DEPTH_HEADER:] if has_header else data)
    if isinstance(image, Photo):
        if re.match("16uc1|32fc1", description):
            raise InputError("is depth squeezed into 8 bits; record it raw or as compressedDepth")
        # OpenCV wrote the file, and took the channels for blue, green and red.
        return image.values[..., ::-1] if "compressed rgb" in description else image.values
    if has_header and description.startswith("32fc1"):
        numerator, offset = np.frombuffer(data, "<f4", 2, 4)
        with np.errstate(all="ignore"):
            return np.where(image > 0, numerator / (image.astype("f4") - offset), 0)
    return image


def camera_from(info: Any, rectified: bool = False) -> Camera | None:
    """A `CameraInfo`; None if it is uncalibrated. `rectified` images have another matrix."""
    matrix, projection, distortion = (
        list(getattr(info, name if hasattr(info, name) else name.upper())) for name in "kpd"
    )
    if not matrix[0]:
        return None
    size = {"width": info.width, "height": info.height} if info.width else {}
    if rectified:
        return Camera.from_dict({"k": projection if projection[0] else matrix} | size)
    return Camera.from_dict({"k": matrix, "d": distortion, "model": info.distortion_model} | size)
