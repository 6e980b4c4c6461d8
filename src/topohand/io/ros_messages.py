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
_COLORS |= {f"{x[:-1]}16": y for x, y in _COLORS.items() if x.startswith(("rgb", "bgr", "bayer"))}
_VIDEO_CODECS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
_DEPTH_HEADER = 12
"""Bytes before the PNG of a compressedDepth message: an integer and two floats."""


def picture_from(message: Any) -> np.ndarray:
    """An `Image` or a `CompressedImage`, as RGB. Depth and `mono16` have two axes."""
    encoding = encoding_of(message)
    if hasattr(message, "format"):
        return _decompressed(bytes(message.data), message.format.lower(), encoding)
    height, width = message.height, message.width
    if encoding not in _DEPTHS | _COLORS:
        raise InputError(f"has the encoding {message.encoding!r}; record rgb8, 16UC1 or 32FC1")
    check_size(width, height)
    channels, _ = _COLORS.get(encoding, (1, None))
    kind = _DEPTHS.get(encoding, "u2" if encoding.endswith("16") else "u1")
    dtype = np.dtype("<>"[bool(getattr(message, "is_bigendian", False))] + kind)
    data, used = np.frombuffer(message.data, np.uint8), width * channels * dtype.itemsize
    if not (height and 0 < used <= message.step and len(data) == height * message.step):
        raise InputError(f"has {len(data)} bytes, which do not make {width} x {height} {encoding}")
    values = data.reshape(height, -1)[:, :used].view(dtype)
    if encoding in _DEPTHS:
        return values.astype(dtype.newbyteorder("="), copy=False)
    return _rgb(values.reshape(height, width, channels), encoding)


def encoding_of(message: Any) -> str:
    """In lower case. For a compressed image, it is the first part of the format."""
    return (
        (getattr(message, "encoding", None) or getattr(message, "format", "")).lower().split(";")[0]
    )


def video_codec(message: Any) -> str | None:
    """FFmpeg's name for it, if the message is a packet of a video and no image by itself."""
    words = re.findall(r"\w+", getattr(message, "format", "").lower().replace(".", ""))
    return next((_VIDEO_CODECS[word] for word in words if word in _VIDEO_CODECS), None)


def eight_bit(values: np.ndarray) -> np.ndarray:
    """Sensors fill 10, 12, 14 or all 16 bits, and no message says which."""
    bits = max(int(values.max()).bit_length(), 8)
    return (values >> (bits + bits % 2 - 8)).astype(np.uint8)


def _rgb(values: np.ndarray, encoding: str) -> np.ndarray:
    values = values if values.dtype == np.uint8 else eight_bit(values)
    if (conversion := _COLORS[encoding][1]) is None:
        return values
    import cv2

    try:
        return cv2.cvtColor(values, getattr(cv2, f"COLOR_{conversion}"))
    except cv2.error as error:
        height, width = values.shape[:2]
        raise InputError(f"{width} x {height} is not a size that {encoding} can have") from error


def _decompressed(data: bytes, description: str, encoding: str) -> np.ndarray:
    if "rvl" in description or "h26" in description:
        raise InputError(f"is compressed as {description!r}; record it raw, or as PNG or JPEG")
    has_header = "compresseddepth" in description
    image = decode_image(data[_DEPTH_HEADER:] if has_header else data)
    # The mosaic is compressed as a grey image, unless the format ends in a colour encoding.
    if (
        encoding.startswith("bayer")
        and encoding in _COLORS
        and not re.search(" (bgr|rgb)", description)
    ):
        return _rgb(image.values[..., 0].copy() if isinstance(image, Photo) else image, encoding)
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


def camera_from(
    info: Any, rectified: bool = False, size: tuple[int, int] | None = None
) -> Camera | None:
    """A `CameraInfo`; None if it is uncalibrated. `rectified` images have another matrix.

    Binning and the region of interest apply, unless the images' `size` is the whole sensor's.
    """
    matrix, projection = matrix_of(info, "k"), matrix_of(info, "p")
    if not (matrix[0] or (rectified and projection[0])):
        return None
    entries = {"width": info.width, "height": info.height} if info.width else {}
    if hasattr(info, "roi") and size != (info.width, info.height):
        region = {x: getattr(info.roi, x) for x in ("x_offset", "y_offset", "width", "height")}
        entries |= {"binning_x": info.binning_x, "binning_y": info.binning_y, "roi": region}
    if rectified:
        return Camera.from_dict({"k": projection if projection[0] else matrix} | entries)
    lens = {"d": matrix_of(info, "d"), "distortion_model": info.distortion_model}
    return Camera.from_dict({"k": matrix} | lens | entries)


def matrix_of(info: Any, name: str) -> list[float]:
    """A `CameraInfo`'s d, k, r or p, flat. ROS 1 spells them in capitals."""
    return list(getattr(info, name if hasattr(info, name) else name.upper()))


def pose_from(transform: Any) -> tuple[float, ...]:
    """A `Transform` as tx, ty, tz, qx, qy, qz, qw."""
    shift, turn = transform.translation, transform.rotation
    return shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
