"""What each of a bag's image topics holds. Its messages decide, and then its name's whole words."""

import re
from dataclasses import dataclass
from typing import Literal

from topohand.errors import InputError, error_context
from topohand.io.ros_messages import encoding_of, picture_from, video_codec
from topohand.io.sources.names import words_of
from topohand.io.sources.rosbag.reader import Bag, frame_of

Kind = Literal["color", "grey", "depth", "other"]

IMAGE_TYPES = (
    *("sensor_msgs/Image", "sensor_msgs/CompressedImage"),
    *("foxglove_msgs/RawImage", "foxglove_msgs/CompressedImage", "foxglove_msgs/CompressedVideo"),
)
_ROLES = dict.fromkeys(("color", "colour", "rgb"), "color") | {"depth": "depth", "range": "depth"}
_NOT_SEEN = {"ir", "infra", "infrared", "confidence", "disparity", "mask", "masks", "masked"}
_NOT_SEEN |= {"seg", "segment", "segments", "segmented", "segmentation"}
_DEVICE = {"cam", "camera"}
_RECTIFIED = {"rect", "rectified", "undistorted", "undistort", "undist"}
_STAGE = re.compile(
    r"(/(image(_(raw|rect|rectified|undistorted|color|mono|gray))*|data))?(/compressed(Depth)?)?$"
)


@dataclass(frozen=True)
class ImageTopic:
    name: str
    kind: Kind
    frame: str
    """Its tf frame; empty if it names none."""
    size: tuple[int, int] | None = None
    fault: str | None = None
    is_for_viewing: bool = False
    """A video, or one of Foxglove's types. Beside a driver's own images, it is their preview."""

    @property
    def stem(self) -> str:
        """The same for a camera's raw, rectified and compressed images."""
        return _STAGE.sub("", self.name, count=1)

    @property
    def is_rectified(self) -> bool:
        """By its name, since no field of a message records it."""
        return not _RECTIFIED.isdisjoint(words_of(self.name))

    @property
    def is_named_aligned(self) -> bool:
        """As depth_registered is, or aligned_depth_to_color, or rgb_to_depth."""
        words = words_of(self.name)
        return {"to", "depth"} <= {*words} or "aligned" in words or "registered" in words


def image_topics(bag: Bag) -> list[ImageTopic]:
    return [_examined(bag, name) for name in bag.topics(*IMAGE_TYPES) if bag.first(name)]


def role_in(name: str) -> str | None:
    """Colour, depth or other, by the last telling part of the name. Namespaces do not count."""
    weak = None
    for words in map(words_of, reversed(name.split("/"))):
        if _NOT_SEEN.intersection(words):
            return "other"
        role = next((_ROLES[word] for word in words if word in _ROLES), None)
        is_device = bool(_DEVICE.intersection(words)) and "info" not in words
        # depth/image_rect_color is no colour camera, and depth_camera/image_raw may be one.
        if role and not (is_device or (role == "color" and words[0] == "image")):
            return role
        weak = weak or (role if role == "color" else None)
        if is_device:
            break
    return weak


def _examined(bag: Bag, name: str) -> ImageTopic:
    message, role = bag.first(name), role_in(name)
    frame, encoding = frame_of(message), encoding_of(message)
    size, fault, has_one_channel = None, None, role == "depth"
    try:
        with error_context(name):
            if video_codec(message):
                has_one_channel = False
            else:
                image = picture_from(message)
                size, has_one_channel = (image.shape[1], image.shape[0]), image.ndim == 2
    except InputError as error:
        fault = str(error)
    # By REP 118 depth is 16UC1, and mono16 is brightness. Some drivers label depth so all the same.
    is_named_depth = role == "depth" or (role is None and "depth" in words_of(name))
    kind: Kind = "grey" if encoding in ("mono8", "8uc1", "mono16") else "color"
    if role == "other" or (role == "depth" and not has_one_channel):
        kind = "other"
    elif has_one_channel and (encoding != "mono16" or is_named_depth):
        kind = "depth"
    is_for_viewing = bool(video_codec(message)) or bag.types[name].startswith("foxglove")
    return ImageTopic(name, kind, frame, size, fault, is_for_viewing)
