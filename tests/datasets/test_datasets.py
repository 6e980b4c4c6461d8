"""Each reader against literal values, so that it and the test's writer cannot be wrong together."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support import downloads, staging
from topohand import InputError
from topohand.datasets.registry import BENCHMARKS, Dataset

# A right hand below the optical axis, fingers up, palm to the camera.
WRIST, INDEX_TIP = (0.02, 0.08, 0.6), (0.056, -0.093, 0.581)
LITTLE_TIP, THUMB_TIP = (-0.04, -0.054, 0.585), (0.084, -0.017, 0.542)


def first(download, title, part="test"):
    return Dataset.parse(download(title)).open(part).sample(0)


@pytest.mark.parametrize(
    ("title", "places"),
    [
        ("nyu", (11, 6, 0, 8)),
        ("icvl", (0, 6, 15, 3)),
        *(
            (title, (0, 8, 20, 4))
            for title in ("msra", "fpha", "ho3d", "freihand", "obman", "dexycb", "own")
        ),
    ],
)
def test_joints_come_in_metres_in_our_frame_and_order(download, title, places):
    sample = first(download, title)
    assert sample.is_left == (title in ("icvl", "dexycb"))
    for place, (x, y, z) in zip(places, (WRIST, INDEX_TIP, LITTLE_TIP, THUMB_TIP), strict=True):
        assert sample.joints[place] == pytest.approx(
            [0.04 - x if sample.is_left else x, y, z], abs=1e-3
        )


@pytest.mark.parametrize("title", [x for x in BENCHMARKS if x != "fp-ho"])
def test_the_images_show_the_hand_where_the_labels_say(download, title):
    sample = first(download, title + ":P8" * (title == "msra"), "train")
    sample = Dataset.parse(download(title)).open("train").sample(1) if title == "icvl" else sample
    inner = sample.joints[sample.joints[:, 1].argsort()[3:9]]
    u, v = sample.camera.project(inner).T
    if sample.read_depth or title == "own":
        assert np.median(inner[:, 2] - sample.image(color=False).sample(u, v)) == pytest.approx(
            0.009, abs=0.005
        )
    if sample.color_file:
        red, _, blue = np.median(
            sample.image(color=True).values[v.round().astype(int), u.round().astype(int)], 0
        )
        assert red > blue + 20


@pytest.mark.parametrize("title", ["ho3d", "obman", "dexycb", "own"])
def test_corners(download, title):
    corners = first(download, title).corners
    assert corners[[0, 1, 7]] == pytest.approx(
        np.array([[0.05, 0.02, 0.535], [0.05, 0.02, 0.565], [0.09, 0.08, 0.565]])
    )


def test_fp_ho_is_in_the_colour_camera(download):
    sample = first(download, "fp-ho")
    assert sample.joints[0] == pytest.approx([0.045914, 0.079670, 0.604100], abs=1e-5)
    assert sample.corners[0] == pytest.approx([0.076131, 0.019989, 0.538906], abs=1e-5)
    assert sample.image(color=True).values.shape == (1080, 1920, 3)


@pytest.mark.parametrize(
    ("title", "train", "test"),
    [
        ("nyu", 3, 2),
        ("icvl", 2, 2),
        ("msra:P4", 8, 1),
        ("hands17", 2, 2),
        ("hands17:holdout", 1, 1),
        ("fpha", 1, 1),
        ("fpha:subject", 1, 1),
        ("freihand", 8, 2),
        ("dexycb", 16, 16),
    ],
)
def test_splits(download, title, train, test):
    dataset = Dataset.parse(download(title))
    assert (dataset.open("train").count, dataset.open("test").count) == (train, test)


def test_frames_without_labels_stay_in_their_places(download):
    assert first(download, "icvl", "train").joints is None
    assert first(download, "hands17").joints is None
    assert first(download, "hands17", "train").joints[8] == pytest.approx(INDEX_TIP, abs=1e-3)
    labelled = [x.joints is not None for x in Dataset.parse(download("dexycb")).open("test")]
    assert labelled == [True, False] * 8


def test_mano_poses_are_turned_into_our_frame(download):
    ho3d, freihand = (first(download, title, "train").mano for title in ("ho3d", "freihand"))
    assert freihand.palm == pytest.approx(np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), abs=1e-9)
    assert ho3d.palm == pytest.approx(np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1]]), abs=1e-9)
    assert (ho3d.fingers_are, freihand.fingers_are) == ("from-flat", "from-mean")
    assert (freihand.fingers.tolist(), freihand.shape.tolist()) == ([0.1] * 45, [0.5] * 10)


def test_ho3d_v3_without_test_labels_gives_only_wrists(tmp_path):
    downloads.ho3d(tmp_path, "jpg", with_test_labels=False)
    sample = Dataset("ho3d", root=tmp_path).open("test").sample(0)
    assert sample.joints[0] == pytest.approx(WRIST)
    assert np.isnan(sample.joints[1:]).all()
    assert sample.image(color=True).values.shape == (224, 224, 3)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_wrong_folder_gets_one_line(topohand, tmp_path, name):
    topohand("evaluate", f"{name}={tmp_path}").assert_refused(tmp_path, "holds no")
    topohand("evaluate", f"{name}={tmp_path / 'gone'}").assert_refused("gone", "no such folder")


def test_faults_in_a_download_get_one_line(topohand, tmp_path):
    downloads.nyu(tmp_path)
    downloads.ho3d(tmp_path)
    centres, nyu = tmp_path / "centres.txt", f"nyu={tmp_path}"
    centres.write_text("20 -10 600\n")
    topohand("evaluate", nyu, "--centres", centres).assert_refused(centres, "1 centres", "2 frames")
    centres.write_text("340 250 600\n" * 2)
    topohand("evaluate", nyu, "--centres", centres).assert_refused(centres, "not u, v, depth")
    (frame := tmp_path / "dataset/test/depth_1_0000002.png").unlink()
    topohand("evaluate", nyu).assert_refused(frame, "No such file")
    (labels := frame.with_name("joint_data.mat")).write_bytes(b"MATLAB")
    topohand("evaluate", nyu).assert_refused(labels, "damaged")

    meta = tmp_path / "evaluation/SM1/meta/0001.pkl"
    meta.write_bytes(pickle.dumps({"camMat": tmp_path}))
    topohand("evaluate", f"ho3d={tmp_path}").assert_refused(meta, "pathlib", "refused")
    meta.write_bytes(pickle.dumps({}))
    topohand("evaluate", f"ho3d={tmp_path}").assert_refused(meta, "no 'handJoints3D'")
    topohand("evaluate", "nyu2=x").assert_refused("nyu2", "icvl")
    topohand("evaluate", "msra:P9=x").assert_refused("P9", "P8")


def test_a_partial_dexycb_is_refused_wherever_it_would_shift_a_split(tmp_path):
    downloads.dexycb(tmp_path)
    assert Dataset("dexycb", "s2", tmp_path).open("train").count == 24
    with pytest.raises(InputError, match="0 of subject 1's 100"):
        Dataset("dexycb", "s2", tmp_path).open("test")
    shutil.rmtree(tmp_path / "20200709-subject-03/2020_02")
    for part in ("train", "test"):
        with pytest.raises(InputError, match="99 of subject 3's 100"):
            Dataset("dexycb", root=tmp_path).open(part)


@pytest.mark.parametrize(
    ("trained", "tested", "overlaps"),
    [
        ("dexycb", "dexycb:s0", False),
        ("dexycb", "dexycb:s1", True),
        ("fpha", "fpha:subject", True),
        ("hands17", "hands17:holdout", True),
        ("hands17:holdout", "hands17", False),
        ("obman", "obman:val", False),
        ("nyu", "msra:P1", False),
    ],
)
def test_a_split_knows_which_others_train_on_its_test_frames(trained, tested, overlaps):
    assert Dataset.parse(tested).overlaps_training_of(Dataset.parse(trained)) == overlaps


@pytest.mark.parametrize(("present", "wanted"), [("train", "test"), ("test", "train")])
def test_one_part_of_own_labels_never_stands_in_for_the_other(tmp_path, present, wanted):
    downloads.own(tmp_path / present)
    assert Dataset("own", root=tmp_path).open(present).count == 2
    with pytest.raises(InputError, match=f"has no {wanted}/"):
        Dataset("own", root=tmp_path).open(wanted)


@pytest.mark.parametrize("kind", ["smaller", "from another sensor"])
def test_own_depth_is_read_as_predict_reads_it(tmp_path, kind):
    hand, camera = staging.hand(), {"fx": 500, "fy": 500, "cx": 319.5, "cy": 239.5}
    depth = staging.millimetres(hand, camera=staging.CAMERA.resized((640, 480), (320, 240)))
    if kind == "from another sensor":
        depth, camera = staging.millimetres_beside(hand), camera | {"width": 640, "height": 480}
        camera["depth_camera"] = {"fx": 400, "fy": 400, "cx": 255, "cy": 210}
        camera["color_from_depth"] = staging.RIG.color_from_depth.tolist()
    downloads.put(tmp_path / "color/a.png", np.zeros((480, 640, 3), np.uint8))
    downloads.put(tmp_path / "depth/a.png", depth)
    downloads.put(tmp_path / "camera.json", json.dumps(camera))
    labels = {"a": [{"side": "right", "joints": hand.joints.tolist()}]}
    downloads.put(tmp_path / "labels.json", json.dumps(labels))
    image = Dataset("own", root=tmp_path).open("test").sample(0).image(color=False)
    surface = image.sample(*image.camera.project(hand.joints).T)
    assert np.median(hand.joints[:, 2] - surface) == pytest.approx(0.009, abs=0.005)


def test_own_labels_as_people_write_them_and_as_they_break(tmp_path):
    downloads.own(tmp_path)
    path, dataset = tmp_path / "labels.json", Dataset("own", root=tmp_path)
    clean, joints = path.read_text(), dataset.open("test").sample(0).joints

    def read(text):
        path.write_text(text)
        return replace(dataset).open("test").sample(0)

    loose = {"0.jpg": [{"Side": "LEFT", "Joints": joints.astype(str).tolist()}]}
    sample = read("\ufeff" + json.dumps(loose, indent=1))
    assert sample.is_left
    assert sample.joints == pytest.approx(joints)
    for text, cause in (
        (clean.replace('"1":', '"0":'), "'0' twice"),
        (clean.replace("right", "r"), "left or right"),
        (json.dumps({"0": [{"side": "left", "joints": joints.T.tolist()}]}), "length 3"),
        (json.dumps({"0": [{"side": "left", "joints": (100 * joints).tolist()}]}), "give metres"),
    ):
        with pytest.raises(InputError, match=cause):
            read(text)
    for file in (tmp_path / "depth").iterdir():
        downloads.put(file, 4 * np.asarray(Image.open(file)))
    with pytest.raises(InputError, match="depth_scale"):
        read(clean)
