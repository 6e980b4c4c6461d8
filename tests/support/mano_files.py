"""Files laid out like MANO's, with the open hand's geometry in place of MANO's numbers."""

import pickle
import sys
import types
from unittest import mock

import numpy as np
from scipy.sparse import csc_matrix
from scipy.spatial import cKDTree

from tests.support.staging import MODEL

PARENTS = [4294967295, 0, 1, 2, 0, 4, 5, 0, 7, 8, 0, 10, 11, 0, 13, 14]
TIPS = [744, 320, 443, 555, 672]


def arrays(left=False):
    random, hand = np.random.default_rng(0), MODEL.without_forearm()
    kept = random.choice(np.setdiff1d(np.arange(1621), hand.tip_vertices), 778, replace=False)
    kept[TIPS] = hand.tip_vertices
    template = hand.template[kept].astype(float)
    faces = cKDTree(template).query(hand.template)[1][hand.faces]
    faces = np.resize(faces[(faces != np.roll(faces, 1, 1)).all(1)], (1538, 3))
    regressor = np.zeros((16, 778))
    np.put_along_axis(regressor, cKDTree(template).query(hand.pivots, 8)[1], 1 / 8, axis=1)
    weights = hand.skin_weights[kept].astype(float)
    weights[:, 0] += weights[:, 16]
    # The left hand's correctives mirror the right's, in what they give and in what they are given.
    mirror = [-1 if left else 1, 1, 1]
    bends = random.normal(0, 3e-4, (778, 3, 15, 3, 3))
    bends = np.einsum("vajbc,a,b,c->vajbc", bends, mirror, mirror, mirror)
    return {
        "v_template": (template + np.array([0.096, 0.006, 0.006])) * mirror,
        "f": (faces[:, ::-1] if left else faces).astype("u4"),
        "weights": weights[:, :16],
        "posedirs": bends.reshape(778, 3, 135),
        "shapedirs": np.moveaxis(hand.shape_offsets[:, kept], 0, 2).astype(float),
        "J_regressor": regressor,
        "kintree_table": np.array([PARENTS, range(16)]),
        "hands_components": np.eye(45),
        "hands_mean": np.zeros(45),
    }


def write(path, left=False, **changes):
    """Pickled as Python 2 did, naming chumpy's classes and the old modules of NumPy and SciPy."""
    modules = {
        name: types.ModuleType(name) for name in ("chumpy", "chumpy.ch", "chumpy.reordering")
    }

    def chumpy(module, name, **state):
        setattr(modules[module], name, kind := type(name, (), {"__module__": module}))
        value = kind()
        vars(value).update(state, _dirty_vars=set())
        return value

    stored = arrays(left)
    twenty = np.concatenate([stored["shapedirs"], np.ones((778, 3, 10))], axis=2)
    stored["shapedirs"] = chumpy(
        "chumpy.reordering",
        "Select",
        a=chumpy("chumpy.ch", "Ch", x=twenty),
        idxs=np.arange(twenty.size).reshape(twenty.shape)[..., :10].ravel(),
        preferred_shape=(778, 3, 10),
    )
    stored["J_regressor"] = csc_matrix(stored["J_regressor"])
    with mock.patch.dict(sys.modules, modules):
        data = pickle.dumps(stored | changes, protocol=1)
    path.write_bytes(
        data.replace(b"numpy._core", b"numpy.core").replace(b"sparse._csc", b"sparse.csc")
    )
    return path
