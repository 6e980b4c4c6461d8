"""The front door: checks what the caller gives, picks a backend, and answers in their frame."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from topohand.arrays import Array
from topohand.camera import Camera
from topohand.errors import InputError, error_context
from topohand.geometry.skeleton import AVERAGE_HAND_LENGTH
from topohand.hand import Hand, HeldObject, wrist_pose
from topohand.hand_model.fitting import MeshFitter
from topohand.images.frame import Frame
from topohand.io.mano import read_mano
from topohand.io.results.schema import Row
from topohand.io.sources.source import Source
from topohand.io.sources.stream import RawFrame
from topohand.runtime.batching import BatchingPool, usable_cores
from topohand.runtime.estimator import HandEstimate
from topohand.runtime.held_objects import Box, estimate_object, smooth_box
from topohand.runtime.networks import Backend, ModelSet, Network
from topohand.runtime.search.rgbd import Search
from topohand.runtime.tracking import Tracks
from topohand.runtime.uncertainty import expected_error

Device = Literal["auto", "cpu", "cuda"]

_SHORTEST_HAND, _LONGEST_HAND = 0.05, 0.4
_MOST_CPU_THREADS, _GPU_THREADS = 4, 16
"""Python's share of the work leaves little for more CPU threads. On a GPU each fills a batch."""


