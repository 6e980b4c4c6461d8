"""Assembles a binary glTF file with at most one animation."""

import struct
from typing import Any

import numpy as np
import orjson

from topohand.geometry import vertex_normals

SKIN, BOX = [0.8, 0.62, 0.52, 1.0], [1.0, 0.85, 0.2, 1.0]
_COMPONENTS = {"f4": 5126, "u2": 5123}
_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}


class Gltf:
    def __init__(self) -> None:
        self._lists: dict[str, list[dict[str, Any]]] = {}
        self._animation: dict[str, list[dict[str, Any]]] = {"samplers": [], "channels": []}
        self._data = bytearray()

    def add(self, kind: str, **properties: Any) -> int:
        """Returns its index among the "nodes", the "meshes" or the like."""
        self._lists.setdefault(kind, []).append(properties)
        return len(self._lists[kind]) - 1

    def accessor(self, values: np.ndarray, dtype: str = "f4") -> int:
        values = np.ascontiguousarray(values, f"<{dtype}")
        view = self.add(
            "bufferViews", buffer=0, byteOffset=len(self._data), byteLength=values.nbytes
        )
        self._data += values.tobytes() + bytes(-values.nbytes % 4)
        rows = values.reshape(len(values), -1)
        return self.add(
            "accessors",
            bufferView=view,
            componentType=_COMPONENTS[dtype],
            count=len(values),
            type=_TYPES[values.shape[1:]],
            min=rows.min(0).tolist(),
            max=rows.max(0).tolist(),
        )

    def mesh(
        self, name: str, vertices: np.ndarray, faces: np.ndarray, colour: list[float], **skin: int
    ) -> int:
        """A box is left without normals, so that it is shaded flat."""
        attributes = {"POSITION": self.accessor(vertices), **skin}
        if colour == SKIN:
            attributes["NORMAL"] = self.accessor(vertex_normals(vertices, faces))
        finish = {"baseColorFactor": colour, "metallicFactor": 0}
        primitive = {
            "attributes": attributes,
            "indices": self.accessor(faces.ravel(), "u2"),
            "material": self.add("materials", pbrMetallicRoughness=finish, doubleSided=True),
        }
        return self.add("meshes", name=name, primitives=[primitive])

    def animate(self, node: int, part: str, times: int, values: np.ndarray, between: str) -> None:
        """`times` is an accessor, and `between` is "LINEAR" or "STEP"."""
        samplers, channels = self._animation.values()
        channels.append({"sampler": len(samplers), "target": {"node": node, "path": part}})
        samplers.append({"input": times, "output": self.accessor(values), "interpolation": between})

    def to_bytes(self, roots: list[int]) -> bytes:
        document = {
            "asset": {"version": "2.0", "generator": "topohand"},
            "scene": 0,
            "scenes": [{"nodes": roots}],
            "buffers": [{"byteLength": len(self._data)}],
        }
        if self._animation["channels"]:
            document["animations"] = [self._animation]
        text = orjson.dumps(document | self._lists)
        chunks = {b"JSON": text + b" " * (-len(text) % 4), b"BIN\0": bytes(self._data)}
        body = b"".join(struct.pack("<I", len(x)) + name + x for name, x in chunks.items())
        return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body
