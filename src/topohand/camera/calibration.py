"""Finds the fields of a `Camera` among the names that each calibration tool gives them."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from topohand.camera.calibration_syntax import BARE_MATRIX
from topohand.errors import InputError

Entries = dict[str, Any]
"""Under names cut down to lower-case letters and digits."""

_PINHOLE = {"fx": ["fx"], "fy": ["fy"], "cx": ["cx", "ppx"], "cy": ["cy", "ppy"]}
_SIZE = {
    "width": ["width", "imagewidth", "resolutionx"],
    "height": ["height", "imageheight", "resolutiony"],
}
_MATRICES = ("cameramatrix", "k", "camk", "mtx", "intrinsics", "intrinsic", BARE_MATRIX)
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_MOST_NUMBERS = 16
_LARGEST_SKEW = 0.005
"""As a share of the focal length. Less is ignored."""
# RealSense also numbers its models.
_FISHEYE = re.compile(r"equidistant|fisheye|kannala|^5$")
_UNKNOWN_LENS = re.compile(r"theta|fov|omni|sphere|^3$")


def camera_fields(content: Mapping[str, Any]) -> dict[str, Any]:
    entries = _entries(content)
    for nest in ("intrinsic", "intrinsics"):
        if isinstance(entries.get(nest), Mapping) and "data" not in entries[nest]:
            entries |= _entries(entries.pop(nest))
    return {
        **_pinhole(entries),
        **_pick(entries, _SIZE),
        **_distortion(entries),
        "depth_scale": _depth_scale(entries.get("depthscale")),
        "world_from_camera": world_from_camera(entries),
        "depth_camera": entries.get("depthcamera"),
        "color_from_depth": _numbers(entries.get("colorfromdepth")),
    }


def world_from_camera(content: Mapping[str, Any]) -> list[float] | None:
    """Ours, row by row; or the inverse of Open3D's extrinsic, which goes column by column."""
    entries = _entries(content)
    if entries.get("worldfromcamera") is not None:
        return _numbers(entries["worldfromcamera"])
    match entries.get("classname"), _numbers(entries.get("extrinsic")):
        case "PinholeCameraParameters", [*values] if len(values) == 16:
            with suppress(np.linalg.LinAlgError):
                return np.linalg.inv(np.reshape(values, (4, 4)).T).ravel().tolist()
            return values
    return None


def _entries(content: Mapping[str, Any]) -> Entries:
    return {re.sub(r"[\W_]", "", key.lower()): value for key, value in content.items()}


def _pick(entries: Entries, names: dict[str, list[str]]) -> dict[str, Any]:
    return {
        field: _number(entries[alias])
        for field, aliases in names.items()
        for alias in reversed(aliases)
        if alias in entries
    }


def _pinhole(entries: Entries) -> dict[str, Any]:
    if "intrinsicmatrix" in entries:
        return _required(entries["intrinsicmatrix"], "intrinsic_matrix")
    if len(named := _pick(entries, _PINHOLE)) == len(_PINHOLE):
        return named
    if known := [name for name in _MATRICES if name in entries]:
        return _required(entries[known[0]], "the camera matrix")
    # OpenCV leaves the names to the file's author. A rotation may look like a focal length of 1.
    matrices = {
        name: matrix
        for name, value in entries.items()
        if len(_numbers(value) or []) == 9 and (matrix := _from_matrix(value)) and matrix["fx"] > 1
    }
    if len(matrices) > 1:
        raise InputError(f"has several cameras ({', '.join(matrices)}); keep one of them")
    if not matrices:
        missing = ", ".join(field for field in _PINHOLE if field not in named)
        raise InputError(f"has no {missing}, and no camera matrix; give the camera's calibration")
    return matrices.popitem()[1]


def _required(value: object, name: str) -> dict[str, float]:
    if matrix := _from_matrix(value):
        return matrix
    if (numbers := _numbers(value)) and not any(numbers):
        raise InputError(f"{name} is all zeros; calibrate the camera")
    raise InputError(f"not a camera: {name} must be fx 0 cx, 0 fy cy, 0 0 1, or its transpose")


def _from_matrix(value: object) -> dict[str, float] | None:
    match _numbers(value):
        case [fx, 0, 0, 0, fy, 0, cx, cy, 1] | [fx, fy, cx, cy]:
            skew = 0.0
        case (
            [fx, skew, cx, 0, fy, cy, 0, 0, 1]
            | [fx, skew, cx, _, 0, fy, cy, _, 0, 0, 1, _]
            | [fx, skew, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0, 0, 0, 0, 1]
        ):
            pass
        case _:
            return None
    is_square = abs(skew) <= _LARGEST_SKEW * abs(fx)
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy} if is_square else None


def _distortion(entries: Entries) -> dict[str, Any]:
    models = [entries.get(name) for name in ("distortionmodel", "model")]
    model = next((str(x).lower() for x in models if isinstance(x, str | int)), "")
    flags = [entries.get(name) for name in ("fisheye", "fisheyemodel")]
    is_fisheye = bool(_FISHEYE.search(model)) or any(x in (True, "1", "true") for x in flags)
    lists = [
        values
        for name, value in entries.items()
        if re.fullmatch(r"d|coeff.*|dist(ortion.*|co.*|)", name)
        and name != "distortionmodel"
        and (values := _numbers(value))
    ]
    order = [name for name in _COEFFICIENTS if name[0] == "k" or not is_fisheye]
    coefficients = lists[0] if lists else [_number(entries.get(name, 0.0)) for name in order]
    if _UNKNOWN_LENS.search(model) and any(coefficients):
        raise InputError(f"has the lens model {model!r}; calibrate it with one of OpenCV's two")
    return {"distortion": () if model.endswith("none") else coefficients, "fisheye": is_fisheye}


def _depth_scale(value: object) -> Any:
    """Tools disagree on what this name means, but their values lie far apart."""
    scale = _number(value)
    if not isinstance(scale, int | float) or not 0.02 < scale < 1e9:
        return scale
    units_in_a_metre = scale if scale >= 100 else 1000 / scale
    return 1 / units_in_a_metre


def _number(value: object) -> Any:
    """Text becomes a number if it is one. Anything else is left for `Camera` to refuse."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _numbers(value: object, levels: int = 2) -> list[float] | None:
    """A vector or a matrix, flat. None stays None, and what is not numbers gives NaN."""
    if isinstance(value, np.ndarray | np.number):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = value.get("data", math.nan)
    if value is None:
        return None
    if isinstance(value, str):
        value = value.split() if len(value.split()) > 1 else _number(value)
    if isinstance(value, int | float) and abs(value) < 1e100:
        return [float(value)]
    if isinstance(value, list) and levels and len(value) <= _MOST_NUMBERS:
        return [x for part in value for x in _numbers(part, levels - 1) or [math.nan]]
    return [math.nan]
