"""The front door: checks what the caller gives, picks a backend, and answers in their frame."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from topohand.arrays import Array
from topohand.camera import Camera
from topohand.errors import InputError, error_context, needs_extra
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.hand import Hand
from topohand.images.frame import Frame
from topohand.io.mano import read_mano
from topohand.io.results.schema import Row
from topohand.io.sources.source import Frames, Source
from topohand.io.sources.stream import RawFrame
from topohand.runtime.batching import BatchingPool, usable_cores
from topohand.runtime.depth_check import DepthCheck
from topohand.runtime.estimate import HandEstimate
from topohand.runtime.held_objects import HeldObjects
from topohand.runtime.networks import Backend, ModelSet, Network
from topohand.runtime.reporting import Reporter
from topohand.runtime.search.interface import HandSearch
from topohand.runtime.search.rgbd import Search
from topohand.runtime.tracking.lookahead import look_ahead
from topohand.runtime.tracking.tracks import Tracks

Device = Literal["auto", "cpu", "cuda"]

_SHORTEST_HAND, _LONGEST_HAND = 0.05, 0.4
_MOST_CPU_THREADS, _GPU_THREADS = 4, 16
"""Python's share of the work leaves little for more CPU threads. On a GPU each fills a batch."""


class HandTracker:
    """Finds hands in colour, depth or both: in stills with `detect`, or in a clip with `track`.

    `predict` does either for a whole file or a live camera.

    Args:
        camera: A `Camera`, a camera file or a 3 x 3 matrix. It is needed for depth; colour without
            one is taken to have a normal lens.
        max_hands: The most hands to report in a frame.
        mesh: Also give each hand a `mesh`.
        objects: Also give each hand its `held_object`. This needs colour.
        depth_scale: Metres per unit. Without it, integers are millimetres and floats are metres.
        hand_length: Metres from the wrist to the middle fingertip. It sets the distance where
            there is no depth; without it, the hand is an average adult's.
        model: A weights file from `topohand export`, or a folder of them, in place of shipped ones.
        hand_model: Your MANO_RIGHT.pkl. Meshes and their parameters are then MANO's.
        device: "auto" is the CPU, where the shipped networks need a few milliseconds.
        compiled: On "cuda", also fuse the networks' kernels. That takes minutes the first time.
        threads: The most that work at once: on the hands of a frame, or on a folder's stills.
        side: Report only hands of this side, and settle any doubt for it.
        mirrored: The images are mirror images. Sides and 3D are then the real ones.
        causal: `predict` gives a recording as a live camera would, without looking ahead.
        fill: `predict` interpolates a hand across short gaps in a recording.
    """

    def __init__(
        self,
        camera: Camera | str | PathLike[str] | Array | None = None,
        *,
        max_hands: int = 2,
        mesh: bool = False,
        objects: bool = False,
        depth_scale: float | None = None,
        hand_length: float | None = None,
        model: str | PathLike[str] | None = None,
        hand_model: str | PathLike[str] | None = None,
        device: Device = "auto",
        compiled: bool = False,
        threads: int | None = None,
        side: Literal["left", "right"] | None = None,
        mirrored: bool = False,
        causal: bool = False,
        fill: bool = False,
    ) -> None:
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        if max_hands < 1:
            raise InputError(f"max_hands must be at least 1, not {max_hands}")
        if depth_scale is not None and not 0 < depth_scale < math.inf:
            raise InputError(f"depth_scale must be metres per unit, above zero, not {depth_scale}")
        if hand_length is not None and not _SHORTEST_HAND <= hand_length <= _LONGEST_HAND:
            raise InputError(
                f"hand_length must be from {_SHORTEST_HAND} to {_LONGEST_HAND} metres, not "
                f"{hand_length}; an average hand is {AVERAGE_HAND_LENGTH}"
            )
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"device must be auto, cpu or cuda, not {device!r}")
        if compiled and device != "cuda":
            raise InputError("only the device cuda is compiled; choose it, or leave compiled out")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        if side not in (None, "left", "right"):
            raise InputError(f"side must be left or right, not {side!r}")
        if causal and fill:
            raise InputError("a gap can be filled only by looking ahead; choose causal or fill")
        self._pool = BatchingPool(threads or threads_for(device))
        self._weights = ModelSet(
            None if model is None else Path(model),
            None if hand_model is None else read_mano(Path(hand_model)),
            backend_for(device, self._pool, compiled),
        )
        self.camera, self.max_hands = _as_camera(camera), max_hands
        self.depth_scale, self.hand_length = depth_scale, hand_length
        self.hand_model = self._weights.hand_model
        self.causal, self.fill, self.mirrored = causal, fill, mirrored
        self._only_left = None if side is None else side == "left"
        self._reporter = Reporter(self._weights.mesh_fitter() if mesh else None, bool(hand_length))
        self._object_network = self._weights.objects if objects else None
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy has the same settings, and begins a new clip."""
        arguments: dict[str, Any] = self._arguments | {"camera": self.camera}
        return partial(type(self), **arguments), ()

    def detect(self, color: Array | None = None, depth: Array | None = None) -> list[Hand]:
        """The hands in one still, likeliest first. It neither reads nor changes the tracks."""
        frame = self._frame(color, depth, is_still=True)
        return self._detect(self._search(frame), self.camera is not None)

    def track(
        self,
        color: Array | None = None,
        depth: Array | None = None,
        time: float | None = None,
        world_from_camera: Array | None = None,
    ) -> list[Hand]:
        """The hands in the next frame of a clip, by id. Without `time` (seconds), 30 frames/s.

        `world_from_camera` is the pose of a moving camera at this frame.
        """
        frame = self._frame(color, depth, is_still=False)
        if world_from_camera is not None:
            frame = frame.with_camera(world_from_camera=world_from_camera)
        search = self._clip_search(frame)
        estimates = self._tracks.update(search, None if time is None else float(time))
        return self._hands(search, estimates, self._held_objects, self.camera is not None)

    def predict(self, source: str | PathLike[str] | Source) -> Iterator[Row]:
        """A row for each frame of an image, folder, video, recording or camera, as a new clip."""
        with closing(self.frames_and_rows(source)) as results:
            yield from (row for _, row in results)

    def frames_and_rows(
        self, source: str | PathLike[str] | Source
    ) -> Generator[tuple[Frame, Row], None, None]:
        """`predict`, with each row's images and camera."""
        source = self._source(source)
        self.reset()
        is_shared = source.threaded and source.stream.count != 1
        with closing(self._frames(source)) as frames:
            for is_still, run in groupby(enumerate(frames), lambda x: x[1][0].time is None):
                if is_still:
                    # Each frame of a clip is cropped by the last, so only stills go side by side.
                    each = self._pool.map if is_shared else map
                    yield from each(lambda x: self._still_row(x[0], *x[1]), run)
                else:
                    yield from self._clip_rows(run, self.causal or source.stream.is_live)

    def reset(self) -> None:
        """Forget the tracks, to begin another clip."""
        self._tracks = Tracks(self._pool, self.max_hands, self._only_left)
        self._held_objects = HeldObjects(self._object_network)
        self._depth_check = self._new_depth_check()

    def _new_depth_check(self) -> DepthCheck:
        return DepthCheck(self._weights, self.hand_length or AVERAGE_HAND_LENGTH)

    def _source(self, source: str | PathLike[str] | Source) -> Source:
        return source if isinstance(source, Source) else Source(source)

    def _frames(self, source: Source) -> Frames:
        self._depth_check.source = source.place
        with closing(source.frames(self.camera, self.depth_scale)) as frames:
            yield from ((raw, self._checked(raw, frame)) for raw, frame in frames)

    def _still_row(self, index: int, raw: RawFrame, frame: Frame) -> tuple[Frame, Row]:
        search = self._search(frame)
        return search.frame, _row(index, raw, search.frame, self._detect(search, not raw.is_guess))

    def _clip_rows(
        self, frames: Iterable[tuple[int, tuple[RawFrame, Frame]]], causal: bool
    ) -> Iterator[tuple[Frame, Row]]:
        def searches() -> Iterator[tuple[tuple[int, RawFrame], HandSearch, float]]:
            for index, (raw, frame) in frames:
                yield (index, raw), self._clip_search(frame), raw.elapsed

        if causal:
            tracked = ((tag, x, self._tracks.update(x, time)) for tag, x, time in searches())
        else:
            tracked = look_ahead(self._tracks, searches(), self.fill)
        for (index, raw), search, estimates in tracked:
            hands = self._hands(search, estimates, self._held_objects, not raw.is_guess)
            yield search.frame, _row(index, raw, search.frame, hands)

    def _checked(self, raw: RawFrame, frame: Frame) -> Frame:
        with error_context(raw.origin):
            if not raw.lacks_color:
                self._check_has_color(frame)
            return self._depth_check.checked(frame, is_still=raw.time is None)

    def _frame(self, color: Array | None, depth: Array | None, is_still: bool) -> Frame:
        self._check_has_color(frame := Frame.checked(color, depth, self.camera, self.depth_scale))
        return self._depth_check.checked(frame, is_still)

    def _check_has_color(self, frame: Frame) -> None:
        if self._object_network and not any(view.color for view in frame.views.values()):
            raise InputError("held objects are found in colour; give the colour image too")

    def _detect(self, search: HandSearch, knows_lens: bool) -> list[Hand]:
        estimates = dict(enumerate(search.find(self.max_hands)))
        return self._hands(search, estimates, HeldObjects(self._object_network), knows_lens)

    def _clip_search(self, frame: Frame) -> HandSearch:
        self._load_networks_for(frame)
        return self._search(frame)

    def _load_networks_for(self, frame: Frame) -> None:
        if any(view.depth for view in frame.views.values()):
            # Beside colour, these would otherwise be loaded in the middle of a clip, and stall it.
            _ = self._weights.depth

    def _search(self, frame: Frame) -> HandSearch:
        return self._view_search(self._oriented(frame))

    def _oriented(self, frame: Frame) -> Frame:
        return frame.with_camera(mirrored=True) if self.mirrored else frame

    def _view_search(self, frame: Frame) -> Search:
        hand_length = self.hand_length or AVERAGE_HAND_LENGTH
        return Search(self._weights, frame, hand_length, self._only_left)

    def _hands(
        self,
        search: HandSearch,
        estimates: dict[int, HandEstimate],
        held: HeldObjects,
        knows_lens: bool,
    ) -> list[Hand]:
        self._depth_check.report_unused(search.frame, estimates.values())
        boxes = held.update(search.frame, estimates)
        return [
            self._reporter.hand(id, estimate, boxes.get(id), search.frame, knows_lens)
            for id, estimate in estimates.items()
        ]


