"""What `HandTracker` takes as a camera, and its copies."""

import copy
import pickle

import numpy as np
import pytest

from tests.support import staging
from topohand import HandTracker, InputError

DEPTH, MATRIX = staging.millimetres(staging.hand()), staging.CAMERA.matrix()


def test_a_camera_may_be_a_file_or_a_matrix(tmp_path):
    np.savetxt(path := tmp_path / "K.txt", MATRIX)
    expected = staging.clean_hand(depth=DEPTH).joints
    for camera in (path, str(path), MATRIX, MATRIX.astype("f4"), MATRIX.tolist()):
        assert (staging.clean_hand(depth=DEPTH, camera=camera).joints == expected).all()


@pytest.mark.parametrize(
    ("camera", "cause"),
    [
        ("gone.json", "No such file"),
        (MATRIX.T, "last row"),
        (np.eye(4), "3 x 3"),
        ((500, 500, 320, 240), r"Camera\(fx"),
        ({"fx": 500}, "must be a Camera"),
        ([[1, 2], [3]], "must be a Camera"),
    ],
)
def test_anything_else_is_refused_at_once(camera, cause):
    with pytest.raises(InputError, match=cause):
        HandTracker(camera)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_the_same_settings_and_begins_a_new_clip(clone):
    tracker = HandTracker(staging.CAMERA, mesh=True, depth_scale=0.00025)
    (first,) = tracker.track(depth=4 * DEPTH, time=5.0)
    (again,) = clone(tracker).track(depth=4 * DEPTH, time=0.0)
    assert (again.mesh.vertices == first.mesh.vertices).all()
