"""Reads the files that describe a camera into the fields of `Camera`."""

import json
from pathlib import Path
from typing import Any

from topohand.errors import InputError

_LARGEST_FILE = 10_000_000
_EXPECTED = "expected JSON with fx, fy, cx and cy, or Open3D's intrinsic_matrix"


def read_camera_fields(path: Path) -> dict[str, Any]:
    """Raises `InputError` with the cause alone; the caller names the file."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(
            f"cannot read the camera file ({error.strerror}); check the path"
        ) from error
    if len(data) > _LARGEST_FILE:
        raise InputError(f"over {_LARGEST_FILE // 10**6} MB, too large for a camera; {_EXPECTED}")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}); {_EXPECTED}") from error
    if not isinstance(content, dict):
        raise InputError(f"not a camera; {_EXPECTED}")

    fields = {name: content.get(name) for name in ("width", "height", "world_from_camera")}
    if "intrinsic_matrix" in content:
        return fields | _from_matrix(content["intrinsic_matrix"])
    if missing := [name for name in ("fx", "fy", "cx", "cy") if name not in content]:
        raise InputError(f"has no {', '.join(missing)}; {_EXPECTED}")
    return fields | {name: content[name] for name in ("fx", "fy", "cx", "cy")}


def _from_matrix(values: object) -> dict[str, Any]:
    """Open3D lists the matrix by columns, but people also fill it in by rows."""
    match values:
        case (
            [fx, 0, 0, 0, fy, 0, cx, cy, 1]
            | [fx, 0, cx, 0, fy, cy, 0, 0, 1]
            | [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
        ):
            return {"fx": fx, "fy": fy, "cx": cx, "cy": cy}
    raise InputError("intrinsic_matrix must be [fx, 0, 0, 0, fy, 0, cx, cy, 1]")
