"""Finds the fields of a `Camera` in a calibration, by the layout of the tool that wrote it."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from topohand.camera.calibration_lens import lens_fields
from topohand.camera.calibration_syntax import BARE_MATRIX
from topohand.camera.calibration_values import (
    Entries,
    entries_of,
    first_of,
    number,
    numbers,
    sections_of,
)
from topohand.errors import InputError, error_context

Fields = dict[str, Any]

_PINHOLE = ("fx", "fy", "cx", "cy")
_MATRICES = ("cameramatrix", "k", "camk", "mtx", "intrinsics", "intrinsic", BARE_MATRIX)
_LARGEST_SKEW = 0.005
"""As a share of the focal length. Less is ignored."""


@dataclass(frozen=True)
class Layout:
    name: str
    marks: tuple[str, ...]
    """The entries that tell it from the layouts after it. It has them all."""
    read: Callable[[Entries], Fields]
    """Gives fx, fy, cx and cy, and the size if it has a rule of its own for that."""


def camera_fields(content: Mapping[str, Any]) -> Fields:
    entries = entries_of(content)
    sensor = entries.pop("depthcamera", None)
    if not holds_camera(content):
        sections = {x: entries[x] for x in sections_of(entries) if holds_camera(entries[x])}
        if section := _only(sections):
            others = {name: value for name, value in entries.items() if name not in sections}
            entries, content = others | entries_of(section), section
    layout = _layout(content)
    with error_context(f"not a camera, read as {layout.name}") if layout else nullcontext():
        fields = layout.read(entries) if layout else _any_matrix(entries)
    if _is_skewed(sum(numbers(entries.get("skew"))), fields["fx"]):
        raise InputError("has skewed pixels; calibrate it without skew")
    return {
        **_size(entries, fields),
        **fields,
        **lens_fields(_with_sections(entries)),
        "depth_scale": _depth_scale(first_of(entries, "depthscale", "depthunits", "depthfactor")),
        "world_from_camera": world_from_camera(entries),
        "depth_camera": sensor,
        "color_from_depth": numbers(entries.get("colorfromdepth")) or None,
    }


def world_from_camera(content: Mapping[str, Any]) -> list[float] | None:
    """Ours, row by row; or the inverse of Open3D's extrinsic, which goes column by column."""
    entries = entries_of(content)
    if "worldfromcamera" in entries:
        return numbers(entries["worldfromcamera"])
    match entries.get("classname"), numbers(entries.get("extrinsic")):
        case "PinholeCameraParameters", [*values] if len(values) == 16:
            with suppress(np.linalg.LinAlgError):
                return np.linalg.inv(np.reshape(values, (4, 4)).T).ravel().tolist()
            return values
    return None


def _named(*names: str) -> Callable[[Entries], Fields]:
    return lambda entries: {x: number(entries[y]) for x, y in zip(_PINHOLE, names, strict=True)}


def _matrix_under(name: str, title: str = "the camera matrix") -> Callable[[Entries], Fields]:
    return lambda entries: _required(entries[name], title)


def _matlab(entries: Entries) -> Fields:
    """Its pixels count from one."""
    parts = numbers(entries.get("focallength")) + numbers(entries.get("principalpoint"))
    matrix = numbers(first_of(entries, "intrinsicmatrix", *_MATRICES))
    fields = _required(matrix or parts, "the camera matrix")
    return fields | {"cx": fields["cx"] - 1, "cy": fields["cy"] - 1}


def _camera_info(entries: Entries) -> Fields:
    """K is that of the whole sensor. As in image_geometry, the region is cut out, then binned."""
    fields = _required(entries["k"], "the camera matrix")
    region = sections_of(entries).get("roi", {})
    for axis, side in (("x", "width"), ("y", "height")):
        stated = entries.get(f"binning{axis}"), region.get(f"{axis}offset"), region.get(side)
        binning, offset, length, whole = (sum(numbers(x)) for x in (*stated, entries.get(side)))
        binning = max(binning, 1)
        fields[f"f{axis}"] /= binning
        fields[f"c{axis}"] = (fields[f"c{axis}"] - offset) / binning
        if length or whole:
            fields[side] = (length or whole) // binning
    return fields


