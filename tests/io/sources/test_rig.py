import json

import cv2
import numpy as np
import pytest

from tests.support.containers import Recorder, write_video
from tests.support.topics import MILLIMETRES, RGB, TINY
from topohand import InputError
from topohand.io.sources.rig import open_views

LENS = {"fx": 55, "fy": 55, "cx": 31.5, "cy": 23.5}


def write_images(folder, numbers):
    """Each is as bright as its number."""
    folder.mkdir(parents=True)
    for number in numbers:
        cv2.imwrite(str(folder / f"{number}.png"), np.full_like(RGB, number))


def first_frame(view):
    first, *_ = view.frames(None, None)
    return first


def test_folders_and_videos_are_views_with_their_own_cameras(tmp_path):
    write_images(tmp_path / "cam10" / "color", range(2))
    (tmp_path / "cam3").mkdir()
    for video in ("cam2.mp4", "cam3/take.mp4", "cam4.mp4"):
        write_video(tmp_path / video, [RGB] * 2)
    for file, fx in (("cam10/camera.json", 51), ("cam2.json", 52), ("cam3/camera.json", 53)):
        (tmp_path / file).write_text(json.dumps(LENS | {"fx": fx}))
    cv2.imwrite(str(tmp_path / "setup.jpg"), RGB)

    frames = {name: first_frame(view) for name, view in open_views(tmp_path).items()}

    assert list(frames) == ["cam2", "cam3", "cam4", "cam10"]
    found = [None if raw.is_guess else frame.camera.fx for raw, frame in frames.values()]
    assert found == [52, 53, None, 51]


def test_each_camera_of_a_bag_is_a_view_with_only_its_own_depth(tmp_path):
    bag = Recorder(tmp_path / "take.bag")
    for camera, images in (("/top", "color/image_raw"), ("/rig/side", "image_raw")):
        bag.image(f"{camera}/{images}", 0, RGB)
        bag.camera(f"{camera}/{images}".replace("image_raw", "camera_info"), TINY)
    bag.image("/top/aligned_depth_to_color/image_raw", 0, MILLIMETRES)

    for place in (bag.save(), tmp_path):
        frames = {name: first_frame(view)[1] for name, view in open_views(place).items()}
        assert {name: bool(x.depth) for name, x in frames.items()} == {
            "rig/side": False,
            "top": True,
        }


def test_a_dropped_image_does_not_shift_the_times_of_the_rest(tmp_path):
    write_images(tmp_path / "a", [0, 1, 2, 3])
    write_images(tmp_path / "b", [0, 2, 3])
    view = open_views(tmp_path, fps=10)["b"]
    assert [raw.time for raw, _ in view.frames(None, None)] == pytest.approx([0, 0.2, 0.3])


def test_one_view_is_no_rig(tmp_path):
    write_images(tmp_path / "a", [0])
    with pytest.raises(InputError, match="holds one view"):
        open_views(tmp_path)
