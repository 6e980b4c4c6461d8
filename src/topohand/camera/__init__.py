"""The camera: intrinsics, distortion, and the files that describe them."""

from topohand.camera.pinhole import Camera

__all__ = ["Camera"]
