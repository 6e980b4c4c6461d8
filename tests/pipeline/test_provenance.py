"""A batch's result belongs to one recording and one set of settings."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.containers import Recorder, write_video
from topohand import Camera, InputError, predict_many, read_results
from topohand.io.atomic import one_writer
from topohand.pipeline import provenance

GREY = np.full((48, 64, 3), 128, np.uint8)
CAMERA = Camera(60, 60, 31.5, 23.5)

pytestmark = pytest.mark.usefixtures("in_this_process")


def record(folder, frames):
    Path(folder).mkdir(exist_ok=True)
    write_video(Path(folder, "ep.mp4"), [GREY] * frames)


def run(folder, out="out", **options):
    (outcome,) = predict_many(folder, out, **options)
    return outcome.error or outcome.status


def rows(path="out/ep.mp4.jsonl"):
    return list(read_results(path))


def test_another_input_of_the_same_name_is_neither_done_nor_let_to_replace():
    record("day1", 1)
    record("day2", 2)
    assert run("day1", overlay="drawn") == "finished"
    assert "is the result of" in run("day2")
    assert "drawn" in run("day2", "other", overlay="drawn")
    shutil.rmtree("day1")
    assert "day1" in run("day2")
    assert len(rows()) == 1
    Path("out/ep.mp4.jsonl").unlink()
    assert (run("day2"), len(rows())) == ("finished", 2)


def test_a_recording_is_known_by_its_content():
    record("a", 1)
    assert run("a") == "finished"
    Path("a/ep.mp4").touch()
    Path("a").rename("b")
    shutil.copytree("b", "copy")
    assert (run("b"), run("copy")) == ("already done",) * 2
    record("copy", 2)
    assert "is the result of" in run("copy")
    os.utime("copy/ep.mp4", (0, 0))
    shutil.copy2("copy/ep.mp4", "b")
    assert (run("b"), len(rows())) == ("finished", 2)


def test_a_folder_is_stale_once_a_frame_or_its_camera_changes():
    Path("in/ep/color").mkdir(parents=True)
    for name in ("0.bmp", "1.bmp"):
        Image.fromarray(GREY).save(f"in/ep/color/{name}")
        assert (run("in"), run("in")) == ("finished", "already done")
    before = Path("in/ep/color/1.bmp").stat()
    Image.fromarray(GREY // 2).save("in/ep/color/1.bmp")
    os.utime("in/ep/color/1.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run("in") == "finished"
    Path("in/ep/camera.json").write_text(json.dumps({"fx": 70, "fy": 70, "cx": 31, "cy": 23}))
    assert (run("in"), rows("out/ep.jsonl")[0].calibration.fx) == ("finished", 70)


def test_unchanged_files_are_not_read_again(monkeypatch):
    record("in", 1)
    run("in")
    monkeypatch.delattr(provenance, "_content")
    assert run("in") == "already done"


def test_settings_count_by_their_content():
    record("in", 1)
    lens, pose = {"fx": 60, "fy": 60, "cx": 31.5, "cy": 23.5}, np.eye(4)
    Path("cam.json").write_text(json.dumps(lens))
    np.savetxt("pose.txt", pose)
    options = {"camera": "cam.json", "world_from_camera": "pose.txt"}
    assert run("in", **options) == "finished"
    for camera in ("60,60,31.5,23.5", CAMERA, Path("cam.json")):
        assert run("in", **options | {"camera": camera, "device": "cpu"}) == "already done"
    Path("cam.json").write_text(json.dumps(lens | {"fx": 72}))
    with pytest.raises(InputError, match="another --camera;"):
        run("in", **options)
    pose[0, 3] = 1
    np.savetxt("pose.txt", pose)
    with pytest.raises(InputError, match="another --camera, --world-from-camera;"):
        run("in", **options | {"camera": replace(CAMERA, cx=30)})


def test_a_later_run_does_not_vouch_for_an_earlier_ones_files():
    record("in", 1)
    assert (run("in"), run("in", mesh=True, format="npz")) == ("finished",) * 2
    with pytest.raises(InputError, match="--mesh"):
        run("in", mesh=True)
    assert run("in") == "already done"


def test_a_file_of_unknown_origin_is_kept(topohand):
    record("in", 1)
    record("other", 2)
    run("in")
    assert topohand("predict", "other/ep.mp4", "--out", "out/ep.mp4.jsonl").status == 0
    assert "not known to come from" in run("in")
    shutil.rmtree("out/.topohand")
    assert "not known to come from" in run("in")
    assert len(rows()) == 2


def test_a_batch_names_a_bags_other_camera_and_a_recording_without_hands(topohand):
    Path("in").mkdir()
    bag = Recorder(Path("in/a.mcap"))
    for topic in ("/front/image_raw", "/side/image_raw"):
        bag.image(topic, 0, GREY)
    bag.save()
    said = topohand("predict", "in", "--out", "out", "--color-topic", "/front/image_raw").err
    assert "a.mcap: Found hands in 0 of 1 frames." in said
    assert "Passed over 1: a.mcap/side/image_raw." in said


def test_a_run_that_dies_before_noting_its_result_is_made_again(monkeypatch):
    record("in", 1)
    with monkeypatch.context() as broken:
        broken.delattr(provenance.Provenance, "finish")
        assert "worker failed" in run("in")
    assert (run("in"), run("in")) == ("finished", "already done")


def test_a_recording_that_another_worker_still_has_is_left_to_it():
    record("in", 1)
    with one_writer(Path("out/ep.mp4.jsonl")):
        assert "another run is writing" in run("in")
    assert run("in") == "finished"
