"""The user's own object, from a mesh file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh

from topohand.arrays import Float, Int
from topohand.errors import InputError

SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".gltf")
SMALLEST, LARGEST = 0.01, 0.6
"""Metres along an object's longest side."""
LARGEST_MEGABYTES = 256


@dataclass(frozen=True)
class ObjectMesh:
    """In metres, in the file's own frame."""

    name: str
    vertices: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]
    """Counter-clockwise from outside."""
    colours: Float[np.ndarray, "vertices 3"] | None
    """From 0 to 1; None if the file has no texture."""


def read_objects(paths: list[Path], unit: float = 1.0) -> list[ObjectMesh]:
    """Mesh files, and those anywhere under folders. `unit` is metres for each of their units."""
    meshes = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
        if not path.is_dir():
            meshes.append(_read(path, path.stem, unit))
            continue
        files = [x for x in sorted(path.rglob("[!.]*")) if x.suffix.lower() in SUFFIXES]
        if not files:
            raise InputError(f"{path}: holds no mesh; give a file ending in {', '.join(SUFFIXES)}")
        meshes += [_read(x, x.relative_to(path).with_suffix("").as_posix(), unit) for x in files]
    return meshes


def _read(path: Path, name: str, unit: float) -> ObjectMesh:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: not a mesh; give a file ending in {', '.join(SUFFIXES)}")
    if path.stat().st_size > LARGEST_MEGABYTES * 10**6:
        raise InputError(f"{path}: over the limit of {LARGEST_MEGABYTES} MB; simplify the mesh")
    try:
        mesh = trimesh.load_mesh(path)
        colours = _colours(mesh) if len(mesh.faces) else None
    # Each of trimesh's readers fails in its own way.
    except Exception as error:
        raise InputError(f"{path}: truncated or damaged ({error}); export it again") from error
    if not len(mesh.faces) or not mesh.area > 0:
        raise InputError(f"{path}: holds no surface; export it with its faces")
    longest = mesh.extents.max() * unit
    if not SMALLEST <= longest <= LARGEST:
        raise InputError(
            f"{path}: would be {longest:.4g} m long, outside the {SMALLEST} to {LARGEST} m that a "
            "hand holds; if it is in millimetres, add --object-unit 0.001"
        )
    inside_out = np.linalg.det(mesh.triangles - mesh.centroid).sum() < 0
    faces = mesh.faces[:, ::-1] if inside_out else mesh.faces
    return ObjectMesh(name, np.array(mesh.vertices * unit), np.array(faces), colours)


def _colours(mesh: trimesh.Trimesh) -> np.ndarray | None:
    visual = mesh.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        colours = None if visual.uv is None else visual.material.to_color(visual.uv)
    else:
        colours = visual.vertex_colors if isinstance(visual, trimesh.visual.ColorVisuals) else None
    # One flat colour says nothing of how the object is turned, and is seldom the real one.
    if colours is None or np.ndim(colours) < 2 or not np.ptp(colours, axis=0).any():
        return None
    return colours[:, :3] / 255
