"""The user's own MANO_RIGHT.pkl or MANO_LEFT.pkl as a `HandModel`, without chumpy or SciPy."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from topohand.errors import InputError, error_context
from topohand.hand_model.layer import (
    FINGER_PARTS,
    KINEMATIC_TREE,
    PART_ENDS,
    PARTS,
    HandModel,
    bone_axes,
)
from topohand.io.safe_pickle import StandIn, read_pickle

_VERTICES, _FACES = 778, 1538
_TIP_VERTICES = [744, 320, 443, 555, 672]
"""Thumb to little finger. MANO names none; these are FreiHAND's choice."""
_FOREIGN_CLASSES = {
    ("chumpy.ch", "Ch"),
    ("chumpy.reordering", "Select"),
    ("scipy.sparse.csc", "csc_matrix"),
    ("scipy.sparse._csc", "csc_matrix"),
}
_REMEDY = "give MANO_RIGHT.pkl or MANO_LEFT.pkl from MANO's download"


def read_mano(path: Path) -> HandModel:
    """A right hand, like every `HandModel`: the left file is mirrored."""
    with error_context(path):
        stored = read_pickle(path, _FOREIGN_CLASSES)
        template = _array(stored, "v_template", _VERTICES, 3)
        faces = _array(stored, "f", _FACES, 3).astype(np.int64)
        weights = _array(stored, "weights", _VERTICES, PARTS)
        regressor = _array(stored, "J_regressor", PARTS, _VERTICES)
        shape_offsets = np.moveaxis(_array(stored, "shapedirs", _VERTICES, 3, 10), 2, 0)
        pose_offsets = np.moveaxis(_array(stored, "posedirs", _VERTICES, 3, 135), 2, 0)
        pose_basis = np.vstack(
            [_array(stored, "hands_mean", 45), _array(stored, "hands_components", 45, 45)]
        )
        parents = _array(stored, "kintree_table", 2, PARTS)[0, 1:]
        in_order = list(parents) == [parent for parent, _ in KINEMATIC_TREE.bones]
        if not in_order or faces.min() < 0 or faces.max() >= _VERTICES:
            raise InputError(f"its joints or faces are not laid out as MANO's are; {_REMEDY}")

    digest = hashlib.sha256(template.tobytes() + shape_offsets.tobytes()).hexdigest()[:8]
    wrist, knuckle = regressor[[0, FINGER_PARTS[2][0]]] @ template
    if is_left := knuckle[0] > wrist[0]:
        # The left file's shape offsets were never mirrored, so they fit the right hand as they are.
        mirror = np.array([-1, 1, 1], np.float32)
        template, faces = template * mirror, faces[:, ::-1]
        pose_basis = pose_basis * np.tile(-mirror, 15)
        pose_offsets = (
            pose_offsets * mirror * np.tile(np.outer(mirror, mirror).ravel(), 15)[:, None, None]
        )
    pivots = regressor @ template
    return HandModel(
        name=f"MANO_{'LEFT' if is_left else 'RIGHT'} {digest}",
        template=template,
        faces=faces.copy(),
        skin_weights=np.pad(weights, ((0, 0), (0, 1))),
        shape_offsets=shape_offsets.copy(),
        pivots=pivots,
        pivot_shape_offsets=regressor @ shape_offsets,
        pivot_axes=_pivot_axes(np.concatenate([pivots, template[_TIP_VERTICES]])),
        tip_vertices=np.array(_TIP_VERTICES),
        on_hand=np.ones(_VERTICES, bool),
        nails=np.zeros(_VERTICES, np.float32),
        average_shape=np.zeros(10, np.float32),
        pose_offsets=pose_offsets.copy(),
        pose_basis=pose_basis,
    )


def _array(stored: Any, key: str, *shape: int) -> np.ndarray:
    try:
        values = np.asarray(_evaluated(stored[key], shape), np.float32)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"holds no usable {key}; {_REMEDY}") from error
    if values.shape != shape:
        raise InputError(f"its {key} has the shape {values.shape}, not {shape}; {_REMEDY}")
    if not np.isfinite(values).all():
        raise InputError(f"its {key} is not all finite; {_REMEDY}")
    return values


def _evaluated(value: Any, shape: tuple[int, ...]) -> Any:
    """The array that a chumpy or SciPy object of about this shape stands for."""
    if not isinstance(value, StandIn):
        return value
    state = value.state
    if value.name == "Ch":
        return state["x"]
    if value.name == "Select":
        source = np.ravel(state["a"].state["x"] if isinstance(state["a"], StandIn) else state["a"])
        return source[state["idxs"]].reshape(state["preferred_shape"])
    dense = np.zeros(shape)
    starts, entries = state["indptr"], np.arange(len(state["data"]))
    np.add.at(
        dense, (state["indices"], np.searchsorted(starts, entries, "right") - 1), state["data"]
    )
    return dense


def _pivot_axes(points: np.ndarray) -> np.ndarray:
    """MANO has none. Fingers curl away from the back of the hand, and the thumb across the palm."""
    backs = np.tile([0.0, 1.0, 0.0], (PARTS, 1))
    backs[FINGER_PARTS[0]] = [0.4, 0.45, 0.8]
    return bone_axes(points[PART_ENDS] - points[:PARTS], backs).astype(np.float32)
