import json
import re
import struct
import zlib

import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.support import staging
from topohand import HandTracker
from topohand.cli.demo import SAMPLE

TRUTH = staging.hand()
DEPTH, EMPTY = staging.millimetres(TRUTH), staging.millimetres()
CAMERA = ("--camera", "500,500,319.5,239.5")


def save(path, image=DEPTH):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(image).save(path)
    return path


@pytest.fixture
def recording(tmp_path):
    folder = tmp_path / "récording 1"
    folder.mkdir()
    for name, image in {"10.png": DEPTH, "2.PNG": EMPTY, "1.png": DEPTH}.items():
        save(folder / "depth" / name, image)
    for stray in (".DS_Store", "._1.png", "Thumbs.db"):
        (folder / "depth" / stray).write_bytes(b"\0")
    fields = {"fx": 500, "fy": 500, "cx": 319.5, "cy": 239.5, "width": 640, "height": 480}
    (folder / "camera.json").write_text(json.dumps(fields))
    return folder


def test_a_row_holds_what_the_api_returns(topohand, tmp_path):
    (row,) = topohand("predict", save(tmp_path / "a.png"), *CAMERA).rows
    (found,) = row.pop("hands")
    (expected,) = HandTracker(staging.CAMERA).detect(depth=DEPTH)
    lens = {"fx": 500, "fy": 500, "cx": 319.5, "cy": 239.5, "distortion": [], "fisheye": False}
    assert row.pop("calibration").items() >= lens.items()
    assert row == {
        "frame": 0,
        "source": "a.png",
        "time": None,
        "camera": "given",
        "format_version": 1,
    }
    assert (found.pop("id"), found.pop("side"), found.pop("filled")) == (0, "right", False)
    assert found.pop("distance_from", None) == expected.distance_from
    assert found.keys() >= {"score", "joints", "pixels", "uncertainty", "wrist_pose"}
    for name, values in found.items():
        assert np.array(values) == pytest.approx(getattr(expected, name), abs=1e-3)


def test_a_folder_gives_a_row_for_every_frame_in_natural_order(topohand, recording):
    rows = topohand("predict", recording).rows
    described = [(row["frame"], row["source"], len(row["hands"])) for row in rows]
    assert described == [(0, "1.png", 1), (1, "2.PNG", 0), (2, "10.png", 1)]
    assert (
        topohand("predict", recording / "depth", "--camera", recording / "camera.json").rows == rows
    )


@pytest.mark.parametrize(
    "names", [["9.9", "10.25", "10.5"], ["cam.2", "cam.10"], ["v1.2_9", "v1.2_10"]]
)
def test_timestamps_and_counters_sort_by_value(topohand, tmp_path, names):
    for name in names:
        save(tmp_path / f"{name}.png", EMPTY)
    assert [row["source"][:-4] for row in topohand("predict", tmp_path, *CAMERA).rows] == names


def test_fps_makes_a_clip(topohand, recording):
    rows = topohand("predict", recording, "--fps", 20, "--causal").rows
    assert [row["time"] for row in rows] == [0, 0.05, 0.1]
    assert [hand["id"] for row in rows for hand in row["hands"]] == [0, 0]


def test_side_mirrored_and_fill_reach_the_tracker(topohand, tmp_path):
    np.save(clip := tmp_path / "a.npy", [DEPTH] * 5 + [EMPTY] + [DEPTH] * 5)
    options = "--fps", 30, "--fill", "--mirrored", "--side", "left"
    rows = topohand("predict", clip, *CAMERA, *options).rows
    found = [(hand["side"], hand["filled"]) for row in rows for hand in row["hands"]]
    assert found == [("left", index == 5) for index in range(11)]


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("metres.tiff", (DEPTH / 1000).astype("f4"), ()),
        ("big-endian.tif", DEPTH.astype(">u2"), ()),
        ("quarters.png", DEPTH * 4, ("--depth-scale", 0.00025)),
    ],
)
def test_other_encodings(topohand, tmp_path, name, image, options):
    (row,) = topohand("predict", save(tmp_path / name, image), *CAMERA, *options).rows
    assert staging.gap_mm(row["hands"][0]["joints"], staging.clean_hand(depth=DEPTH).joints) < 0.1


