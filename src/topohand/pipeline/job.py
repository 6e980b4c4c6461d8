"""What to do with one input, and doing it."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from topohand.camera.pinhole import Camera, load_transform
from topohand.camera.rig_files import read_rig
from topohand.errors import InputError
from topohand.images.frame import Frame
from topohand.io.results.formats import check_replaceable, format_of, writing_rows
from topohand.io.results.json_lines import write_line
from topohand.io.results.schema import Row
from topohand.io.sources.folders import streams_in
from topohand.io.sources.rig_source import RigSource
from topohand.io.sources.source import Frames, Source
from topohand.pipeline.follow import Summary, Watch, Write, follow
from topohand.pipeline.overlay import Overlay
from topohand.rig_tracker import RigTracker
from topohand.tracker import Device, HandTracker

BatchFormat = Literal["jsonl", "npz", "parquet", "csv", "bvh", "glb", "lerobot"]


@dataclass(frozen=True)
class InputOptions:
    """An input and how to track it. Each field is also a flag of `predict` and `view`."""

    input: Path
    """An image or a folder of them, a video, a ROS bag, "webcam[:N]" or "realsense[:SERIAL]"."""
    depth: Path | None = None
    """The depth image, folder or video, when INPUT is the matching colour."""
    camera: Camera | str | None = None
    """In place of the input's own. Depth needs one; for colour, a lens is otherwise guessed."""
    rig: bool = False
    """INPUT's recordings, or a bag's cameras, are views of one scene. --camera is a rig file."""
    world_from_camera: Path | None = None
    """A file with a 4 x 4 transform in metres, for results in the world frame."""
    trajectory: Path | None = None
    """A TUM file of a moving camera's poses, for results in its world frame."""
    world_frame: str | None = None
    """The tf frame of a bag that results are wanted in."""
    depth_scale: float | None = None
    """Metres per unit. Unless the input says, integers are millimetres and floats are metres."""
    fps: float | None = None
    """Track images as a clip at this rate. Without it they are unrelated stills."""
    color_topic: str | None = None
    """For a bag with several cameras. "none" leaves the colour out."""
    depth_topic: str | None = None
    """Likewise."""
    max_hands: int = 2
    """The most hands to report in a frame."""
    side: Literal["left", "right"] | None = None
    """Report only hands of this side, and settle any doubt for it."""
    mirrored: bool = False
    """The images are mirror images, as selfies often are. Sides and 3D are then the real ones."""
    causal: bool = False
    """Track a recording as a live camera would, without looking ahead."""
    fill: bool = False
    """Interpolate a hand across short gaps, and mark it as filled."""
    objects: bool = False
    """Give each hand the box of what it holds. This needs colour."""
    hand_length: float | None = None
    """Metres from the wrist to the middle fingertip. Without depth, it sets the distance."""
    model: Path | None = None
    """Weights from `topohand export`."""
    hand_model: Path | None = None
    """Your MANO_RIGHT.pkl. Meshes and their parameters are then MANO's."""
    device: Device = "auto"
    compiled: bool = False
    """With --device cuda, also fuse the networks' kernels. That takes minutes the first time."""

    @property
    def camera_file(self) -> Path | None:
        if not isinstance(self.camera, str):
            return None
        return Path(self.camera) if "," not in self.camera or Path(self.camera).exists() else None

    def source(self, threaded: bool = True) -> Source:
        world = load_transform(self.world_from_camera) if self.world_from_camera else None
        topics = self.color_topic, self.depth_topic
        motion = self.trajectory, self.world_frame
        kind = RigSource if self.rig else Source
        return kind(self.input, self.depth, self.fps, *topics, world, threaded, *motion)

    def frames(self, camera: Camera | None = None) -> Frames:
        """Without tracking them. `camera` is for one camera's input, if none was given."""
        if not isinstance(source := self.source(), RigSource):
            return source.frames(self.given_camera() or camera, self.depth_scale)
        rig = read_rig(self.camera_file, [*source.views]) if self.camera_file else {}
        return source.rig_frames(rig, self.depth_scale)

    def tracker(self, mesh: bool, threads: int | None = None) -> HandTracker:
        kind: Callable[..., HandTracker] = RigTracker if self.rig else HandTracker
        return kind(
            self.camera if self.rig else self.given_camera(),
            max_hands=self.max_hands,
            mesh=mesh,
            objects=self.objects,
            depth_scale=self.depth_scale,
            hand_length=self.hand_length,
            model=self.model,
            hand_model=self.hand_model,
            device=self.device,
            compiled=self.compiled,
            threads=threads,
            side=self.side,
            mirrored=self.mirrored,
            causal=self.causal,
            fill=self.fill,
        )

    def protect_inputs(self, source: Source, outputs: list[Path]) -> None:
        others = self.camera_file, self.world_from_camera, self.model, self.hand_model, self.depth
        inputs = {place.resolve() for place in (*source.stream.places, *filter(None, others))}
        for output in outputs:
            if output.resolve() in inputs:
                raise InputError(f"{output}: is one of the inputs; write the output somewhere else")

    def given_camera(self) -> Camera | None:
        if not isinstance(self.camera, str):
            return self.camera
        if self.camera_file:
            return Camera.load(self.camera_file)
        try:
            fx, fy, cx, cy = map(float, self.camera.split(","))
        except ValueError as error:
            raise InputError(
                f"--camera {self.camera}: not a file, nor four numbers fx,fy,cx,cy"
            ) from error
        return Camera(fx, fy, cx, cy)


@dataclass(frozen=True)
class Job(InputOptions):
    mesh: bool = False
    """Give each hand a mesh."""
    out: Path | None = None
    """In place of standard output: .jsonl, .npz, .parquet, .csv, .bvh, .glb or .obj; or a folder,
    with a file for each recording under INPUT."""
    overlay: Path | None = None
    """Draw the hands: to an image, a folder of them, or a video in .mp4 or .webm."""

    def run(self, watch: Watch | None = None, source: Source | None = None) -> Summary:
        """Outputs that cannot be written are refused before any work is done."""
        source, out = source or self.source(), self.out
        self.protect_inputs(source, self.outputs())
        image_writers = self.image_writers(source)
        needs_mesh = format_of(out).needs_mesh if out else False
        if out and self._may_belong_to_input(out):
            check_replaceable(out)
        tracker = self.tracker(self.mesh or needs_mesh, None if source.threaded else 1)
        # The rows are the last to finish.
        with ExitStack() as opened:
            write_row = (
                opened.enter_context(
                    writing_rows(out, self.objects, tracker.hand_model, self.input)
                )
                if out
                else partial(write_line, sys.stdout.buffer, objects=self.objects)
            )
            drawers = [*map(opened.enter_context, image_writers)]

            def write(frame: Frame, row: Row) -> None:
                for draw in drawers:
                    draw(frame, row)
                write_row(row)

            return follow(tracker, source, write, watch)

    def outputs(self) -> list[Path]:
        return [output for output in (self.out, self.overlay) if output]

    def image_writers(self, source: Source) -> list[AbstractContextManager[Write]]:
        if not self.overlay:
            return []
        self.protect_inputs(source, (overlay := Overlay(self.overlay, source)).named)
        return [overlay.drawing()]

    def _may_belong_to_input(self, file: Path) -> bool:
        """As its labels, poses and calibrations do, though they are not read."""
        place = self.input.resolve()
        folders = [place, *(x for x in place.parents[:2] if any(streams_in(x)))]
        return file.suffix.lower() == ".json" or any(map(file.resolve().is_relative_to, folders))
