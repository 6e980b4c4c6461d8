"""Reads videos as a player shows them, and writes ones that a browser plays."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from topohand.errors import InputError, decoding, error_context, needs_extra
from topohand.io.atomic import atomic_path
from topohand.io.clock import Clock
from topohand.io.images import check_size

with needs_extra("video"):
    import av

Item = TypeVar("Item")

# Whatever its name, FFmpeg would take a playlist for one, and open what it lists.
_ONLY_VIDEO_FILES = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv",
    "protocol_whitelist": "file",
}
_DECODING_TIMES_ONLY = ("avi", "asf")
"""These store no time of showing. FFmpeg's guess at one is out of order if there are B-frames."""
_BROADCAST = ("mpegts", "mpeg")
"""These begin at any time, and a player counts from there."""
_SHORTFALL = 0.1
"""Seconds, beyond two frames, by which a whole video may end before its stated duration."""
_LONGEST_DELAY = 64
"""Packets that a decoder may take in before it gives the frame of the first."""
_TICK = Fraction(1, 1000)
"""Seconds."""
_SEEKABLE = {"g": "4", "bf": "0"}
_ENCODERS = {
    ".mp4": ("libx264", {"preset": "veryfast", "crf": "20"}, {"movflags": "faststart"}),
    ".webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"}, {}),
}


def video_frames(path: Path, threaded: bool) -> Iterator[tuple[float | None, np.ndarray]]:
    """Each frame's time, with upright RGB, or with depth if the video is 16-bit grey."""
    with (
        error_context(path),
        decoding("a video in a format such as MP4, MOV, MKV, WebM, AVI or MTS"),
        av.open(f"file:{path}", options=_ONLY_VIDEO_FILES) as container,
    ):
        if (stream := container.streams.best("video")) is None:
            raise InputError("has no images; give a video")
        assert isinstance(stream, av.VideoStream)
        decoder = stream.codec_context
        check_size(decoder.width, decoder.height)
        decoder.thread_type, decoder.thread_count = "AUTO", 0 if threaded else 1
        end, frames, aspect = 0.0, 0, float(stream.sample_aspect_ratio or 1)
        kind, tick, waiting = container.format.name, stream.time_base or 0, deque[int]()
        start = (stream.start_time or 0) if kind in _BROADCAST else 0
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                if packet.is_corrupt:
                    raise InputError(f"truncated or damaged at {end:.2f} s; copy it again")
                if kind in _DECODING_TIMES_ONLY and packet.dts is not None:
                    waiting.append(packet.dts)
                for frame in _decode(decoder, packet, has_begun=frames > 0):
                    frames += 1
                    ticks = waiting.popleft() if waiting else frame.pts
                    time = None if ticks is None else float((ticks - start) * tick)
                    yield time, _as_shown(frame, aspect, threaded)
        # FFmpeg takes a cut for the end.
        duration = (container.duration or 0) / av.time_base
        if not frames or end + 2 * duration / max(frames, 30 * duration) + _SHORTFALL < duration:
            raise InputError(f"truncated after {end:.2f} of {duration:.2f} s; copy it again")


def decoded_packets(
    packets: Iterable[tuple[float, bytes, Item]], codec: str
) -> Iterator[tuple[float, np.ndarray, Item]]:
    """A bare stream, given as a time, a frame's bytes and anything else that belongs to it."""
    with decoding(f"{codec} video, a frame to each message"):
        decoder = av.CodecContext.create(codec, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        waiting: dict[int, tuple[float, Item]] = {}
        has_begun = False
        for index, entry in enumerate(chain(packets, [None])):
            packet = None
            if entry and not entry[1]:
                continue
            if entry:
                packet, waiting[index] = av.Packet(entry[1]), (entry[0], entry[2])
                packet.pts = index
            for frame in _decode(decoder, packet, has_begun):
                check_size(frame.width, frame.height)
                if not (has_begun and decoder.has_b_frames):
                    # Earlier packets gave no frame, and now never will.
                    waiting = {x: y for x, y in waiting.items() if x >= (frame.pts or 0)}
                time, item = waiting.pop(min(waiting, key=lambda x: waiting[x][0]))
                has_begun = True
                yield time, frame.to_ndarray(format="rgb24"), item
            if len(waiting) > _LONGEST_DELAY:
                del waiting[min(waiting)]
        if not has_begun:
            raise InputError("has no key frame, so none of it can be decoded; record for longer")


def _decode(
    decoder: av.VideoCodecContext, packet: av.Packet | None, has_begun: bool
) -> list[av.VideoFrame]:
    """A recording of a running stream begins with packets that precede its first key frame."""
    with nullcontext() if has_begun else suppress(av.InvalidDataError):
        return decoder.decode(packet)
    return []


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
def writing_video(
    path: Path, threaded: bool, fps: int | None = None
) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yields the function that adds an RGB image at a time. All take the size of the first.

    With `fps` it is for training: times are exact multiples of a frame's, and any is quick to seek.
    """
    suffix = path.suffix.lower()
    codec, settings, layout = _ENCODERS[suffix]
    unit, settings = (Fraction(1, fps), settings | _SEEKABLE) if fps else (_TICK, settings)
    with (
        atomic_path(path) as partial,
        av.open(f"file:{partial}", "w", suffix[1:], container_options=layout) as container,
    ):
        stream = container.add_stream(codec, fps or 30, settings, time_base=unit)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 0 if threaded else 1
        # What the conversion from RGB does. Untold, a browser assumes another for large images.
        encoder.colorspace = av.video.reformatter.Colorspace.ITU601
        clock, tick = Clock(), -1

        def write(image: np.ndarray, seconds: float) -> None:
            nonlocal tick
            if tick < 0:
                encoder.height, encoder.width = (side + side % 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = tick = max(round(clock.advance(seconds).elapsed / unit), tick + 1)
            frame.time_base = unit
            container.mux(stream.encode(frame))

        try:
            yield write
        finally:
            if tick >= 0:
                container.mux(stream.encode())