LAYOUTS = (
    Layout("topohand's", _PINHOLE, _named(*_PINHOLE)),
    Layout("RealSense's", ("fx", "fy", "ppx", "ppy"), _named("fx", "fy", "ppx", "ppy")),
    Layout("MATLAB's", ("RadialDistortion",), _matlab),
    Layout("Open3D's", ("intrinsicmatrix",), _matrix_under("intrinsicmatrix", "intrinsic_matrix")),
    Layout("a ROS camera_info", ("k", "binningx"), _camera_info),
    *(Layout("a plain matrix", (x,), _matrix_under(x)) for x in _MATRICES),
)
"""The first that fits is read. A file of none may still hold one matrix under another name."""


def _layout(content: Mapping[str, Any]) -> Layout | None:
    """A mark with capitals must be spelt so."""
    entries = entries_of(content)
    names = ({*entries} - {*sections_of(entries)}) | {x for x in content if not str(x).islower()}
    return next((layout for layout in LAYOUTS if names.issuperset(layout.marks)), None)


def holds_camera(content: Mapping[str, Any]) -> bool:
    return bool(_layout(content) or _matrices(entries_of(content)))


def _with_sections(entries: Entries) -> Entries:
    """With what its sections hold, since the lens is often in one. Other cameras are left out."""
    sections = sections_of(entries)
    parts = [section for section in sections.values() if not holds_camera(section)]
    inner = {name: value for section in parts for name, value in section.items()}
    return inner | {name: value for name, value in entries.items() if name not in sections}


def _any_matrix(entries: Entries) -> Fields:
    if fields := _only(_matrices(entries)):
        return fields
    missing = ", ".join(field for field in _PINHOLE if field not in entries)
    raise InputError(f"has no {missing}, and no camera matrix; give the camera's calibration")


def _matrices(entries: Entries) -> dict[str, Fields]:
    # A rotation may look like a focal length of 1.
    return {
        name: matrix
        for name, value in entries.items()
        if len(numbers(value)) == 9 and (matrix := _from_matrix(value)) and matrix["fx"] > 1
    }


def _only(cameras: dict[str, Any]) -> dict[str, Any] | None:
    if len(cameras) > 1:
        raise InputError(f"has several cameras ({', '.join(cameras)}); keep one of them")
    return next(iter(cameras.values()), None)


def _required(value: object, name: str) -> Fields:
    if matrix := _from_matrix(value):
        return matrix
    if (values := numbers(value)) and not any(values):
        raise InputError(f"{name} is all zeros; calibrate the camera")
    raise InputError(f"{name} must be fx 0 cx, 0 fy cy, 0 0 1, or its transpose")


def _from_matrix(value: object) -> Fields | None:
    match numbers(value):
        case [fx, fy, cx, cy]:
            skew = 0.0
        case (
            [fx, skew, cx, 0, fy, cy, 0, 0, 1]
            | [fx, 0, 0, skew, fy, 0, cx, cy, 1]
            | [fx, skew, cx, _, 0, fy, cy, _, 0, 0, 1, _]
            | [fx, skew, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0, 0, 0, 0, 1]
        ):
            pass
        case _:
            return None
    return None if _is_skewed(skew, fx) else {"fx": fx, "fy": fy, "cx": cx, "cy": cy}


def _is_skewed(skew: float, focal: object) -> bool:
    return abs(skew) > _LARGEST_SKEW * abs(sum(numbers(focal)))


def _size(entries: Entries, fields: Fields) -> Fields:
    width = first_of(entries, "width", "imagewidth", "resolutionx")
    height = first_of(entries, "height", "imageheight", "resolutiony")
    pair = numbers(first_of(entries, "resolution", "imagesize"))
    centre = numbers([fields["cx"], fields["cy"]])
    if width is None and height is None and len(pair) == len(centre) == 2:
        # Tools differ on which comes first, but the longer side has the farther middle.
        width, height = sorted(pair, reverse=centre[0] > centre[1])
    return {"width": number(width), "height": number(height)}


def _depth_scale(value: object) -> Any:
    """Tools disagree on what this name means, but their values lie far apart."""
    scale = number(value)
    if not isinstance(scale, int | float) or not 0.02 < scale < 1e9:
        return scale
    units_in_a_metre = scale if scale >= 100 else 1000 / scale
    return 1 / units_in_a_metre
