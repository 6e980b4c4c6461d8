"""Files that describe several cameras in one world."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from topohand.camera.calibration_syntax import read_entries
from topohand.camera.calibration_values import entries_of, sections_of
from topohand.camera.pinhole import Camera
from topohand.camera.rig_layouts import RIG_LAYOUTS, Rig, RigCamera
from topohand.camera.rig_units import metres_per_unit
from topohand.errors import InputError, error_context

__all__ = ["Rig", "RigCamera", "is_own_rig", "of_views", "read_rig", "write_rig"]

_OTHER_HALF = {"intrinsics": "extrinsics", "extrinsics": "intrinsics"}
"""OpenCV's sample program writes two files."""


def read_rig(path: str | PathLike[str], views: Sequence[str] | None = None) -> Rig:
    """The cameras by name, in metres. With `views`, the camera of each, under that view's name."""
    path = Path(path)
    with error_context(path):
        content = read_entries(path)
        other = path.with_stem(_OTHER_HALF.get(path.stem, path.stem))
        if other != path and other.exists():
            with error_context(other):
                content = read_entries(other) | content
        entries = entries_of(content)
        layout = next((layout for layout in RIG_LAYOUTS if layout.fits(entries)), None)
        if layout is None:
            tools = ", ".join(layout.name for layout in RIG_LAYOUTS)
            raise InputError(f"not a rig; expected a calibration of several cameras: {tools}")
        with error_context(f"read as {layout.name}"):
            rig = layout.read(content)
        baseline = _shortest_baseline(rig)
        if not layout.is_metric:
            stated = entries | sections_of(entries).get("metadata", {})
            factor = metres_per_unit(stated, baseline, path)
            rig = {name: camera.scaled(factor) for name, camera in rig.items()}
        return rig if views is None else of_views(rig, views)


def write_rig(path: str | PathLike[str], rig: Mapping[str, RigCamera]) -> None:
    """As JSON."""
    cameras = {
        name: _fields(view.camera) | {"time_offset": view.time_offset} for name, view in rig.items()
    }
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    Path(path).write_bytes(orjson.dumps({"cameras": cameras}, np.ndarray.tolist, options))


def is_own_rig(path: Path) -> bool:
    with suppress(InputError):
        return RIG_LAYOUTS[0].fits(entries_of(read_entries(path)))
    return False


def _fields(camera: Camera) -> dict[str, Any]:
    values = {field.name: getattr(camera, field.name) for field in fields(camera)}
    return {
        name: _fields(value) if isinstance(value, Camera) else value
        for name, value in values.items()
        if value is not None and value is not False
    }


def _shortest_baseline(rig: Rig) -> float:
    baselines = {
        (a, b): float(np.linalg.norm(rig[a].pose[:3, 3] - rig[b].pose[:3, 3]))
        for a, b in combinations(rig, 2)
    }
    if not baselines:
        raise InputError("has fewer than two cameras; give a calibration of the whole rig")
    closest = min(baselines, key=baselines.__getitem__)
    if baselines[closest] < 1e-6:
        raise InputError(f"{' and '.join(closest)} are in one place; calibrate their poses")
    return baselines[closest]


def of_views(rig: Rig, views: Sequence[str]) -> Rig:
    """By name, or by a name's end as Anipose's are; else in order, if no name says otherwise."""
    named = {view: name for view in views if (name := _namesake(view, [*rig])) is not None}
    if len(set(named.values())) == len(views):
        return {view: rig[named[view]] for view in views}
    in_order = dict(zip(views, rig, strict=False))
    if len(views) == len(rig) and all(in_order[view] == view for view in views if view in rig):
        return {view: rig[in_order[view]] for view in views}
    raise InputError(
        f"its cameras are {', '.join(rig)}, but the views are {', '.join(views)}; name each "
        "recording after its camera"
    )


def _namesake(view: str, names: list[str]) -> str | None:
    endings = [name for name in names if view.casefold().endswith(name.casefold())]
    return view if view in names else max(endings, key=len, default=None)
