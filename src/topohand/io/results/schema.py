"""One frame's result, and the one table of its fields from which every results file is laid out."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from topohand.camera import Camera
from topohand.errors import InputError, check_version
from topohand.hand import Hand, HeldObject, Mesh

FORMAT_VERSION = 1
"""Fields may be added within a version: a file without one opens with its default."""
DECIMALS = 6
"""A micrometre, for the numbers that files keep in 32 bits."""

RowDict = dict[str, Any]


@dataclass(frozen=True)
class Row:
    frame: int
    source: str
    """The name of the file that the frame came from."""
    time: float | None
    """Seconds, on the recording's own clock; None for a still."""
    camera: Literal["given", "guessed"]
    hands: list[Hand]
    calibration: Camera | None = None
    """The camera that the hands were placed with, and that `pixels` belong to."""

    def to_dict(self, objects: bool = False) -> RowDict:
        """Fields that are None are left out, except `held_object` if `objects` is set."""
        row = ROW.dump(self)
        if objects:
            row["hands"] = [
                hand | {"held_object": hand.get("held_object")} for hand in row["hands"]
            ]
        head = {"frame": self.frame, "source": self.source, "time": None}
        return head | row | {"format_version": FORMAT_VERSION}

    @classmethod
    def from_dict(cls, row: RowDict) -> "Row":
        check_version(row.get("format_version", 1), FORMAT_VERSION)
        return ROW.load(row)


@dataclass(frozen=True)
class Field:
    dtype: str = "f4"
    """NumPy's code, with "U" for text."""
    shape: tuple[int, ...] = ()
    """-1 is a length that differs between files."""
    choices: tuple[str, ...] = ()

    def dump(self, value: Any) -> Any:
        if self.dtype == "f4":
            value = np.asarray(value, float).round(DECIMALS)
        return np.ascontiguousarray(value) if self.shape else np.asarray(value).item()

    def load(self, value: Any) -> Any:
        if self.choices and value not in self.choices:
            raise InputError(f"has {str(value)!r} in place of {' or '.join(self.choices)}")
        values: np.ndarray = np.array(
            value, {"f": float, "U": str, "?": bool}.get(self.dtype[0], int)
        )
        return values.reshape(self.shape) if self.shape else values.item()


@dataclass(frozen=True)
class Record:
    kind: type
    fields: "dict[str, Field | Record | Records]"
    nullable: tuple[str, ...] = ()
    """Fields that may be None, though they have no default."""

    def dump(self, record: Any) -> RowDict:
        values = ((name, field, getattr(record, name)) for name, field in self.fields.items())
        return {name: field.dump(value) for name, field, value in values if value is not None}

    def load(self, values: RowDict) -> Any:
        """A field that is missing or null takes its default."""
        given = ((name, field, values.get(name)) for name, field in self.fields.items())
        loaded = {name: field.load(value) for name, field, value in given if value is not None}
        return self.kind(**dict.fromkeys(self.nullable) | loaded)


@dataclass(frozen=True)
class Records:
    each: Record

    def dump(self, records: list) -> list[RowDict]:
        return [*map(self.each.dump, records)]

    def load(self, values: list[RowDict]) -> list:
        return [*map(self.each.load, values)]


_NUMBER, _COUNT, _TEXT, _FLAG = Field(), Field("i8"), Field("U"), Field("?")
_LENS: dict[str, Field | Record | Records] = {
    **dict.fromkeys(("fx", "fy", "cx", "cy"), Field("f8")),
    "width": _COUNT,
    "height": _COUNT,
    "distortion": Field("f8", (-1,)),
    "fisheye": _FLAG,
    "depth_scale": Field("f8"),
}
CAMERA = Record(
    Camera,
    _LENS
    | {
        "world_from_camera": Field("f8", (4, 4)),
        "depth_camera": Record(Camera, _LENS),
        "color_from_depth": Field("f8", (4, 4)),
        "mirrored": _FLAG,
    },
)
_MESH = Record(
    Mesh,
    {
        "vertices": Field("f4", (-1, 3)),
        "faces": Field("u2", (-1, 3)),
        "pose": Field("f4", (48,)),
        "shape": Field("f4", (10,)),
        "translation": Field("f4", (3,)),
        "scale": _NUMBER,
        "bone_lengths": Field("f4", (16,)),
    },
)
_HELD_OBJECT = Record(
    HeldObject,
    {
        "corners": Field("f4", (8, 3)),
        "pixels": Field("f4", (8, 2)),
        "pose": Field("f4", (4, 4)),
        "size": Field("f4", (3,)),
        "score": _NUMBER,
        "name": _TEXT,
        "id": _COUNT,
    },
)
HAND = Record(
    Hand,
    {
        "id": _COUNT,
        "side": Field("U", choices=("left", "right")),
        "score": _NUMBER,
        "joints": Field("f4", (21, 3)),
        "pixels": Field("f4", (21, 2)),
        "uncertainty": Field("f4", (21,)),
        "wrist_pose": Field("f4", (4, 4)),
        "side_score": _NUMBER,
        "distance_from": _TEXT,
        "pose_uncertainty": Field("f4", (21,)),
        "filled": _FLAG,
        "views": Field("f4", (-1, 21, 2)),
        "mesh": _MESH,
        "held_object": _HELD_OBJECT,
    },
)
ROW = Record(
    Row,
    {
        "frame": _COUNT,
        "source": _TEXT,
        "time": Field("f8"),
        "camera": Field("U", choices=("given", "guessed")),
        "hands": Records(HAND),
        "calibration": CAMERA,
    },
    nullable=("time",),
)
