"""Metric 3D hands from one colour or depth frame."""

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.hand import Hand, HeldObject, Mesh
from topohand.io.results.formats import read_results
from topohand.io.results.schema import Row
from topohand.io.sources.source import Source
from topohand.tracker import HandTracker

__all__ = [
    "Camera",
    "Hand",
    "HandTracker",
    "HeldObject",
    "InputError",
    "Mesh",
    "Row",
    "Source",
    "read_results",
]
