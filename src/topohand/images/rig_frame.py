"""What several cameras saw at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from topohand.errors import InputError
from topohand.images.frame import Frame


@dataclass(frozen=True, kw_only=True)
class RigFrame(Frame):
    """It has the first view's camera, and no images but those of its views."""

    named: Mapping[str, Frame]
    """A view that has no frame at this moment has only its camera."""
    lags: Sequence[float]
    """Seconds by which each view's frame was taken after the first's."""

    @classmethod
    def of(cls, named: Mapping[str, Frame], lags: Sequence[float] = ()) -> "RigFrame":
        """Unless it has a pose of its own, the first camera's frame is the world."""
        first, *others = named
        if unplaced := [x for x in others if named[x].camera.world_from_camera is None]:
            raise InputError(
                f"there is no world_from_camera for camera {' or '.join(unplaced)}; give a rig "
                "file as the camera, or make one with `topohand calibrate`"
            )
        return cls(None, None, named[first].camera, named=named, lags=lags or [0.0] * len(named))

    @property
    def views(self) -> Mapping[str, Frame]:
        return self.named

    @property
    def nbytes(self) -> int:
        return sum(view.nbytes for view in self.named.values())

    def with_camera(self, **fields: Any) -> "RigFrame":
        """A `world_from_camera` is the first camera's, and the others move with it."""
        move = replace(self.camera, **fields).pose @ np.linalg.inv(self.camera.pose)

        def changed(view: Frame) -> Frame:
            pose = {"world_from_camera": move @ view.camera.pose}
            return view.with_camera(**(fields | pose if pose.keys() <= fields.keys() else fields))

        return self.of({name: changed(view) for name, view in self.named.items()}, self.lags)
