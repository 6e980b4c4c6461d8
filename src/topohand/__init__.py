"""Metric 3D hands from one colour or depth frame."""

from typing import TYPE_CHECKING

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.hand import Hand, HeldObject, Mesh
from topohand.io.results.formats import read_results, write_results
from topohand.io.results.schema import Row
from topohand.io.sources.source import Source
from topohand.rig_tracker import RigTracker
from topohand.tracker import HandTracker

if TYPE_CHECKING:
    from topohand.pipeline.batch import predict_many

__all__ = [
    "Camera",
    "Hand",
    "HandTracker",
    "HeldObject",
    "InputError",
    "Mesh",
    "RigTracker",
    "Row",
    "Source",
    "predict_many",
    "read_results",
    "write_results",
]


def __getattr__(name: str) -> object:
    """Worker processes take libraries that a single recording has no use for."""
    if name != "predict_many":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from topohand.pipeline.batch import predict_many

    return predict_many