def test_depth_finds_a_hand_that_is_too_dark_for_colour(topohand, tmp_path):
    photo = save(tmp_path / "a.jpg", np.zeros((480, 640, 3), "u1"))
    (row,) = topohand("predict", photo, "--depth", save(tmp_path / "a.png"), *CAMERA).rows
    assert len(row["hands"]) == 1
    topohand("predict", photo, "--depth", photo, *CAMERA).assert_refused(photo, "8-bit")


def test_without_a_hand_the_summary_gives_range_and_unit(topohand, tmp_path):
    outcome = topohand("predict", save(tmp_path / "a.tif", EMPTY.astype("f4")), *CAMERA)
    assert outcome.rows[0]["hands"] == []
    assert re.search("1900 to 1900 m.*metres.*--depth-scale", outcome.err)


def test_out_and_overlay(topohand, recording, tmp_path):
    out, overlays = tmp_path / "new" / "rows.jsonl", tmp_path / "overlays"
    assert topohand("predict", recording, "--out", out, "--overlay", overlays).rows == []
    assert out.read_text() == topohand("predict", recording).out
    with_hand, without = (
        np.asarray(Image.open(overlays / x)).astype(int) for x in ("1.png", "2.PNG")
    )
    u, v = staging.CAMERA.project(TRUTH.joints[10:12].mean(0)).round().astype(int)
    green = [x[v - 5 : v + 5, u - 5 : u + 5] @ [-1, 1, 0] for x in (with_hand, without)]
    assert green[0].max() > 80 > green[1].max()


def test_outputs_never_replace_inputs(topohand, recording):
    before = {path: path.read_bytes() for path in recording.rglob("*") if path.is_file()}
    first, camera = recording / "depth/1.png", recording / "camera.json"
    for arguments in (
        (recording, "--out", camera),
        (recording, "--overlay", recording / "depth"),
        (first, "--camera", camera, "--overlay", recording / "depth/../depth/1.png"),
        (first, "--camera", camera, "--overlay", recording / "depth"),
        (first, "--camera", camera, "--out", camera),
    ):
        topohand("predict", *arguments).assert_refused("one of the inputs")
    assert before == {path: path.read_bytes() for path in recording.rglob("*") if path.is_file()}


def test_overlays_replace_overlays_but_not_other_images(topohand, recording, tmp_path):
    photo = save(recording / "photos/10.png", np.full((480, 640, 3), 7, "u1"))
    before = photo.read_bytes()
    topohand("predict", recording, "--overlay", photo.parent).assert_refused(photo, "no overlay")
    assert list(photo.parent.iterdir()) == [photo]
    assert photo.read_bytes() == before
    for _ in range(2):
        assert topohand("predict", recording, "--overlay", tmp_path / "drawn").status == 0


@pytest.mark.parametrize("name", ["hands.glb", "hands.OBJ"])
def test_mesh_files_hold_the_meshes_of_the_rows(topohand, recording, tmp_path, name):
    two = staging.hand((0.15, 0.08, 0.6)), staging.hand((-0.15, 0.08, 0.6), left=True)
    image, out = save(tmp_path / "two.png", staging.millimetres(*two)), tmp_path / name
    (row,) = topohand("predict", image, *CAMERA, "--mesh").rows
    assert topohand("predict", image, *CAMERA, "--out", out).rows == []
    written = trimesh.load_mesh(out, process=False).triangles
    expected = np.concatenate(
        [np.array(x["mesh"]["vertices"])[x["mesh"]["faces"]] for x in row["hands"]]
    )
    assert len(row["hands"]) == 2
    assert np.sort(written, axis=0) == pytest.approx(np.sort(expected, axis=0), abs=1e-5)
    topohand("predict", recording, "--out", out).assert_refused(out, "one frame")
    empty = recording / "depth/2.PNG"
    topohand("predict", empty, *CAMERA, "--out", out).assert_refused(empty, "no hand")
    assert not list(tmp_path.glob("*.partial"))


