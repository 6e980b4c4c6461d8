"""Frames and their hands on a timeline in Rerun."""

import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.draw import BOX_COLOUR
from topohand.errors import InputError, needs_extra
from topohand.geometry import vertex_normals
from topohand.geometry.box import BOX
from topohand.geometry.skeleton import HAND, Skeleton
from topohand.hand import Hand
from topohand.images.frame import Frame
from topohand.io.atomic import atomic_write
from topohand.io.results.schema import Row

with needs_extra("view"):
    import rerun as rr
    import rerun.blueprint as layout

_MOST_POINTS = 20_000
_SIDE_COLOURS = {"left": (56, 176, 255), "right": (255, 150, 48)}
_CAMERA = "world/camera"


@contextmanager
def viewing(out: Path | None, meshes: bool = True) -> Iterator["Viewer"]:
    """Saves to `out`, or else opens a window."""
    if out and out.suffix.lower() != ".rrd":
        raise InputError(f"{out}: give --out a file ending in .rrd")
    if not out and sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise InputError("there is no screen for a window; save to a file with --out FILE.rrd")
    with _saving(out) if out else nullcontext() as file, closing(Viewer(file, meshes)) as viewer:
        yield viewer


@contextmanager
def _saving(path: Path) -> Iterator[str]:
    """Rerun may hang when a write fails, so where a pipe has a name, it writes to one."""

    def copy() -> None:
        with os.fdopen(source, "rb") as pipe:
            try:
                shutil.copyfileobj(pipe, file)
            finally:
                while pipe.read1():
                    pass

    with atomic_write(path) as file, ThreadPoolExecutor(1) as thread:
        source, sink = os.pipe()
        copied = thread.submit(copy)
        with os.fdopen(sink, "wb"):
            yield file.name if os.name == "nt" else f"/dev/fd/{sink}"
        copied.result()


class Viewer:
    def __init__(self, file: str | None, meshes: bool) -> None:
        self._meshes, self._has_begun = meshes, False
        self._stream, self._shown = rr.RecordingStream("topohand"), set[str]()
        self._start: float | None = None
        if file:
            self._stream.save(file)
        else:
            # Rerun's viewer sends usage statistics, and has no other switch for a single run.
            os.environ.setdefault("CI", "1")
            self._stream.spawn()

    def close(self) -> None:
        self._stream.flush()
        self._stream.disconnect()

    def show(self, frame: Frame | None, row: Row) -> None:
        """Saved results come without a frame, and older ones without a camera."""
        frame = frame or (Frame(None, None, row.calibration) if row.calibration else None)
        views = {
            f"{_CAMERA}/{rr.escape_entity_path_part(name)}".rstrip("/"): view
            for name, view in (frame.views.items() if frame else ())
        }
        if not self._has_begun:
            self._stream.send_blueprint(_layout([*views]))
            is_upright = frame and not np.allclose(frame.camera.pose, np.eye(4))
            axes = rr.ViewCoordinates.RIGHT_HAND_Z_UP if is_upright else rr.ViewCoordinates.RDF
            self._stream.log("world", axes, static=True)
            self._has_begun = True
        self._stream.set_time("frame", sequence=row.frame)
        if row.time is not None:
            self._start = row.time if self._start is None else self._start
            self._stream.set_time("time", duration=row.time - self._start)

        cameras, entities = dict[str, Camera](), dict[str, rr.AsComponents]()
        for path, view in views.items():
            cameras[path] = (view.image or view).camera
            self._stream.log(path, *_pinhole(view))
            entities |= _images(view, path)
        for hand in row.hands:
            entities |= _hand(hand if self._meshes else replace(hand, mesh=None), cameras)
        for gone in self._shown - entities.keys():
            self._stream.log(gone, rr.Clear(recursive=False))
        for name, entity in entities.items():
            self._stream.log(name, entity)
        self._shown = set(entities)


def _layout(cameras: list[str]) -> layout.Horizontal:
    in_space = ["world/**", *(f"- {path}/picture/**" for path in cameras)]
    return layout.Horizontal(
        layout.Spatial3DView(origin="world", contents=in_space),
        layout.Grid(*(layout.Spatial2DView(origin=path) for path in cameras or [_CAMERA])),
    )


def _pinhole(frame: Frame) -> tuple[rr.Transform3D, rr.Pinhole]:
    camera = (frame.image or frame).camera
    size = camera.width or 2 * camera.cx + 1, camera.height or 2 * camera.cy + 1
    return (
        rr.Transform3D(translation=camera.pose[:3, 3], mat3x3=camera.pose[:3, :3]),
        rr.Pinhole(
            image_from_camera=camera.matrix(),
            resolution=frame.image.values.shape[1::-1] if frame.image else size,
            image_plane_distance=0.1,
        ),
    )


def _images(frame: Frame, path: str) -> dict[str, rr.AsComponents]:
    entities: dict[str, rr.AsComponents] = {}
    if frame.color:
        entities[f"{path}/picture/color"] = rr.Image(frame.color.values).compress(jpeg_quality=85)
    if not frame.depth:
        return entities
    metres, camera = frame.depth.metres(), frame.depth.camera
    if not frame.color:
        millimetres = (1000 * metres).clip(0, 65535).astype(np.uint16)
        entities[f"{path}/picture/depth"] = rr.DepthImage(millimetres, meter=1000)
    stride = int(np.ceil(np.sqrt(metres.size / _MOST_POINTS)))
    rows, columns = stride * np.array(np.nonzero(metres[::stride, ::stride]))
    points, colours = camera.unproject(np.c_[columns, rows, metres[rows, columns]]), None
    if frame.color:
        last = np.subtract(frame.color.values.shape[1::-1], 1)
        u, v = frame.color.camera.project(points).round().clip(0, last).astype(int).T
        colours = frame.color.values[v, u]
    cloud = rr.Points3D(camera.to_world(points), colors=colours)
    return entities | {path.replace(_CAMERA, "world/points", 1): cloud}


def _hand(hand: Hand, cameras: dict[str, Camera]) -> dict[str, rr.AsComponents]:
    name, colour = f"hands/{hand.id}", _SIDE_COLOURS[hand.side]
    entities: dict[str, rr.AsComponents] = {}

    def add_lines(
        part: str, points: np.ndarray, of: Skeleton, colour: tuple, radius: float
    ) -> None:
        bones = np.array(of.bones)
        entities[f"world/{name}/{part}"] = rr.LineStrips3D(
            points[bones], colors=colour, radii=radius
        )
        for path, camera in cameras.items():
            # Rerun's pixel centres lie at halves.
            pixels = camera.project(camera.from_world(points)) + 0.5
            entities[f"{path}/picture/{name}/{part}"] = rr.LineStrips2D(
                pixels[bones], colors=colour
            )

    add_lines("skeleton", hand.joints, HAND, colour, 0.002)
    if mesh := hand.mesh:
        entities[f"world/{name}/mesh"] = rr.Mesh3D(
            vertex_positions=mesh.vertices,
            triangle_indices=mesh.faces,
            vertex_normals=vertex_normals(mesh.vertices, mesh.faces),
            albedo_factor=colour,
        )
    if held := hand.held_object:
        add_lines("object", held.corners, BOX, BOX_COLOUR, 0.001)
    return entities
