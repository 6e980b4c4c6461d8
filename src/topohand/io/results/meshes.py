"""Hand meshes, and the boxes of what they hold, as GLB and OBJ files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import BinaryIO

import numpy as np

from topohand.geometry import vertex_normals
from topohand.geometry.box import BOX_FACES
from topohand.hand import Hand
from topohand.hand_model import HandModel
from topohand.hand_model.fitting import MeshFitter
from topohand.io.results.animation import animation
from topohand.io.results.gltf import BOX, SKIN, Gltf
from topohand.io.results.schema import Row, RowDict


def write_glb(file: BinaryIO, rows: Iterable[RowDict], model: HandModel) -> None:
    """One frame is exact, and more are an animation."""
    meshed = _with_meshes(rows, model)
    if len(first := list(islice(meshed, 2))) > 1:
        file.write(animation(chain(first, meshed), model))
        return
    gltf, nodes = Gltf(), []
    for name, vertices, faces in _surfaces(first[0]):
        mesh = gltf.mesh(name, vertices, faces, SKIN if "hand" in name else BOX)
        nodes.append(gltf.add("nodes", name=name, mesh=mesh))
    file.write(gltf.to_bytes(nodes))


def write_obj(file: BinaryIO, rows: Iterable[RowDict], model: HandModel) -> None:
    (row,), before = _with_meshes(rows, model), 0
    for name, vertices, faces in _surfaces(row):
        file.write(f"o {name}\n".encode())
        np.savetxt(file, vertices, "v %.6f %.6f %.6f")
        np.savetxt(file, vertex_normals(vertices, faces), "vn %.6f %.6f %.6f")
        np.savetxt(file, faces.repeat(2, 1) + before + 1, "f %d//%d %d//%d %d//%d")
        before += len(vertices)


def _with_meshes(rows: Iterable[RowDict], model: HandModel) -> Iterator[Row]:
    """A hand that was saved without a mesh has one fitted to its joints."""
    fitter = MeshFitter(model)

    def meshed(hand: Hand) -> Hand:
        return replace(hand, mesh=hand.mesh or fitter.fit(hand.joints, hand.side == "left")[0])

    for row in map(Row.from_dict, rows):
        yield replace(row, hands=[*map(meshed, row.hands)])


def _surfaces(row: Row) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The name, vertices and faces of each hand and box, in the frame of the joints."""
    for hand in row.hands:
        assert hand.mesh
        yield f"{hand.side}_hand_{hand.id}", hand.mesh.vertices, hand.mesh.faces
        if held := hand.held_object:
            yield f"held_object_{hand.id}", held.corners, np.array(BOX_FACES)
