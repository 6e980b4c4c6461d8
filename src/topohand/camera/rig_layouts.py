"""Finds the cameras in a calibration of several, by the layout of the tool that wrote it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from topohand.camera.calibration import holds_camera
from topohand.camera.calibration_values import Entries, entries_of, first_of, numbers, sections_of
from topohand.camera.pinhole import Camera
from topohand.errors import InputError, error_context
from topohand.geometry import rotation_from_vector

_ROTATION = ("r", "rotation", "rotationmatrix", "rot")
_TRANSLATION = ("t", "translation", "translationvector", "trans")
_PAIRS = (("0", "1"), ("1", "2"), ("left", "right"), ("l", "r"))
"""OpenCV leaves the names to the file's author: M1 and M2, K_left and K_right."""
_SHARED = ("width", "height", "imagewidth", "imageheight", "imagesize", "resolution")
_LENS = ("fisheye", "distortionmodel")


@dataclass(frozen=True)
class RigCamera:
    camera: Camera
    """With its `world_from_camera`."""
    time_offset: float = 0.0
    """Seconds to add to the view's times."""

    @property
    def pose(self) -> np.ndarray:
        return self.camera.pose

    def scaled(self, factor: float) -> "RigCamera":
        pose = self.pose.copy()
        pose[:3, 3] *= factor
        return replace(self, camera=replace(self.camera, world_from_camera=pose))


Rig = dict[str, RigCamera]


@dataclass(frozen=True)
class RigLayout:
    name: str
    fits: Callable[[Entries], bool]
    read: Callable[[Mapping[str, Any]], Rig]
    is_metric: bool
    """Else its lengths are in the unit that the board's square was given in."""


def _ours(content: Mapping[str, Any]) -> Rig:
    rig = {}
    for name, fields in entries_of(content)["cameras"].items():
        with error_context(f"camera {name}"):
            if not isinstance(fields, Mapping) or "worldfromcamera" not in entries_of(fields):
                raise InputError("has no world_from_camera; give each camera its own")
            offset = _seconds(entries_of(fields).get("timeoffset"))
            rig[str(name)] = RigCamera(Camera.from_dict(fields), offset)
    return _by_name(rig)


def _anipose(content: Mapping[str, Any]) -> Rig:
    """`rotation` and `translation` take the world to the camera, as for cv2.projectPoints."""
    rig: Rig = {}
    for key, entries in _sections_with("matrix", content).items():
        with error_context(f"camera {key}"):
            lens = {name: entries.get(name) for name in ("matrix", "distortions", "fisheye")}
            camera = Camera.from_dict(lens | {"resolution": entries.get("size")})
            if (name := str(entries.get("name", key))) in rig:
                raise InputError(f"another is also named {name}; give each its view's name")
            rig[name] = RigCamera(_placed(camera, _transform(entries)))
    return rig


def _kalibr(content: Mapping[str, Any]) -> Rig:
    """T_cn_cnm1 takes the camera before to this one, and the IMU's time is ours plus the shift."""
    rig: Rig = {}
    camera_from_world = np.eye(4)
    chain = _sections_with("intrinsics", content)
    for index, (name, entries) in enumerate(chain.items()):
        with error_context(f"camera {name}"):
            if name != f"cam{index}":
                raise InputError(f"the chain has no cam{index}; keep all its cameras")
            if index:
                step = _sized(entries.get("tcncnm1"), "T_cn_cnm1", 16).reshape(4, 4)
                camera_from_world = step @ camera_from_world
            shift = _seconds(entries.get("timeshiftcamimu"))
            offset = shift - _seconds(chain["cam0"].get("timeshiftcamimu"))
            rig[name] = RigCamera(_placed(Camera.from_dict(entries), camera_from_world), offset)
    return rig


def _opencv(content: Mapping[str, Any]) -> Rig:
    """R and T take the first camera to the second."""
    entries = entries_of(content)
    shared = {name: entries[name] for name in (*_SHARED, *_LENS) if name in entries}
    rig = {}
    for (name, own), pose in zip(
        _stereo_pair(entries).items(), (np.eye(4), _transform(entries)), strict=True
    ):
        with error_context(f"camera {name}"):
            camera = Camera.from_dict(fields := shared | own)
            # cv2.stereoCalibrate gives five or more, and cv2.fisheye's file does not say so.
            has_four = any(len(numbers(x)) == 4 for key, x in own.items() if key.startswith("d"))
            if has_four and camera.distortion and not fields.keys() & _LENS:
                raise InputError(
                    "four distortion coefficients suit two lens models; add an entry named "
                    "fisheye, of true or false"
                )
            rig[name] = RigCamera(_placed(camera, pose))
    return rig


def _stereo_pair(entries: Entries) -> dict[str, Entries]:
    for marks in _PAIRS:
        pair = {mark: _marked(entries, mark) for mark in marks}
        if all(map(holds_camera, pair.values())):
            return pair
    return {}


def _marked(entries: Entries, mark: str) -> Entries:
    """The entries whose names end or begin with `mark`, without it; or those of such a section."""
    found: Entries = {}
    for name, value in entries.items():
        stem = name.removesuffix(mark) if name.endswith(mark) else name.removeprefix(mark)
        if stem != name and name not in (*_ROTATION, *_TRANSLATION, *_SHARED):
            section = sections_of({name: value}).get(name)
            found |= section or {stem: value}
    return found


def _sections_with(mark: str, content: Mapping[str, Any]) -> dict[str, Entries]:
    sections = sections_of({str(key): value for key, value in content.items()})
    return _by_name({name: entries for name, entries in sections.items() if mark in entries})


def _by_name(named: dict[str, Any]) -> dict[str, Any]:
    from natsort import natsorted

    return {name: named[name] for name in natsorted(named)}


def _transform(entries: Entries) -> np.ndarray:
    rotation = _sized(first_of(entries, *_ROTATION), "the rotation", 3, 9)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.reshape(3, 3) if len(rotation) > 3 else rotation_from_vector(rotation)
    matrix[:3, 3] = _sized(first_of(entries, *_TRANSLATION), "the translation", 3)
    return matrix


def _placed(camera: Camera, camera_from_world: np.ndarray) -> Camera:
    try:
        return replace(camera, world_from_camera=np.linalg.inv(camera_from_world))
    except (np.linalg.LinAlgError, InputError) as error:
        raise InputError("its pose is not a rotation and a translation; calibrate again") from error


def _sized(value: object, name: str, *counts: int) -> np.ndarray:
    values = np.array(numbers(value))
    if len(values) not in counts or not np.isfinite(values).all():
        expected = " or ".join(map(str, counts))
        raise InputError(f"{name} must be {expected} numbers; give the file as its tool wrote it")
    return values


def _seconds(value: object) -> float:
    return 0.0 if value is None else float(_sized(value, "the time offset", 1)[0])


RIG_LAYOUTS = (
    RigLayout("topohand's", lambda x: "cameras" in sections_of(x), _ours, True),
    RigLayout("Kalibr's", lambda x: "cam0" in _sections_with("intrinsics", x), _kalibr, True),
    RigLayout("Anipose's", lambda x: bool(_sections_with("translation", x)), _anipose, False),
    RigLayout("OpenCV's", lambda x: bool(_stereo_pair(x)), _opencv, False),
)
"""The first that fits is read."""
