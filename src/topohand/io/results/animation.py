"""A clip as an animated GLB: a skinned hand of 16 bones for each track, and the box that it holds.

A frame stores each bone's position, rotation and scale; its vertices would take 30 times more.
"""

from array import array
from collections.abc import Iterable

import numpy as np

from topohand.errors import InputError
from topohand.geometry import (
    length,
    orthonormal_basis,
    quaternion_from_rotation,
    rotation_from_vector,
)
from topohand.geometry.box import BOX_FACES, CORNER_SIGNS
from topohand.hand import HeldObject, Mesh
from topohand.hand_model.layer import KINEMATIC_TREE, PARTS, HandModel, HandParameters, bone_ends
from topohand.io.results.gltf import BOX, SKIN, Gltf
from topohand.io.results.schema import Row

_NODE_PARTS = ("translation", "rotation", "scale")
_SHORTEST_STEP = 0.002
"""Seconds. Times must rise, also as 32-bit floats."""


class _Motion:
    """The nodes of one hand or box, in the frames that show it."""

    def __init__(self) -> None:
        self._frames, self._keys = array("q"), array("f")

    def add(self, index: int, places: np.ndarray, turns: np.ndarray, scales: np.ndarray) -> None:
        quaternions = [*map(quaternion_from_rotation, turns)]
        self._frames.append(index)
        self._keys.extend(np.c_[places, quaternions, scales].ravel())

    def export(self, gltf: Gltf, name: str, nodes: list[int], times: np.ndarray) -> int:
        """Returns their parent, which shrinks them to nothing in the other frames."""
        frames = np.array(self._frames)
        keys, shown = np.reshape(self._keys, (len(frames), -1, 10)), gltf.accessor(times[frames])
        for node, key in zip(nodes, keys.swapaxes(0, 1), strict=True):
            for part, values in zip(_NODE_PARTS, np.split(key, [3, 7], axis=1), strict=True):
                gltf.animate(node, part, shown, values, "LINEAR")
        parent = gltf.add("nodes", name=name, children=nodes)
        changes = np.union1d([0, *frames], (frames + 1)[frames + 1 < len(times)])
        visible = np.isin(changes, frames)[:, None] * np.ones(3)
        gltf.animate(parent, "scale", gltf.accessor(times[changes]), visible, "STEP")
        return parent

    def first(self, node: int) -> dict[str, list[float]]:
        """Where a viewer that plays no animation shows a node."""
        key = np.split(np.array(self._keys[10 * node : 10 * node + 10]), [3, 7])
        return {part: values.tolist() for part, values in zip(_NODE_PARTS, key, strict=True)}


class _Hand:
    """Bound to a flat hand with the build of the track's first mesh."""

    def __init__(self, model: HandModel, first: Mesh, is_left: bool) -> None:
        if len(first.vertices) != len(model.template):
            raise InputError("the meshes are of another hand model; give its file as --hand-model")
        self._model, self._skeleton, self._first = model, model.joints_only(), first
        self._is_left, self._motion = np.array(is_left), _Motion()
        self._rest = model(self._parameters(first, np.zeros(3 * PARTS), np.zeros(3)))
        self._starts, ends = bone_ends(self._rest.joints)
        self._lengths = length(ends - self._starts)
        self._axes = orthonormal_basis(ends - self._starts, np.tile([0.0, 1, 0], (PARTS, 1)))

    def add(self, index: int, mesh: Mesh) -> None:
        posed = self._skeleton(self._parameters(mesh, mesh.pose, mesh.translation))
        starts, ends = bone_ends(posed.joints)
        turns = rotation_from_vector(mesh.pose.reshape(-1, 3))
        for parent, part in KINEMATIC_TREE.bones:
            turns[part] = turns[parent] @ turns[part]
        scales = np.full((PARTS, 3), mesh.scale / self._first.scale)
        scales[:, 0] = length(ends - starts) / self._lengths
        self._motion.add(index, starts, turns @ self._axes, scales)

    def export(self, gltf: Gltf, name: str, times: np.ndarray) -> list[int]:
        bones = [
            gltf.add("nodes", name=f"{name}_{bone}", **self._motion.first(part))
            for part, bone in enumerate(KINEMATIC_TREE.names)
        ]
        bound = np.tile(np.eye(4), (PARTS, 1, 1))
        bound[:, :3] = np.concat([self._axes, self._starts[..., None]], axis=-1)
        unbind = np.linalg.inv(bound)
        unbind[:, 3] = 0, 0, 0, 1
        weights = self._model.skin_weights[:, :PARTS].copy()
        weights[:, 0] += self._model.skin_weights[:, PARTS]
        strongest = np.argsort(-weights)[:, :4]
        weights = np.take_along_axis(weights, strongest, 1)
        mesh = gltf.mesh(
            name,
            self._rest.vertices,
            self._first.faces,
            SKIN,
            JOINTS_0=gltf.accessor(strongest * (weights > 0), "u2"),
            WEIGHTS_0=gltf.accessor(weights / weights.sum(1, keepdims=True)),
        )
        skin = gltf.add("skins", joints=bones, inverseBindMatrices=gltf.accessor(unbind.mT))
        skeleton = self._motion.export(gltf, f"{name}_skeleton", bones, times)
        return [gltf.add("nodes", name=name, mesh=mesh, skin=skin), skeleton]

    def _parameters(self, mesh: Mesh, pose: np.ndarray, translation: np.ndarray) -> HandParameters:
        scale = np.array(mesh.scale)
        return HandParameters(
            pose, mesh.shape, translation, scale, mesh.bone_lengths, is_left=self._is_left
        )


class _Box:
    def __init__(self) -> None:
        self._motion = _Motion()

    def add(self, index: int, held: HeldObject) -> None:
        self._motion.add(
            index, held.corners.mean(0)[None], held.pose[None, :3, :3], held.size[None]
        )

    def export(self, gltf: Gltf, name: str, times: np.ndarray) -> list[int]:
        mesh = gltf.mesh(name, CORNER_SIGNS / 2, BOX_FACES, BOX)
        box = gltf.add("nodes", name=f"{name}_box", mesh=mesh, **self._motion.first(0))
        return [self._motion.export(gltf, name, [box], times)]


def animation(rows: Iterable[Row], model: HandModel) -> bytes:
    """Time starts at the first row. Every hand must have a mesh of `model`."""
    hands, boxes, times = dict[str, _Hand](), dict[str, _Box](), array("d")
    for index, row in enumerate(rows):
        times.append(max(row.time or 0.0, times[-1] + _SHORTEST_STEP) if times else row.time or 0.0)
        for hand in row.hands:
            assert hand.mesh
            if (name := f"{hand.side}_hand_{hand.id}") not in hands:
                hands[name] = _Hand(model.without_forearm(), hand.mesh, hand.side == "left")
            hands[name].add(index, hand.mesh)
            if hand.held_object:
                boxes.setdefault(f"held_object_{hand.id}", _Box()).add(index, hand.held_object)
    gltf, seconds = Gltf(), np.array(times) - times[0]
    tracks: dict[str, _Hand | _Box] = {**hands, **boxes}
    roots = [node for name, track in tracks.items() for node in track.export(gltf, name, seconds)]
    return gltf.to_bytes(roots)
