import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests.support import mano_files, staging
from topohand import HandTracker, InputError
from topohand.hand_model import HandParameters
from topohand.hand_model.fitting import MeshFitter
from topohand.io.mano import read_mano


def plain_mano(stored, pose, shape):
    """Loper et al.'s equations with 4 x 4 matrices, one joint at a time."""
    shaped = stored["v_template"] + stored["shapedirs"] @ shape
    joints, rotations = stored["J_regressor"] @ shaped, Rotation.from_rotvec(pose).as_matrix()
    rest = shaped + stored["posedirs"] @ (rotations[1:] - np.eye(3)).ravel()
    chain, vertices = [], 0
    for joint, parent in enumerate(mano_files.PARENTS):
        local = np.eye(4)
        local[:3] = np.c_[rotations[joint], joints[joint] - (joints[parent] if joint else 0)]
        chain.append(chain[parent] @ local if joint else local)
        moved = (rest - joints[joint]) @ chain[-1][:3, :3].T + chain[-1][:3, 3]
        vertices += stored["weights"][:, joint, None] * moved
    return vertices, np.array(chain)[:, :3, 3]


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("library", [np, torch], ids=["numpy", "torch"])
def test_the_hand_layer_matches_plain_skinning(tmp_path, left, library):
    random, stored = np.random.default_rng(1), mano_files.arrays(left)
    pose, shape = random.normal(0, 0.5, (16, 3)), random.normal(0, 1, 10)
    if left:
        stored["shapedirs"][:, 0] *= -1
    vertices, pivots = plain_mano(stored, pose, shape)

    model = read_mano(mano_files.write(tmp_path / "MANO.pkl", left)).convert(library.asarray)
    given = (library.asarray(x, dtype=library.float32) for x in (pose.ravel(), shape))
    posed = model(HandParameters(*given, is_left=library.asarray(left)))
    assert np.asarray(posed.vertices) == pytest.approx(vertices, abs=1e-6)
    assert np.asarray(posed.joints)[[0, 3, 6, 19]] == pytest.approx(pivots[[0, 15, 2, 9]], abs=1e-6)
    assert np.asarray(posed.joints)[4::4] == pytest.approx(vertices[mano_files.TIPS], abs=1e-6)
    assert ("LEFT" in model.name) == left


def test_a_file_converted_to_plain_arrays_is_the_same_model(tmp_path):
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(mano_files.arrays(), protocol=5))
    assert (
        read_mano(tmp_path / "plain.pkl").name
        == read_mano(mano_files.write(tmp_path / "a.pkl")).name
    )


def test_a_pickle_that_names_any_other_class_is_refused_unrun(tmp_path):
    path, canary = tmp_path / "MANO_RIGHT.pkl", tmp_path / "ran"
    path.write_bytes(f"cos\nmkdir\n(V{canary}\ntR.".encode())
    with pytest.raises(InputError, match=r"MANO_RIGHT.pkl.*os\.mkdir"):
        read_mano(path)
    assert not canary.exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"v_template": np.zeros((6890, 3))}, "v_template has the shape"),
        ({"posedirs": "none"}, "no usable posedirs"),
        ({"weights": np.full((778, 16), np.nan)}, "finite"),
        ({"kintree_table": np.zeros((2, 16))}, "laid out"),
    ],
)
def test_another_model_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        read_mano(mano_files.write(tmp_path / "a.pkl", **changes))


def test_a_missing_or_damaged_file_is_refused(tmp_path):
    path = tmp_path / "a.pkl"
    with pytest.raises(InputError, match="No such file"):
        read_mano(path)
    whole = mano_files.write(path).read_bytes()
    for content in (b"", whole[:5000], b"not a pickle", pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a\.pkl: (truncated|holds no)"):
            read_mano(path)


def test_weights_trained_for_mano_give_its_mesh_and_refuse_any_other(topohand, tmp_path):
    """The published network, less most of its size: it gives pose and shape and leaves the rest."""
    right, left = (mano_files.write(tmp_path / f"{x}.pkl", x) for x in (False, True))
    smaller = "--model.backbone resnet10t --no-imagenet-start --model.crop.size 64 --model.width 32"
    briefly = "--model.encoder-layers 1 --model.decoder-layers 1 --steps 2 --batch-size 2"
    options = (*f"{smaller} {briefly}".split(), "--hand-model", right, "--out", tmp_path)
    assert topohand("train", "mesh-paper", *options).status == 0
    assert topohand("export", tmp_path, "--frames", 0).status == 0

    color = staging.photo(staging.hand(left=True))
    (shipped,) = HandTracker().detect(color)
    (own,) = HandTracker(model=tmp_path, hand_model=right, mesh=True).detect(color)
    mesh = own.mesh
    fields = mesh.pose, mesh.shape, mesh.translation, np.array(mesh.scale), mesh.bone_lengths
    rebuilt = read_mano(right)(HandParameters(*fields, is_left=np.array(True)))
    assert (own.side, mesh.vertices.shape) == ("left", (778, 3))
    assert rebuilt.vertices == pytest.approx(mesh.vertices, abs=1e-5)
    assert staging.gap_mm(rebuilt.joints, own.joints) < 3
    assert own.joints.mean(0) == pytest.approx(shipped.joints.mean(0), abs=0.002)

    for hand_model in (None, left):
        with pytest.raises(InputError, match=r"trained for MANO_RIGHT.*, not for"):
            HandTracker(model=tmp_path, hand_model=hand_model)


def as_smplx_builds_it(mesh, left):
    """With `use_pca=False`, `flat_hand_mean=True`, and the left file's shapes mended."""
    stored = mano_files.arrays(left)
    stored["shapedirs"][:, 0] *= -1 if left else 1
    return plain_mano(stored, mesh.pose.reshape(16, 3), mesh.shape)[0] + mesh.translation


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("size", [-3, 0, 2])
def test_mano_is_recovered_from_its_joints_by_pose_and_shape_alone(tmp_path, left, size):
    model, random = read_mano(mano_files.write(tmp_path / "a.pkl")), np.random.default_rng(2)
    pose = random.uniform(0, 1, (16, 1)) * model.pivot_axes[:, :, 0] * ([1, -1, -1] if left else 1)
    pose[0], shape = (0.5, -2, 1), np.r_[size, random.normal(0, 1, 9)]
    place = np.array([0.1, 0, 0.6])
    truth = model(HandParameters(pose.ravel(), shape, place, is_left=np.array(left)))
    mesh, joints = MeshFitter(model).fit(truth.joints, left)
    assert (mesh.scale, mesh.bone_lengths.tolist()) == (1, [1] * 16)
    assert staging.gap_mm(joints, truth.joints) < 0.1
    assert staging.gap_mm(mesh.vertices, truth.vertices) < 2


@pytest.mark.parametrize("left", [False, True])
def test_the_shipped_weights_give_manos_own_parameters(tmp_path, left):
    path, truth = mano_files.write(tmp_path / "MANO_RIGHT.pkl"), staging.hand(left=left)
    images = staging.photo(truth), staging.millimetres(truth)
    (plain,) = HandTracker(staging.CAMERA).detect(*images)
    (hand,) = HandTracker(staging.CAMERA, mesh=True, hand_model=path).detect(*images)
    assert hand.mesh.vertices == pytest.approx(as_smplx_builds_it(hand.mesh, left), abs=1e-5)
    assert staging.gap_mm(hand.mesh.vertices[mano_files.TIPS], plain.joints[4::4]) < 8
    assert staging.gap_mm(hand.joints, plain.joints) < 3
