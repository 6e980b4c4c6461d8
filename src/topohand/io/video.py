"""Reads videos as a player shows them, and writes ones that a browser plays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from topohand.errors import InputError, decoding, error_context, needs_extra
from topohand.io.atomic import atomic_path
from topohand.io.images import check_size

with needs_extra("video"):
    import av

# Whatever its name, FFmpeg would take a playlist for one, and open what it lists.
_ONLY_VIDEO_FILES = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
_SHORTFALL = 0.1
"""Seconds, beyond two frames, by which a whole video may end before its stated duration."""
_TICK, _SET_BACK = Fraction(1, 1000), 1000
"""Seconds; and the ticks by which a clock must go back to count as begun again."""
_ENCODERS = {
    ".mp4": ("libx264", {"preset": "veryfast", "crf": "20"}, {"movflags": "faststart"}),
    ".webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"}, {}),
}


def video_frames(path: Path, threaded: bool) -> Iterator[tuple[float | None, np.ndarray]]:
    """Each frame's time, with upright RGB, or with depth if the video is 16-bit grey."""
    with (
        error_context(path),
        decoding("a video in MP4, MOV, MKV, WebM or AVI"),
        av.open(f"file:{path}", options=_ONLY_VIDEO_FILES) as container,
    ):
        if (stream := container.streams.best("video")) is None:
            raise InputError("has no images; give a video")
        assert isinstance(stream, av.VideoStream)
        decoder = stream.codec_context
        check_size(decoder.width, decoder.height)
        decoder.thread_type, decoder.thread_count = "AUTO", 0 if threaded else 1
        end, frames, aspect = 0.0, 0, float(stream.sample_aspect_ratio or 1)
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                if packet.is_corrupt:
                    raise InputError(f"truncated or damaged at {end:.2f} s; copy it again")
                for frame in stream.decode(packet):
                    frames += 1
                    yield frame.time, _as_shown(frame, aspect, threaded)
        # FFmpeg takes a cut for the end.
        duration = (container.duration or 0) / av.time_base
        if not frames or end + 2 * duration / max(frames, 30 * duration) + _SHORTFALL < duration:
            raise InputError(f"truncated after {end:.2f} of {duration:.2f} s; copy it again")


def _as_shown(frame: av.VideoFrame, aspect: float, threaded: bool) -> np.ndarray:
    import cv2

    if frame.format.name.startswith("gray16"):
        image: np.ndarray = frame.to_ndarray().astype(np.uint16)
    else:
        width = round(frame.width * aspect)
        check_size(width, frame.height)
        image = frame.to_ndarray(format="rgb24", width=width, threads=0 if threaded else 1)
    if (display := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(display), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        image, a, d = cv2.transpose(image), c, b
    flips = {(True, False): 1, (False, True): 0, (True, True): -1}
    return cv2.flip(image, flips[a < 0, d < 0]) if a < 0 or d < 0 else image


@contextmanager
def writing_video(path: Path, threaded: bool) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yields the function that adds an RGB image at a time. All take the size of the first."""
    suffix = path.suffix.lower()
    codec, settings, layout = _ENCODERS[suffix]
    with (
        atomic_path(path) as partial,
        av.open(f"file:{partial}", "w", suffix[1:], container_options=layout) as container,
    ):
        stream = container.add_stream(codec, 30, settings, time_base=_TICK)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 0 if threaded else 1
        # What the conversion from RGB does. Untold, a browser assumes another for large images.
        encoder.colorspace = av.video.reformatter.Colorspace.ITU601
        start, tick = None, -1

        def write(image: np.ndarray, seconds: float) -> None:
            nonlocal start, tick
            if start is None or seconds < start + (tick - _SET_BACK) * _TICK:
                start = seconds - (tick + 1) * _TICK
            if tick < 0:
                encoder.height, encoder.width = (side + side % 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = tick = max(round((seconds - start) / _TICK), tick + 1)
            frame.time_base = _TICK
            container.mux(stream.encode(frame))

        try:
            yield write
        finally:
            if tick >= 0:
                container.mux(stream.encode())
