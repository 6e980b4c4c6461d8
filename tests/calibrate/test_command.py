"""From rendered images to a rig file."""

import sys

import pytest
from PIL import Image, ImageOps

from tests.support import waving
from tests.support.rigs import camera_at
from topohand.camera.rig_files import read_rig
from topohand.geometry.skeleton import hand_length

FRONT, SIDE = camera_at(0), camera_at(45, -15, distance=0.7)
FPS, LATE = 10, 0.7


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    waving.film(folder / "front", FRONT, [x / FPS for x in range(45)])
    waving.film(folder / "side", SIDE, [LATE + x / FPS for x in range(40)])
    return folder


def test_a_rig_from_a_waving_hand(topohand, takes, tmp_path):
    length = float(hand_length(waving.open_hand().joints))
    out = tmp_path / "rig.json"
    outcome = topohand("calibrate", takes, "--out", out, "--fps", FPS, "--hand-length", length)
    assert outcome.status == 0, outcome.err
    assert [line.split()[0] for line in outcome.err.splitlines()[:3]] == ["View", "front", "side"]
    rig = read_rig(out)
    assert waving.pose_errors(rig["front"].camera, FRONT) == (0, 0)
    degrees, millimetres = waving.pose_errors(rig["side"].camera, SIDE)
    assert degrees < 6
    assert millimetres < 90
    assert rig["side"].time_offset == pytest.approx(LATE, abs=0.5 / FPS)


def test_a_mirrored_view_is_refused(topohand, takes, tmp_path):
    for name, change in (("a", Image.Image.copy), ("b", ImageOps.mirror)):
        (tmp_path / name).mkdir()
        for path in sorted((takes / "front" / "color").iterdir())[:6]:
            change(Image.open(path)).save(tmp_path / name / path.name)
    outcome = topohand("calibrate", tmp_path, "--out", tmp_path / "rig.json", "--fps", FPS)
    outcome.assert_refused("mirroring")
    assert not (tmp_path / "rig.json").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give --fps"),
        (["--baseline", 0.5, "--hand-length", 0.18], "give one of them"),
        (["--baseline", 0], "above zero"),
        (["--hand-length", 18], "hand_length must be"),
    ],
)
def test_bad_options(topohand, takes, tmp_path, arguments, cause):
    topohand("calibrate", takes, "--out", tmp_path / "rig.json", *arguments).assert_refused(cause)


def test_a_views_camera_file_is_not_overwritten(topohand, takes):
    before = (file := takes / "front" / "camera.json").read_bytes()
    topohand("calibrate", takes, "--out", file, "--fps", FPS).assert_refused(file, "another name")
    assert file.read_bytes() == before


def test_the_missing_extra_is_named(topohand, monkeypatch):
    for name in [x for x in sys.modules if x.startswith("topohand.") and "calibrate" in x]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "scipy.optimize", None)
    topohand("calibrate").assert_refused("topohand[calibrate]")
