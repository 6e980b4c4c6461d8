"""Hand meshes, and the boxes of what they hold, as GLB and OBJ files."""

from collections.abc import Sequence
from pathlib import Path

import trimesh

from topohand.geometry.box import BOX_FACES
from topohand.hand import Hand
from topohand.io.atomic import atomic_write


def write_meshes(path: Path, hands: Sequence[Hand]) -> None:
    """One named object for each hand, in metres and in the frame of its joints."""
    surfaces: dict[str, trimesh.Geometry] = {
        f"{hand.side}_hand_{hand.id}": trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
        for hand in hands
        if (mesh := hand.mesh)
    }
    for hand in hands:
        if held := hand.held_object:
            surfaces[f"held_object_{hand.id}"] = trimesh.Trimesh(
                held.corners, BOX_FACES, process=False
            )
    with atomic_write(path) as file:
        trimesh.Scene(surfaces).export(file, path.suffix.lower()[1:], include_normals=True)
