"""Metric 3D hands from one colour or depth frame."""

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.hand import Hand, HeldObject
from topohand.hand_tracker import HandTracker
from topohand.io.results import read_results
from topohand.io.rows import Row
from topohand.io.source import Source
from topohand.mesh import Mesh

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
