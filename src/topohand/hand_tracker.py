"""The front door: checks what the caller gives, picks a backend, and answers in their frame."""

import math
from os import PathLike
from pathlib import Path
from typing import Literal

from topohand.arrays import Array
from topohand.camera import Camera
from topohand.depth import DepthPicture
from topohand.errors import InputError
from topohand.hand import Hand, wrist_pose
from topohand.mesh import MeshFitter
from topohand.runtime.estimator import Sighting
from topohand.runtime.finder import Finder
from topohand.runtime.networks import load_networks
from topohand.runtime.tracking import Tracks

Device = Literal["auto", "cpu", "cuda"]


class HandTracker:
    """Finds hands in depth pictures, as stills with `detect` or as a clip with `track`.

    Args:
        camera: The camera of the depth pictures.
        max_hands: The most hands to report in a frame.
        mesh: Also give each hand a `mesh`.
        depth_scale: Metres per unit. Without it, integers are millimetres and floats are metres.
        model: A weights file from `topohand export`, or a folder of them, in place of shipped ones.
        device: "auto" is the CPU, where the shipped networks need about a millisecond.
    """

    def __init__(
        self,
        camera: Camera | None = None,
        *,
        max_hands: int = 2,
        mesh: bool = False,
        depth_scale: float | None = None,
        model: str | PathLike[str] | None = None,
        device: Device = "auto",
    ) -> None:
        if max_hands < 1:
            raise InputError(f"max_hands must be at least 1, not {max_hands}")
        if depth_scale is not None and not 0 < depth_scale < math.inf:
            raise InputError(f"depth_scale must be metres per unit, above zero, not {depth_scale}")
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"device must be auto, cpu or cuda, not {device!r}")
        networks = load_networks(None if model is None else Path(model))
        if device == "cuda":
            from topohand.nn.backend import on_cuda

            networks = networks.moved(on_cuda)
        self.camera, self.max_hands, self.depth_scale = camera, max_hands, depth_scale
        self._finder = Finder(networks)
        self._mesh_fitter = MeshFitter() if mesh else None
        self.reset()

    def detect(self, color: Array | None = None, depth: Array | None = None) -> list[Hand]:
        """The hands in one still, likeliest first. It neither reads nor changes the tracks."""
        picture = self._picture(color, depth)
        sightings = self._finder.find(picture, self.max_hands)
        return [self._hand(id, sighting, picture.camera) for id, sighting in enumerate(sightings)]

    def track(
        self, color: Array | None = None, depth: Array | None = None, time: float | None = None
    ) -> list[Hand]:
        """The hands in the next frame of a clip, by id. Without `time` (seconds), 30 frames/s."""
        picture = self._picture(color, depth)
        sightings = self._tracks.update(
            picture, self.max_hands, None if time is None else float(time)
        )
        return [self._hand(id, sighting, picture.camera) for id, sighting in sightings.items()]

    def reset(self) -> None:
        """Forget the tracks, to begin another clip."""
        self._tracks = Tracks(self._finder)

    def _picture(self, color: Array | None, depth: Array | None) -> DepthPicture:
        if depth is None:
            cause = (
                "no picture was given" if color is None else "there are no weights for colour alone"
            )
            raise InputError(f"{cause}; pass a depth picture as depth=...")
        if self.camera is None:
            raise InputError("depth needs a camera; use HandTracker(Camera(fx, fy, cx, cy))")
        return DepthPicture.checked(depth, self.camera, self.depth_scale)

    def _hand(self, id: int, sighting: Sighting, camera: Camera) -> Hand:
        joints = camera.to_world(sighting.joints)
        return Hand(
            id=id,
            side="left" if sighting.is_left else "right",
            score=1 / (1 + math.exp(-sighting.log_odds)),
            joints=joints,
            pixels=camera.project(sighting.joints),
            uncertainty=sighting.uncertainty.copy(),
            wrist_pose=wrist_pose(joints, sighting.is_left),
            mesh=self._mesh_fitter.fit(joints, sighting.is_left) if self._mesh_fitter else None,
        )