def test_a_broken_frame_keeps_earlier_rows_and_earlier_results(topohand, recording, tmp_path):
    last, out = recording / "depth/10.png", tmp_path / "rows.jsonl"
    last.write_bytes(last.read_bytes()[:2000])
    out.write_text("earlier")
    topohand("predict", recording, "--out", out).assert_refused(last, "truncated")
    assert out.read_text() == "earlier"
    assert len((tmp_path / "rows.jsonl.partial").read_text().splitlines()) == 2


def test_bad_images_get_one_line(topohand, tmp_path):
    good = save(tmp_path / "good.png")
    topohand("predict", good).assert_refused(good, "needs a camera")
    topohand("predict", tmp_path / "gone.png", *CAMERA).assert_refused("gone.png", "no such file")
    shallow = save(tmp_path / "depth/8.png", (DEPTH // 8).astype("u1"))
    for path in (shallow, shallow.parent, tmp_path):
        topohand("predict", path).assert_refused("8.png", "8-bit")
    for size in (0, 20, 60, 3000):
        (tmp_path / "cut.png").write_bytes(good.read_bytes()[:size])
        topohand("predict", tmp_path / "cut.png", *CAMERA).assert_refused("cut.png", "truncated")
    stack = tmp_path / "stack.tif"
    Image.fromarray(DEPTH).save(stack, save_all=True, append_images=[Image.fromarray(EMPTY)])
    topohand("predict", stack, *CAMERA).assert_refused(stack, "several frames")
    (tmp_path / "empty").mkdir()
    topohand("predict", tmp_path / "empty", *CAMERA).assert_refused("empty", "no images")


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_truncated_tiff_gets_one_line(topohand, tmp_path, compression):
    path = tmp_path / "cut.tif"
    Image.fromarray(DEPTH).save(path, compression=compression)
    path.write_bytes(path.read_bytes()[:3000])
    topohand("predict", path, *CAMERA).assert_refused(path, "truncated")


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(topohand, tmp_path, side):
    data = bytearray(save(tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    topohand("predict", tmp_path / "huge.png", *CAMERA).assert_refused("huge.png", "megapixels")


def test_bad_options_get_one_line(topohand, recording):
    small = save(recording / "small.png", DEPTH[::2, ::2])
    camera = ("--camera", recording / "camera.json")
    topohand("predict", small, *camera).assert_refused(small, "320 x 240", "640 x 480")
    topohand("predict", recording, "--camera", "gone.json").assert_refused("gone.json", "No such")
    topohand("predict", recording, "--camera", small).assert_refused(small, "JSON")
    topohand("predict", recording, "--camera", "500,500").assert_refused("fx,fy,cx,cy")
    topohand("predict", recording, "--fps", 0).assert_refused("--fps")
    topohand("predict", recording, "--out", "rows.xls").assert_refused("rows.xls", ".jsonl")
    topohand("predict", recording, "--overlay", "one.png").assert_refused("one.png", "folder")
    topohand("predict", recording, "--overlay", recording / "depth/Thumbs.db").assert_refused(
        "Thumbs.db"
    )
    topohand("perdict").assert_refused("perdict", "predict")


def test_the_demo_finds_the_hands_of_its_sample(topohand, tmp_path):
    outcome = topohand("demo", "--out", tmp_path / "demo.jpg")
    (labels,) = json.loads((SAMPLE / "labels.json").read_text()).values()
    found = {line.split()[0]: re.findall(r"-?\d\.\d{3}", line) for line in outcome.out.splitlines()}
    assert found.keys() == {label["side"] for label in labels}
    for label in labels:
        assert staging.gap_mm(np.float64(found[label["side"]]), label["joints"][0]) < 20
    with Image.open(tmp_path / "demo.jpg") as image:
        assert image.size == (640, 480)