class HandTracker:
    """Finds hands in colour, depth or both: in stills with `detect`, or in a clip with `track`.

    `predict` does either for a whole file or a live camera.

    Args:
        camera: Needed for depth. Colour without one is taken to have a normal lens.
        max_hands: The most hands to report in a frame.
        mesh: Also give each hand a `mesh`.
        objects: Also give each hand its `held_object`. This needs colour.
        depth_scale: Metres per unit. Without it, integers are millimetres and floats are metres.
        hand_length: Metres from the wrist to the middle fingertip. It sets the distance where
            there is no depth; without it, the hand is an average adult's.
        model: A weights file from `topohand export`, or a folder of them, in place of shipped ones.
        hand_model: The MANO file that `model` was trained for.
        device: "auto" is the CPU, where the shipped networks need a few milliseconds.
        compiled: On "cuda", also fuse the networks' kernels. That takes minutes the first time.
        threads: The most that work at once: on the hands of a frame, or on a folder's stills.
    """

    def __init__(
        self,
        camera: Camera | None = None,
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
    ) -> None:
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
        usual = _GPU_THREADS if device == "cuda" else min(usable_cores(), _MOST_CPU_THREADS)
        self._pool = BatchingPool(threads or usual)
        self._weights = ModelSet(
            None if model is None else Path(model),
            None if hand_model is None else read_mano(Path(hand_model)),
            _cuda_backend(self._pool, compiled) if device == "cuda" else None,
        )
        self.camera, self.max_hands = camera, max_hands
        self.depth_scale, self.hand_length = depth_scale, hand_length
        self.hand_model = self._weights.hand_model
        self._mesh_fitter = MeshFitter(self.hand_model) if mesh else None
        self._object_network = self._weights.objects if objects else None
        self.reset()

    def detect(self, color: Array | None = None, depth: Array | None = None) -> list[Hand]:
        """The hands in one still, likeliest first. It neither reads nor changes the tracks."""
        return self._detect(self._frame(color, depth))

    def track(
        self, color: Array | None = None, depth: Array | None = None, time: float | None = None
    ) -> list[Hand]:
        """The hands in the next frame of a clip, by id. Without `time` (seconds), 30 frames/s."""
        return self._track(self._frame(color, depth), None if time is None else float(time))

    def predict(self, source: str | PathLike[str] | Source) -> Iterator[Row]:
        """A row for each frame of an image, folder, video, recording or camera, as a new clip."""
        with closing(self.frames_and_rows(source)) as results:
            yield from (row for _, row in results)

    def frames_and_rows(
        self, source: str | PathLike[str] | Source
    ) -> Generator[tuple[Frame, Row], None, None]:
        """`predict`, with each row's images and camera."""
        source = source if isinstance(source, Source) else Source(source)
        self.reset()
        is_shared = source.threaded and source.stream.count != 1
        with closing(source.frames(self.camera, self.depth_scale)) as frames:
            for is_still, run in groupby(enumerate(frames), lambda x: x[1][0].time is None):
                # Each frame of a clip is aimed by the last, so only stills can go side by side.
                each = self._pool.map if is_still and is_shared else map
                yield from each(lambda x: self._row(x[0], *x[1]), run)

    def reset(self) -> None:
        """Forget the tracks, to begin another clip."""
        self._tracks, self._last_boxes = Tracks(self._pool), dict[int, Box]()

    def _row(self, index: int, raw_frame: RawFrame, frame: Frame) -> tuple[Frame, Row]:
        if not raw_frame.lacks_color:
            with error_context(raw_frame.origin):
                self._check_has_color(frame)
        hands = (
            self._detect(frame) if raw_frame.time is None else self._track(frame, raw_frame.elapsed)
        )
        camera: Literal["guessed", "given"] = "guessed" if raw_frame.is_guess else "given"
        return frame, Row(index, raw_frame.name, raw_frame.time, camera, hands)

    def _frame(self, color: Array | None, depth: Array | None) -> Frame:
        self._check_has_color(frame := Frame.checked(color, depth, self.camera, self.depth_scale))
        return frame

    def _check_has_color(self, frame: Frame) -> None:
        if self._object_network and not frame.color:
            raise InputError("held objects are found in colour; give the colour image too")

    def _detect(self, frame: Frame) -> list[Hand]:
        return self._hands(frame, dict(enumerate(self._search(frame).find(self.max_hands))), {})

    def _track(self, frame: Frame, time: float | None) -> list[Hand]:
        if frame.depth:
            # Beside colour, these would otherwise be loaded in the middle of a clip, and stall it.
            _ = self._weights.depth
        estimates = self._tracks.update(self._search(frame), self.max_hands, time)
        return self._hands(frame, estimates, self._last_boxes)

    def _search(self, frame: Frame) -> Search:
        return Search(self._weights, frame, self.hand_length or AVERAGE_HAND_LENGTH)

    def _hands(
        self, frame: Frame, estimates: dict[int, HandEstimate], boxes: dict[int, Box]
    ) -> list[Hand]:
        """`boxes` holds what each hand held in the last frame, and is brought up to date."""
        for gone in boxes.keys() - (estimates.keys() if frame.color else ()):
            del boxes[gone]
        if self._object_network and frame.color:
            for id, estimate in estimates.items():
                box = estimate_object(self._object_network, frame.color, frame.depth, estimate.roi)
                boxes[id] = smooth_box(boxes[id], box) if id in boxes else box
        return [self._hand(id, x, boxes.get(id), frame.camera) for id, x in estimates.items()]

    def _hand(self, id: int, estimate: HandEstimate, box: Box | None, camera: Camera) -> Hand:
        joints, is_left = camera.to_world(estimate.joints), estimate.is_left
        mesh = None
        if self._mesh_fitter:
            mesh, joints = self._mesh_fitter.fit(joints, is_left, estimate.hints)
        return Hand(
            id=id,
            side="left" if is_left else "right",
            score=_probability(estimate.presence_logit),
            joints=joints,
            pixels=camera.project(camera.from_world(joints)),
            uncertainty=expected_error(estimate, bool(self.hand_length), bool(self.camera)),
            wrist_pose=wrist_pose(joints, is_left),
            mesh=mesh,
            held_object=_held_object(box, camera) if box and box.presence_logit > 0 else None,
        )


def _cuda_backend(pool: BatchingPool, compiled: bool) -> Callable[[Network], Backend]:
    from topohand.nn.cuda import accelerate, uses_cuda

    uses_cuda("cuda")
    return lambda network: pool.batching(accelerate(network, "cuda", compiled))


def _held_object(box: Box, camera: Camera) -> HeldObject:
    pose, known = np.eye(4), box.known
    pose[:3] = np.c_[box.rotation, box.centre - (box.rotation @ known.centre if known else 0)]
    return HeldObject(
        corners=camera.to_world(box.corners),
        pixels=camera.project(box.corners),
        pose=pose if camera.world_from_camera is None else camera.world_from_camera @ pose,
        size=box.size.copy(),
        score=_probability(box.presence_logit),
        name=known.name if known else None,
    )


def _probability(presence_logit: float) -> float:
    return 1 / (1 + math.exp(-presence_logit))