def _as_camera(camera: Camera | str | PathLike[str] | Array | None) -> Camera | None:
    if camera is None or isinstance(camera, Camera):
        return camera
    if isinstance(camera, str | PathLike):
        return Camera.load(camera)
    with suppress(TypeError, ValueError):
        camera = np.asarray(camera, float)
    if getattr(camera, "shape", None) != (3, 3) or camera[2].tolist() != [0, 0, 1]:
        raise InputError(
            "camera must be a Camera, a camera file, or a 3 x 3 matrix whose last row is 0 0 1; "
            "for four numbers, use Camera(fx, fy, cx, cy)"
        )
    return Camera.from_matrix(camera)


def _row(index: int, raw: RawFrame, frame: Frame, hands: list[Hand]) -> Row:
    known: Literal["guessed", "given"] = "guessed" if raw.is_guess else "given"
    return Row(index, raw.name, raw.time, known, hands, frame.camera)


def threads_for(device: Device) -> int:
    return _GPU_THREADS if device == "cuda" else min(usable_cores(), _MOST_CPU_THREADS)


def backend_for(
    device: Device, pool: BatchingPool, compiled: bool = False
) -> Callable[[Network], Backend] | None:
    """None leaves the networks on ONNX Runtime."""
    if device != "cuda":
        return None
    with needs_extra("train"):
        from topohand.nn.cuda import accelerate, uses_cuda

    uses_cuda("cuda")
    return lambda network: pool.batching(accelerate(network, "cuda", compiled))
