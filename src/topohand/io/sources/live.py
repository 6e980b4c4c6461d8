"""Webcams and RealSense cameras."""

import re
import time
from pathlib import Path
from typing import Any

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError, error_context, needs_extra
from topohand.io.sources.stream import RawFrame, RawFrames, Stream

_WEBCAM = re.compile(r"webcam|(?:webcam:|/dev/video)?(\d{1,3})")
_REALSENSE = re.compile(r"realsense(?::(\w+))?")


def live_stream(name: str) -> Stream | None:
    """None if `name` is not a camera's."""
    if webcam := _WEBCAM.fullmatch(name):
        return Stream(lambda _: _webcam(Path(name), int(webcam[1] or 0)), is_live=True)
    if realsense := _REALSENSE.fullmatch(name):
        return Stream(lambda _: _realsense(Path(name), realsense[1]), is_live=True)
    return None


def _webcam(name: Path, index: int) -> RawFrames:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    device = cv2.VideoCapture(index)
    try:
        while (read := device.read())[0]:
            yield RawFrame(name, cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), None, time.time())
    finally:
        device.release()
    raise InputError(
        f"{name}: gives no image; check that it is plugged in, allowed, and not in use"
    )


def _realsense(name: Path, serial: str | None) -> RawFrames:
    with error_context(name), needs_extra("realsense"):
        import pyrealsense2 as rs

    config, pipeline = rs.config(), rs.pipeline()
    if serial:
        config.enable_device(serial)
    # 0 is any frame rate. Without it, the format would be taken for the index of a stream.
    config.enable_stream(rs.stream.color, rs.format.rgb8, 0)
    config.enable_stream(rs.stream.depth, rs.format.z16, 0)
    try:
        profile = pipeline.start(config)
        try:
            camera = _rgbd_camera(
                *(profile.get_stream(x) for x in (rs.stream.color, rs.stream.depth))
            )
            scale = profile.get_device().first_depth_sensor().get_depth_scale()
            while True:
                frames = pipeline.wait_for_frames()
                both = frames.get_color_frame(), frames.get_depth_frame()
                if all(both):
                    # Copied, since the driver has only a few buffers to lend.
                    color, depth = (np.array(frame.get_data()) for frame in both)
                    seconds = both[0].get_timestamp() / 1000
                    yield RawFrame(name, color, depth, seconds, camera, depth_scale=scale)
        finally:
            pipeline.stop()
    except RuntimeError as error:
        raise InputError(f"{name}: {error}; check that it is plugged in and not in use") from error


def _rgbd_camera(color: Any, depth: Any) -> Camera:
    def described(stream: Any) -> dict[str, Any]:
        lens = stream.as_video_stream_profile().get_intrinsics()
        names = ("width", "height", "fx", "fy", "ppx", "ppy", "coeffs")
        return {name: getattr(lens, name) for name in names} | {"model": str(lens.model)}

    offset, pose = depth.get_extrinsics_to(color), np.eye(4)
    pose[:3] = np.c_[np.reshape(offset.rotation, (3, 3)).T, offset.translation]
    sensor = {"depth_camera": described(depth), "color_from_depth": pose}
    return Camera.from_dict(described(color) | sensor)
